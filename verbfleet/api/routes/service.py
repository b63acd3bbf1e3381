"""The server itself: who it takes the caller for, and whether it is alive and ready."""

from typing import Literal

from fastapi import APIRouter, Request

from verbfleet.api.access import Caller
from verbfleet.api.dependencies import AtDesk, gate_of
from verbfleet.schemas.job import Report

router = APIRouter(tags=["service"])


class Health(Report):
    status: Literal["ok"]


@router.get("/v1/me")
def get_caller(desk: AtDesk) -> Caller:
    return desk.caller


@router.get("/healthz")
async def is_alive() -> Health:
    """The process answers. Needs no token."""
    return Health(status="ok")


@router.get("/readyz")
def is_ready(request: Request) -> Health:
    """Jobs can be accepted, which takes the database and the blob root but not the broker. Needs no token."""
    fleet = gate_of(request).fleet
    fleet.identity.require_blobs()
    fleet.dispatcher.before_accepting()
    fleet.store.facts.get("fleet_id")
    return Health(status="ok")
