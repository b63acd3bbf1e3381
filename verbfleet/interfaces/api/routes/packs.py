"""The packs that workers have."""

from typing import Any

from fastapi import APIRouter

from verbfleet.interfaces.api.dependencies import Service
from verbfleet.schemas.packs import WorkerPacks

router = APIRouter(prefix="/v1/packs", tags=["verbs"])


@router.get("")
def list_packs(service: Service) -> list[WorkerPacks]:
    """Each living worker's packs, with their versions and digests, and those that did not load."""
    return service.packs()


@router.get("/recipes")
def list_pack_recipes(service: Service) -> dict[str, dict[str, Any]]:
    """The packs' recipes, by the names that a request can give as its `recipe`."""
    return service.pack_recipes()
