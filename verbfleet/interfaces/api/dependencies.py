"""What routes are given: the server's parts, the caller's service and the parsed body."""

from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPBearer
from pydantic import ConfigDict, Field

from verbfleet.interfaces.api.access import Authenticator, CallerService, Unauthenticated
from verbfleet.interfaces.api.bodies import parse_body, read_body
from verbfleet.interfaces.api.waiting import Waiters
from verbfleet.schemas.base import Document

MAX_WAIT_SECONDS = 3600

_bearer = HTTPBearer(auto_error=False, scheme_name="token", description="From `verbfleet token create`.")


def authenticator_of(request: Request) -> Authenticator:
    authenticator: Authenticator = request.app.state.authenticator
    return authenticator


def waiters_of(request: Request) -> Waiters:
    waiters: Waiters = request.app.state.waiters
    return waiters


def service_of(request: Request) -> CallerService:
    secret = None
    if (header := request.headers.get("authorization")) is not None:
        scheme, _, secret = header.partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated("the Authorization header must be `Bearer` and a token")
        secret = secret.strip()
    authenticator = authenticator_of(request)
    return authenticator.service(
        authenticator.authenticate(secret, request), request.headers.get("traceparent")
    )


def _documented_service(request: Request, _: Annotated[object, Depends(_bearer)]) -> CallerService:
    return service_of(request)


Service = Annotated[CallerService, Depends(_documented_service)]


async def json_of(request: Request) -> Any:
    """Routes call this themselves: FastAPI would read a declared body before it knew who sent it."""
    return await parse_body(
        await read_body(request, authenticator_of(request).fleet.settings.max_request_bytes)
    )


class Parameters(Document):
    """A query string. A misspelt parameter is refused, where FastAPI alone would ignore it."""

    model_config = ConfigDict(defer_build=False)


class Limited(Parameters):
    limit: Annotated[int, Field(ge=1, le=1000)] = 20


class Waiting(Parameters):
    wait: Annotated[float, Field(ge=0, le=MAX_WAIT_SECONDS)] = 0
    """Seconds to wait for the job to end or ask a question."""
