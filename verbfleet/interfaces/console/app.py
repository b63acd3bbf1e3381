"""The console as an application, mounted beside the API and behind its authenticator."""

from http import HTTPStatus
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import Scope

from verbfleet.errors import VerbfleetError
from verbfleet.interfaces.api.access import Unauthenticated
from verbfleet.interfaces.api.problems import problem_of
from verbfleet.interfaces.console.pages import (
    connections,
    editor,
    inbox,
    job,
    jobs,
    library,
    opening,
    outputs,
    saving,
    schedules,
    signin,
    verbs,
    webhooks,
)
from verbfleet.interfaces.console.visit import Visit

PATH = "/console"


def mount_console(app: FastAPI) -> None:
    """`app` is what `api.app.create_app` made."""
    console = FastAPI(openapi_url=None, redirect_slashes=False)
    console.state.authenticator = app.state.authenticator
    for page in (
        signin,
        jobs,
        job,
        outputs,
        inbox,
        library,
        opening,
        connections,
        editor,
        saving,
        schedules,
        webhooks,
        verbs,
    ):
        console.include_router(page.router)
    console.mount("/static", _Assets(directory=Path(__file__).with_name("static")))
    for kind in (VerbfleetError, HTTPException, RequestValidationError, Exception):
        console.add_exception_handler(kind, _error_page)
    app.mount(PATH, console)
    for path in ("/", PATH):
        app.add_route(path, _to_console, include_in_schema=False)


class _Assets(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        """A browser may keep them, but asks each time, so an upgrade shows at once."""
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response


def _to_console(request: Request) -> Response:
    return RedirectResponse(f"{request.scope.get('root_path', '')}{PATH}/", HTTPStatus.SEE_OTHER)


def _error_page(request: Request, error: Exception) -> Response:
    visit = getattr(request.state, "visit", None) or Visit(request)
    if isinstance(error, Unauthenticated):
        return signin.ask_to_sign_in(visit)
    if isinstance(error, VerbfleetError):
        problem = problem_of(error)
        status, message = problem.status, problem.detail
    elif isinstance(error, HTTPException):
        status = error.status_code
        message = "there is no page at this address" if status in (404, 405) else error.detail
    elif isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        status, message = 422, f"the address has a wrong {fault['loc'][-1]!r}: {fault['msg']}"
    else:
        status, message = 500, "the server met a fault of its own; its log says where"
    return visit.page("error.html", status=status, heading=HTTPStatus(status).phrase, message=message)
