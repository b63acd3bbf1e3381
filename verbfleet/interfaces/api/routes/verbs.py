"""A route per verb, from its declaration."""

from collections.abc import Awaitable, Callable, Collection
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from verbfleet.errors import Refusal
from verbfleet.interfaces.api.dependencies import Service, Waiting, json_of
from verbfleet.interfaces.api.replies import JOB_RESPONSES, accepted
from verbfleet.jobs.intake import unknown_verb
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Meta, Report
from verbfleet.workflow.verb import Verb

KEY_HELP = "A request that repeats an earlier one's key and body gets that one's job."


class VerbSummary(Report):
    name: str
    summary: str
    ready_outcome: str
    checks: dict[str, str]


def router_for(verbs: Collection[Verb[Any]]) -> APIRouter:
    router = APIRouter(prefix="/v1/verbs", tags=["verbs"])

    @router.get("")
    def list_verbs(_: Service) -> list[VerbSummary]:
        return [
            VerbSummary(name=v.name, summary=v.summary, ready_outcome=v.ready_outcome, checks=dict(v.checks))
            for v in verbs
        ]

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

    @router.post("/{name}", include_in_schema=False)
    def no_such_verb(name: str, _: Service) -> None:
        raise unknown_verb(name, [verb.name for verb in verbs])

    return router


def _submitter(verb: str) -> Callable[..., Awaitable[Response]]:
    async def submit(
        request: Request,
        service: Service,
        query: Annotated[Waiting, Query()],
        key: Annotated[str | None, Header(alias="Idempotency-Key", description=KEY_HELP)] = None,
    ) -> Response:
        body = await json_of(request)
        if not isinstance(body, dict):
            raise Refusal("the body must be one JSON object: the verb's request fields")
        job = await run_in_threadpool(service.submit, verb, body if key is None else _with_key(body, key))
        return await accepted(request, service, job, query.wait)

    return submit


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
