"""Every error as an RFC 9457 problem."""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from verbfleet.errors import Conflict, Forbidden, NotFound, Refusal, TooLarge, VerbfleetError
from verbfleet.interfaces.api.access import QueueFull, Unauthenticated
from verbfleet.schemas.base import MAX_DIAGNOSTICS, clip
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Report

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
RETRY_AFTER_SECONDS = 5
DEFAULT_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
"""For every response. A 500 is sent from outside the middleware that adds them to the rest."""


class Malformed(Refusal):
    """The body is not JSON at all."""


class WrongMediaType(Refusal):
    code = "unsupported_media_type"


STATUSES: dict[type[VerbfleetError], int] = {
    Malformed: 400,
    Unauthenticated: 401,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    TooLarge: 413,
    WrongMediaType: 415,
    Refusal: 422,
    QueueFull: 429,
    VerbfleetError: 503,
}
_RETRY = {"Retry-After": str(RETRY_AFTER_SECONDS)}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 413: {"Connection": "close"}, 429: _RETRY, 503: _RETRY}


class Problem(Report):
    """An error, as RFC 9457 lays it out."""

    type: str
    title: str
    status: int
    detail: str
    """What was wrong, for people."""
    code: str
    """What was wrong, for programs."""
    diagnostics: list[JsonObject]


def problem_of(error: VerbfleetError) -> Problem:
    status = next(STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES)
    if status != HTTPStatus.SERVICE_UNAVAILABLE:
        return _problem(status, error.code, error.message, error.diagnostics)
    # The message names the fleet's hosts and folders, which are not the caller's business.
    log.warning(error.message)
    cause = error.code.replace("_", " ")
    return _problem(status, error.code, f"the server cannot do this now ({cause}); its log says more")


def respond(problem: Problem, headers: Mapping[str, str] | None = None) -> Response:
    headers = {**DEFAULT_HEADERS, **_HEADERS.get(problem.status, {}), **(headers or {})}
    return Response(problem.model_dump_json(), problem.status, headers, MEDIA_TYPE)


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(VerbfleetError)
    async def ours(_: Request, error: VerbfleetError) -> Response:
        return respond(problem_of(error))

    @app.exception_handler(HTTPException)
    async def the_frameworks(request: Request, error: HTTPException) -> Response:
        path = clip(request.scope["path"], 200)
        details = {404: f"there is nothing at {path!r}", 405: f"{path!r} does not take {request.method}"}
        code = HTTPStatus(error.status_code).name.lower()
        detail = details.get(error.status_code, error.detail)
        return respond(_problem(error.status_code, code, detail), error.headers)

    @app.exception_handler(RequestValidationError)
    async def bad_parameters(_: Request, error: RequestValidationError) -> Response:
        faults = [_describe(fault) for fault in error.errors()[:MAX_DIAGNOSTICS]]
        return respond(_problem(422, Refusal.code, "; ".join(faults)))

    @app.exception_handler(ClientDisconnect)
    async def cut_short(_: Request, error: ClientDisconnect) -> Response:
        return respond(problem_of(Malformed("the connection closed before the body was complete")))

    @app.exception_handler(Exception)
    async def unexpected(_: Request, error: Exception) -> Response:
        return respond(
            _problem(500, "internal_error", "the server met a fault of its own; its log says where")
        )


def _problem(status: int, code: str, detail: str, diagnostics: Sequence[JsonObject] = ()) -> Problem:
    return Problem(
        type="about:blank",
        title=HTTPStatus(status).phrase,
        status=status,
        detail=detail,
        code=code,
        diagnostics=list(diagnostics),
    )


def _describe(fault: Mapping[str, Any]) -> str:
    place, name = fault["loc"][0], clip(str(fault["loc"][-1]), 80)
    why = "there is no such parameter" if fault["type"] == "extra_forbidden" else fault["msg"]
    return f"{name!r} in the {place}: {why}"
