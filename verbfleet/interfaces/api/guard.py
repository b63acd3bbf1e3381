"""What every request passes before it is routed, and every response on its way out."""

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from verbfleet.errors import Forbidden, VerbfleetError
from verbfleet.interfaces.api.access import Authenticator, address_of, host_of, is_local, require_local
from verbfleet.interfaces.api.problems import DEFAULT_HEADERS, problem_of, respond

PROBES = ("/healthz", "/readyz")


class OriginGuard:
    """Refuses requests from other sites' pages and, until there is a token, from other machines."""

    def __init__(self, app: ASGIApp, authenticator: Authenticator) -> None:
        self._app = app
        self._authenticator = authenticator

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_defaults(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in DEFAULT_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self._app
        if scope["type"] == "http":
            try:
                await self._check(HTTPConnection(scope))
            except VerbfleetError as error:
                app = respond(problem_of(error))
        await app(scope, receive, send_with_defaults)

    async def _check(self, connection: HTTPConnection) -> None:
        if _is_cross_origin(connection):
            raise Forbidden("pages of another origin may not call this server", code="foreign_origin")
        if self._authenticator.known_to_need_tokens or is_local(connection) or _is_probe(connection):
            return
        if not await run_in_threadpool(self._authenticator.needs_tokens):
            require_local(connection)


def _is_cross_origin(connection: HTTPConnection) -> bool:
    """Behind a proxy that rewrites `Host`, only the browser knows that a page is our own."""
    headers = connection.headers
    if "origin" not in headers or headers.get("sec-fetch-site") == "same-origin":
        return False
    return headers["origin"].partition("://")[2].lower() != headers.get("host", "?").lower()


def _is_probe(connection: HTTPConnection) -> bool:
    """Health probes are exempt: an orchestrator calls them by address before any token exists."""
    return connection.scope["path"] in PROBES and address_of(host_of(connection)) is not None
