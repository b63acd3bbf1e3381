"""The MCP server at /mcp. It keeps no session, so each call shows its token and any replica can take it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from mcp.server import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.concurrency import run_in_threadpool
from starlette.types import Message, Receive, Scope, Send

from verbfleet.errors import VerbfleetError
from verbfleet.interfaces.api.bodies import parse_body, read_body
from verbfleet.interfaces.api.dependencies import service_of, waiters_of
from verbfleet.interfaces.api.problems import problem_of
from verbfleet.interfaces.mcp.base import Access
from verbfleet.interfaces.mcp.server import create_server
from verbfleet.jobs.fleet import Fleet
from verbfleet.schemas.job import JobError

ACCESS = "verbfleet.access"


def router_for(fleet: Fleet) -> APIRouter:
    endpoint = _Endpoint(fleet)
    router = APIRouter(lifespan=endpoint.lifespan)
    router.add_route("/mcp", endpoint, methods=["POST"], name="mcp", include_in_schema=False)  # type: ignore[arg-type]
    return router


class _Endpoint:
    def __init__(self, fleet: Fleet) -> None:
        self._limit = fleet.settings.max_request_bytes
        self._server = create_server(fleet.verbs.builtin.values(), _access_of, explain=_explain)

    @asynccontextmanager
    async def lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        self._manager = StreamableHTTPSessionManager(
            self._server,
            stateless=True,
            json_response=True,
            json_cancel_on_disconnect=True,
            max_request_body_size=self._limit,
        )
        async with self._manager.run():
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        service = await run_in_threadpool(service_of, request)
        body = await read_body(request, self._limit)
        await parse_body(body)  # The SDK's own parser lets a repeated key pass.
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        scope[ACCESS] = Access(service, partial(waiters_of(request).wait, service))
        await self._manager.handle_request(scope, receive_again, send)


def _access_of(context: ServerRequestContext[Any]) -> Access:
    assert context.request is not None
    access: Access = context.request.scope[ACCESS]
    return access


def _explain(error: VerbfleetError) -> JobError:
    problem = problem_of(error)
    return JobError(code=problem.code, message=problem.detail, diagnostics=problem.diagnostics)
