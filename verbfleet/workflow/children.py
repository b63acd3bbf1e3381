"""Starts a workflow's child jobs, and reads them once they have ended."""

import json
import uuid
from collections.abc import Iterator, Sequence
from typing import overload

from verbfleet.errors import NotFound, TooLarge, WorkflowError
from verbfleet.schemas.canonical import JsonObject, compact
from verbfleet.schemas.job import Job
from verbfleet.store.database.jobs import NewJob, job_of
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.workflows.entries import StoredEntry
from verbfleet.workflow.replay import Replay, label
from verbfleet.workflow.titles import Titles, as_title
from verbfleet.workflow.values import fingerprint

MAX_CHILDREN = 100_000
"""In one call of `flow.map`."""


class Children(Sequence[Job]):
    """Ended jobs in the order of their requests. They are read when used, since each may carry outputs."""

    def __init__(self, replay: Replay, ids: list[str]) -> None:
        self._replay = replay
        self._ids = ids

    def __len__(self) -> int:
        return len(self._ids)

    @overload
    def __getitem__(self, index: int) -> Job: ...

    @overload
    def __getitem__(self, index: slice) -> "Children": ...

    def __getitem__(self, index: int | slice) -> "Job | Children":
        if isinstance(index, slice):
            return Children(self._replay, self._ids[index])
        return next(iter(Children(self._replay, [self._ids[index]])))

    def __iter__(self) -> Iterator[Job]:
        rows = self._replay.context.store.jobs.rows(self._ids)
        for job_id in self._ids:
            with self._replay.fleet_errors():
                if (row := next(rows)) is None:
                    raise WorkflowError(f"the child job {job_id} has been deleted", code="child_deleted")
            yield job_of(row)


def run_children(
    replay: Replay,
    name: str,
    kind: str,
    verb: str,
    requests: list[JsonObject],
    limit: int,
    queue: str | None,
    titles: Sequence[str] = (),
) -> Children:
    entry, is_new = replay.enter(name, kind, fingerprint([verb, requests], "a child's request"))
    if is_new:
        with replay.fleet_errors():
            _require_sendable(replay, entry, verb, requests)
            ids = _left_by_0_1(replay)[: len(requests)] or [str(uuid.uuid4()) for _ in requests]
        entry.value = compact(ids).decode()
    if entry.state == "waiting":
        _start_or_finish(replay, entry, verb, requests, limit, queue, titles)
    return Children(replay, json.loads(entry.value or ""))


def _start_or_finish(
    replay: Replay,
    entry: StoredEntry,
    verb: str,
    requests: list[JsonObject],
    limit: int,
    queue: str | None,
    titles: Sequence[str],
) -> None:
    """In a retry, the children that might fare better are retried, and the others stand."""
    context, claim = replay.context, replay.context.claim
    ids: list[str] = json.loads(entry.value or "")
    own_titles, children = Titles(context.store, context.scope), []
    with replay.fleet_errors():
        rows = list(context.store.jobs.rows(ids, jobs.c.id, jobs.c.state, jobs.c.parent_id))
        inherited = [row.id for row in rows if row and row.parent_id != context.job_id]
        standing = {
            row.id
            for row in context.store.jobs.rows(inherited)
            if row and row.state == "done" and not job_of(row).retryable
        }
        for index, row in enumerate(rows):
            if row is None or (row.parent_id != context.job_id and row.id not in standing):
                ids[index] = str(uuid.uuid4())
                route = queue or claim.home_queue or claim.queue
                child = NewJob(
                    *(ids[index], context.scope, verb, route, compact(requests[index]).decode(), claim.actor),
                    parent_id=context.job_id,
                    retry_of=row.id if row else None,
                    labels=claim.labels,
                    title=as_title(titles[index] if titles else "") or own_titles.of(verb, requests[index]),
                    first_actor=claim.first_actor,
                )
                children.append(child)
    if children:
        entry.value = compact(ids).decode()
        replay.pause(entry=entry, children=children, max_open_children=limit)
    entry.state = "done" if all(row and row.state == "done" for row in rows) else "failed"
    replay.write(entry)


def _require_sendable(replay: Replay, entry: StoredEntry, verb: str, requests: list[JsonObject]) -> None:
    try:
        replay.context.require_verb(verb)
    except NotFound as error:
        raise WorkflowError(f"{label(entry)}: {error.message}", code=error.code) from None
    if len(requests) > MAX_CHILDREN:
        raise TooLarge(f"{label(entry)} has {len(requests):,} children, and the limit is {MAX_CHILDREN:,}")
    limit = replay.context.resources.settings.max_request_bytes
    for number, request in enumerate(requests, 1):
        if not isinstance(request, dict) or "meta" in request:
            raise WorkflowError(f"{label(entry)}: a child's request is a model or a dict, with no `meta`")
        if (size := len(compact(request))) > limit:
            raise TooLarge(
                f"request {number} of {label(entry)} has {size:,} bytes, and the limit is {limit:,} "
                "(VERBFLEET_MAX_REQUEST_BYTES); pass large inputs as blobs"
            )


def _left_by_0_1(replay: Replay) -> list[str]:
    """The children that release 0.1.0 started, and that no entry names yet."""
    if not replay.context.claim.memory:
        return []
    named = sum(
        len(json.loads(entry.value or "[]")) for entry in replay.entries if entry.kind in ("call", "map")
    )
    return replay.context.store.jobs.child_ids(replay.context.job_id)[named:]
