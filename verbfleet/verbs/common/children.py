"""What a parent says of a run-recipe child that has ended."""

from verbfleet.schemas.base import clip
from verbfleet.schemas.batch import MAX_REASON_LENGTH, Reason
from verbfleet.schemas.job import Job, JobError


def reason_of(error: JobError | None) -> Reason | None:
    return Reason(code=error.code, message=clip(error.message, MAX_REASON_LENGTH)) if error else None


def receipt_sha256_of(child: Job) -> str | None:
    return (child.result or {}).get("receipt_sha256")
