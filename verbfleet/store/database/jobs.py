"""Accepting jobs and reading them. `transitions.py` changes their state."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic_core import from_json
from sqlalchemy import Select, bindparam, func, literal_column, select, update

from verbfleet.errors import Refusal
from verbfleet.schemas.job import Findings, Job, JobPage, State
from verbfleet.settings import Settings
from verbfleet.store.database.connection import NOW, Database, Row
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.workers import this_release

JOB_ID = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:@=+-]{0,199}")
JOBS_AT_ONCE = 128
PAGE_BYTES = 16 << 20
OPEN_STATES = ("queued", "running", "waiting")
IS_OPEN = jobs.c.state.in_(OPEN_STATES)
UNINDEXED_STATE = jobs.c.state + literal_column("''")
"""The state, for queries that find a job by its id. No index serves this expression, which keeps PostgreSQL
from choosing the index of states (after statistics from an idle fleet) and reading a backlog per claim."""

_PLAIN = ("id", "verb", "scope", "parent_id", "actor", "queue", "state", "worker", "attempt")
_TIMES = ("created_at", "started_at", "finished_at")
_DOCUMENTS = ("question", "progress")
JOB_COLUMNS = [jobs.c[name] for name in (*_PLAIN, *_TIMES, *_DOCUMENTS, "open_children", "aliases")]
JOB_WITH_FINDINGS = [*JOB_COLUMNS, jobs.c.findings]

_GET = select(*JOB_WITH_FINDINGS).where(jobs.c.id == bindparam("job_id"))


@dataclass(frozen=True)
class NewJob:
    id: str
    scope: str
    verb: str
    queue: str
    request: str
    """JSON, with its keys in the caller's order."""
    actor: str | None = None
    idempotency_key: str | None = None
    parent_id: str | None = None


@dataclass(frozen=True)
class QueueDepth:
    queue: str
    jobs: int
    oldest_seconds: float


