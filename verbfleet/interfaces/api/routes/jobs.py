"""Listing, following and steering jobs."""

import math
from collections.abc import AsyncIterator
from contextlib import aclosing
from datetime import date, datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BeforeValidator, Field
from starlette.concurrency import run_in_threadpool

from verbfleet.errors import VerbfleetError
from verbfleet.interfaces.api.dependencies import (
    Parameters,
    Service,
    Waiting,
    json_of,
    service_of,
    waiters_of,
)
from verbfleet.interfaces.api.openapi import takes
from verbfleet.interfaces.api.problems import problem_of
from verbfleet.interfaces.api.replies import JOB_RESPONSES, accepted, waited
from verbfleet.jobs.service import MAX_PAGE
from verbfleet.schemas.job import EntryWithValue, Job, JobPage, Report, State, read_moment

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

Wait = Annotated[Waiting, Query()]


Moment = Annotated[datetime | date, BeforeValidator(read_moment)]


class JobQuery(Parameters):
    search: str | None = None
    """Words, each of which is in a job's title, verb, sender or labels, or begins its id."""
    state: State | None = None
    failed: bool | None = None
    """Whether it failed or was blocked."""
    actor: str | None = None
    """Who sent it."""
    since: Moment | None = None
    """The first day or moment of its sending, in ISO 8601. With no offset it is UTC."""
    until: Moment | None = None
    """The last day or moment."""
    verb: str | None = None
    parent_id: str | None = None
    label: Annotated[list[Annotated[str, Field(pattern="^[^=]+=")]], Field(max_length=16)] = Field(
        default_factory=list
    )
    """`NAME=VALUE`. Given more than once, a job must have them all."""
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE)] = 50
    cursor: str | None = None
    """The `next_cursor` of the page before."""


class Answering(Waiting):
    question_id: str | None = None
    """The `id` of the question that is meant: the job's own, or one of its `child_questions`."""


class EntryFilter(Parameters):
    after: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """The `position` of the last entry of the page before."""


def _job(job_id: str, service: Service) -> Job:
    return service.job(job_id)


TheJob = Annotated[Job, Depends(_job)]


@router.get("")
def list_jobs(service: Service, query: Annotated[JobQuery, Query()]) -> JobPage:
    """Newest first."""
    filters = dict(query)
    return service.jobs(labels=dict(pair.split("=", 1) for pair in filters.pop("label")), **filters)


@router.get("/{job_id}")
async def get_job(request: Request, service: Service, job: TheJob, query: Wait) -> Job:
    return await waited(request, service, job, query.wait)


@router.get("/{job_id}/entries")
def list_entries(
    job_id: str, service: Service, query: Annotated[EntryFilter, Query()]
) -> list[EntryWithValue]:
    """A page of a workflow's journal, with each step's result and each answer. An empty page is the end."""
    return service.entries(job_id, query.after)


@router.get("/{job_id}/events", response_class=EventSourceResponse)
async def follow_job(request: Request, service: Service, job: TheJob) -> AsyncIterator[ServerSentEvent]:
    """A `job` event now and at each change, until the job ends. A `problem` event ends it early."""
    last = None
    try:
        async with aclosing(waiters_of(request).follow(service, job.id, math.inf)) as sightings:
            async for seen in sightings:
                if seen != last:
                    await run_in_threadpool(service_of, request)  # The token may have been revoked since.
                    yield _event("job", seen)
                if seen.ended:
                    return
                last = seen
    except VerbfleetError as error:
        yield _event("problem", problem_of(error))


def _event(name: str, data: Report) -> ServerSentEvent:
    """In ASCII, since some readers end a line at U+2028."""
    return ServerSentEvent(event=name, raw_data=data.model_dump_json(ensure_ascii=True))


@router.post("/{job_id}/answer", responses=JOB_RESPONSES, openapi_extra=takes({}))
async def answer_job(
    request: Request, service: Service, job: TheJob, query: Annotated[Answering, Query()]
) -> Response:
    """The body is the answer itself, and must fit the job's `question.answer_schema`."""
    resumed = await run_in_threadpool(service.answer, job.id, await json_of(request), query.question_id)
    return await accepted(request, service, resumed, query.wait)


@router.post("/{job_id}/cancel")
def cancel_job(job_id: str, service: Service) -> Job:
    """Cancels its children too. A job that has ended is returned as it is."""
    return service.cancel(job_id)


@router.post("/{job_id}/retry", responses=JOB_RESPONSES)
async def retry_job(request: Request, job_id: str, service: Service, query: Wait) -> Response:
    """A new job with the request of one that failed or was cancelled, or its retry if one is open or done."""
    return await accepted(request, service, await run_in_threadpool(service.retry, job_id), query.wait)
