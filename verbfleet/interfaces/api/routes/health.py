"""The server itself: who it takes the caller for, whether it is alive and ready, and its metrics."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from verbfleet.interfaces.api.access import Caller
from verbfleet.interfaces.api.dependencies import Service, authenticator_of
from verbfleet.jobs.identity import FLEET_ID_NAME
from verbfleet.schemas.job import Report

router = APIRouter(tags=["service"])


class Health(Report):
    status: Literal["ok"]


@router.get("/v1/me")
def get_caller(service: Service) -> Caller:
    return service.caller


@router.get("/healthz")
async def is_alive() -> Health:
    """The process answers. Needs no token."""
    return Health(status="ok")


@router.get("/readyz")
def is_ready(request: Request) -> Health:
    """Jobs can be accepted, which takes the database and the blob root but not the broker. Needs no token."""
    fleet = authenticator_of(request).fleet
    fleet.identity.require_blobs()
    fleet.dispatcher.before_accepting()
    fleet.store.metadata.get(FLEET_ID_NAME)
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(request: Request) -> Response:
    """Totals over all scopes, for Prometheus. Needs no token."""
    return Response(generate_latest(request.app.state.metrics), media_type=CONTENT_TYPE_PLAIN_0_0_4)
