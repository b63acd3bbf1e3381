"""A route per verb, from its declaration."""

from collections.abc import Awaitable, Callable, Collection
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from verbfleet.errors import Refusal
from verbfleet.interfaces.api.dependencies import Service, Waiting, json_of
from verbfleet.interfaces.api.replies import JOB_RESPONSES, accepted
from verbfleet.jobs.service import JobService
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Meta
from verbfleet.schemas.packs import VerbInfo
from verbfleet.workflow.verb import Verb

KEY_HELP = "A request that repeats an earlier one's key and body gets that one's job."

Wait = Annotated[Waiting, Query()]
Key = Annotated[str | None, Header(alias="Idempotency-Key", description=KEY_HELP)]


def router_for(verbs: Collection[Verb[Any]]) -> APIRouter:
    router = APIRouter(prefix="/v1/verbs", tags=["verbs"])

    @router.get("")
    def list_verbs(service: Service) -> list[VerbInfo]:
        """The built-in verbs and those of packs, each with the schemas of its request and product."""
        return service.verbs()

    for verb in verbs:
        router.add_api_route(
            f"/{verb.name}",
            _submitter(verb.name),
            methods=["POST"],
            name=verb.name.replace("-", "_"),
            summary=verb.summary,
            description=_description(verb),
            responses=JOB_RESPONSES,
        )

    @router.post("/{name}", responses=JOB_RESPONSES)
    async def pack_verb(
        name: str, request: Request, service: Service, query: Wait, key: Key = None
    ) -> Response:
        await run_in_threadpool(service.require_verb, name)
        return await _submit(name, request, service, query, key)

    return router


def _submitter(verb: str) -> Callable[..., Awaitable[Response]]:
    async def submit(request: Request, service: Service, query: Wait, key: Key = None) -> Response:
        return await _submit(verb, request, service, query, key)

    return submit


async def _submit(
    verb: str, request: Request, service: JobService, query: Waiting, key: str | None
) -> Response:
    body = await json_of(request)
    if not isinstance(body, dict):
        raise Refusal("the body must be one JSON object: the verb's request fields")
    job = await run_in_threadpool(service.submit, verb, body if key is None else _with_key(body, key))
    return await accepted(request, service, job, query.wait)


def _with_key(body: JsonObject, key: str) -> JsonObject:
    Meta.parse({"idempotency_key": key}, "the Idempotency-Key header")
    meta = {} if body.get("meta") is None else body["meta"]
    if not isinstance(meta, dict):
        return body
    if meta.get("idempotency_key") not in (None, key):
        raise Refusal("the Idempotency-Key header and meta.idempotency_key differ; send one of them")
    return {**body, "meta": {**meta, "idempotency_key": key}}


def _description(verb: Verb[Any]) -> str:
    checks = "".join(f"\n- `{name}`: {meaning}" for name, meaning in verb.checks.items())
    return (
        f"Ends with the outcome `{verb.ready_outcome}` when these checks hold. A request that is at fault "
        f"becomes a job too, with the outcome `blocked`.\n{checks}"
    )