class Jobs:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._brokered = settings.broker_url is not None
        insert = database.insert(jobs).values(created_at=NOW).on_conflict_do_nothing()
        due = NOW + settings.grace_seconds
        self._accept = insert.values(state="queued", due_at=due).returning(*JOB_COLUMNS)
        self._refuse = insert.values(
            state="done", finished_at=NOW, due_at=due if self._brokered else None
        ).returning(*JOB_COLUMNS)

    def accept(self, new: NewJob) -> Job | None:
        """Commit a queued job. None if its id or its idempotency key is taken."""
        row = self._database.first(self._accept, self._values(new))
        return None if row is None else job_of(row, Findings())

    def refuse(self, new: NewJob, findings: Findings) -> Job | None:
        """Commit a job that is over before it starts."""
        row = self._database.first(self._refuse, self._values(new) | columns_of(findings))
        return None if row is None else job_of(row, findings)

    def get(self, job_id: str) -> Job | None:
        row = self._database.first(_GET, {"job_id": job_id}) if JOB_ID.fullmatch(job_id) else None
        return None if row is None else job_of(row)

    def with_key(self, scope: str, key: str) -> Job | None:
        row = self._database.first(
            select(*JOB_WITH_FINDINGS).where(jobs.c.scope == scope, jobs.c.idempotency_key == key)
        )
        return None if row is None else job_of(row)

    def children(self, job_id: str, skip: int = 0) -> Iterator[Job]:
        """In the order they were spawned, and read a few at a time, since each may carry outputs."""
        query = select(jobs.c.seq).where(jobs.c.parent_id == job_id).order_by(jobs.c.seq).offset(skip)
        found = [row.seq for row in self._database.run(query)]
        for start in range(0, len(found), JOBS_AT_ONCE):
            yield from self._oldest_first(jobs.c.seq.in_(found[start : start + JOBS_AT_ONCE]))

    def request(self, job_id: str) -> Any:
        """The request as it was accepted, less its `meta`."""
        return self._document(job_id, "request")

    def answerers(self, job_id: str) -> Any:
        return self._document(job_id, "answerers")

    def page(
        self,
        scope: str,
        *,
        state: State | None = None,
        verb: str | None = None,
        parent_id: str | None = None,
        limit: int = 50,
        cursor: str | None = None,
        with_children: bool = True,
    ) -> JobPage:
        """Newest first. A page of large jobs ends early, once it holds `PAGE_BYTES`."""
        query = (
            select(*JOB_WITH_FINDINGS, jobs.c.seq).where(jobs.c.scope == scope).order_by(jobs.c.seq.desc())
        )
        if not with_children:
            query = query.where(jobs.c.parent_id.is_(None))
        for name, wanted in (("state", state), ("verb", verb), ("parent_id", parent_id)):
            if wanted is not None:
                if not JOB_ID.fullmatch(wanted):
                    return JobPage(jobs=[])
                query = query.where(jobs.c[name] == wanted)
        if cursor is not None:
            query = query.where(jobs.c.seq < self._position(scope, cursor))
        found: list[Job] = []
        size = 0
        for row in self._newest_first(query, min(limit + 1, JOBS_AT_ONCE)):
            if len(found) == limit or size >= PAGE_BYTES:
                return JobPage(jobs=found, next_cursor=found[-1].id)
            found.append(job_of(row))
            size += len(row.findings or "")
        return JobPage(jobs=found)

    def count_queued(self, scope: str) -> int:
        query = select(func.count()).where(jobs.c.state == "queued", jobs.c.scope == scope)
        return int(self._database.run(query)[0][0])

    def depths(self) -> list[QueueDepth]:
        """Every queue that has queued jobs, over all scopes."""
        query = select(jobs.c.queue, func.count(), NOW - func.min(jobs.c.created_at))
        query = query.where(jobs.c.state == "queued").group_by(jobs.c.queue).order_by(jobs.c.queue)
        return [QueueDepth(*row) for row in self._database.run(query)]

    def add_alias(self, job_id: str, task_id: str) -> bool:
        """Have the job published under this task id too when it ends. False if it already has ended."""
        change = update(jobs).where(jobs.c.id == job_id, UNINDEXED_STATE.in_(OPEN_STATES))
        return bool(
            self._database.run(change.values(aliases=jobs.c.aliases + f" {task_id}").returning(jobs.c.id))
        )

    def _position(self, scope: str, cursor: str) -> int:
        """A cursor is a job's id. Its `seq` would tell one scope how many jobs the others send."""
        query = select(jobs.c.seq).where(jobs.c.id == cursor, jobs.c.scope == scope)
        row = self._database.first(query) if JOB_ID.fullmatch(cursor) else None
        if row is None:
            raise Refusal("the cursor names no job of this scope; start again from the first page")
        return int(row.seq)

    def _values(self, new: NewJob) -> dict[str, Any]:
        return vars(new) | {"brokered": self._brokered, "release": this_release()}

    def _newest_first(self, query: Select[Any], at_once: int) -> Iterator[Row]:
        yield from (rows := self._database.run(query.limit(at_once)))
        while len(rows) == at_once:
            yield from (rows := self._database.run(query.where(jobs.c.seq < rows[-1].seq).limit(at_once)))

    def _oldest_first(self, *conditions: Any) -> list[Job]:
        return [
            job_of(row)
            for row in self._database.run(select(*JOB_WITH_FINDINGS).where(*conditions).order_by(jobs.c.seq))
        ]

    def _document(self, job_id: str, column: str) -> Any:
        row = self._database.first(select(jobs.c[column]).where(jobs.c.id == job_id))
        return json.loads(row[0]) if row is not None and row[0] else None


def job_of(row: Row, findings: Findings | None = None) -> Job:
    """From the `JOB_WITH_FINDINGS` columns, or from the `JOB_COLUMNS` ones and findings that are at hand."""
    columns = row._mapping
    fields = dict(findings) if findings is not None else from_json(columns["findings"] or "{}")
    for name in _PLAIN:
        fields[name] = columns[name]
    for name in _TIMES:
        fields[name] = columns[name] and datetime.fromtimestamp(columns[name], UTC)
    for name in _DOCUMENTS:
        fields[name] = columns[name] and json.loads(columns[name])
    if fields["progress"] and fields["state"] != "running":
        fields["progress"]["done"] = fields["progress"]["total"] - columns["open_children"]
    return Job.model_validate(fields)


def columns_of(findings: Findings) -> dict[str, Any]:
    return {
        "outcome": findings.outcome,
        "result_pin": findings.result_pin,
        "findings": findings.model_dump_json(by_alias=True),
    }
