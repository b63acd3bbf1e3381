"""Erasing a job, or everything in a scope."""

from fastapi import APIRouter

from verbfleet.interfaces.api.dependencies import Service
from verbfleet.schemas.job import Erased

router = APIRouter(prefix="/v1", tags=["erasure"])


@router.delete("/jobs/{job_id}")
def erase_job(job_id: str, service: Service) -> Erased:
    """Cancel the job and delete it for good, with its children, its results and the data only it needed."""
    return service.erase(job_id)


@router.delete("/scopes/{scope}")
def erase_scope(scope: str, service: Service) -> Erased:
    """Cancel and delete everything in the token's own scope, for good. The scope's tokens stay."""
    return service.erase_scope(scope)
