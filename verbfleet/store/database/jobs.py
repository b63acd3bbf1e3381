"""Accepting jobs and reading them. `transitions.py` changes their state."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Unpack

from pydantic_core import from_json
from sqlalchemy import Connection, Select, bindparam, func, select, update

from verbfleet.errors import Conflict, Refusal
from verbfleet.schemas.job import SHORT_ID, Findings, Job, JobFilter, JobPage, Question
from verbfleet.settings import Settings
from verbfleet.store.database.connection import NOW, Database, Row
from verbfleet.store.database.events import Events
from verbfleet.store.database.job_filters import UNINDEXED_STATE, conditions, words_of
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.workers import this_release
from verbfleet.store.database.workflows.entries import latest_entries

JOB_ID = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:@=+-]{0,199}")
JOBS_AT_ONCE = 128
MAX_CHILD_QUESTIONS = 100
PAGE_BYTES = 16 << 20
OPEN_STATES = ("queued", "running", "waiting")
IS_OPEN = jobs.c.state.in_(OPEN_STATES)

_PLAIN = (
    "id",
    "verb",
    "scope",
    "parent_id",
    "actor",
    "title",
    "queue",
    "state",
    "worker",
    "attempt",
    "needs",
    "retry_of",
    "priority",
)
_TIMES = ("created_at", "started_at", "finished_at", "wake_at")
_DOCUMENTS = ("question", "progress", "labels", "recipe_versions")
_OTHERS = ("open_children", "aliases", "answerers", "brokered", "journaled", "has_callbacks")
JOB_COLUMNS = [jobs.c[name] for name in (*_PLAIN, *_TIMES, *_DOCUMENTS, *_OTHERS)]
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
    retry_of: str | None = None
    priority: int = 0
    labels: str | None = None
    traceparent: str | None = None
    wake_at: float | None = None
    """The time before which it must not start."""
    expires_at: float | None = None
    title: str | None = None
    first_actor: str | None = None
    kept_catalog_seq: int | None = None

    @property
    def needs(self) -> str | None:
        """The pack of a verb such as `shop.refund`."""
        return self.verb.rpartition(".")[0] or None

    def columns(self) -> dict[str, Any]:
        words = self.title and words_of(self.title, self.verb, self.actor, self.labels)
        return vars(self) | {"needs": self.needs, "release": this_release(), "words": words}


@dataclass(frozen=True)
class QueueDepth:
    queue: str
    jobs: int
    oldest_seconds: float


class Jobs:
    def __init__(self, database: Database, events: Events, settings: Settings) -> None:
        self._database = database
        self._events = events
        self._brokered = settings.broker_url is not None
        insert = database.insert(jobs).values(created_at=NOW).on_conflict_do_nothing()
        due = NOW + settings.grace_seconds
        self._accept = insert.values(state="queued", due_at=due).returning(*JOB_COLUMNS)
        self._accept_for_later = insert.values(state="waiting").returning(*JOB_COLUMNS)
        self._refuse = insert.values(state="done", finished_at=NOW).returning(*JOB_COLUMNS)

    def accept(self, new: NewJob) -> Job | None:
        """Commit a new job. None if its id or its idempotency key is taken."""
        row = self._database.first(self._accept_for_later if new.wake_at else self._accept, self._values(new))
        return None if row is None else job_of(row, Findings())

    def accept_within(self, connection: Connection, new: NewJob) -> str:
        """Add a job to a transaction. Gives its id, or that of the job which has its idempotency key."""
        holder = select(jobs.c.id).filter_by(scope=new.scope, idempotency_key=new.idempotency_key)
        return str(connection.scalar(self._accept, self._values(new)) or connection.scalar(holder))

    def refuse(self, new: NewJob, findings: Findings) -> Job | None:
        """Commit a job that is over before it starts."""
        with self._database.transaction() as connection:
            row = connection.execute(self._refuse, self._values(new) | columns_of(findings)).first()
            if row is None:
                return None
            self._events.add(connection, job := job_of(row, findings), brokered=self._brokered)
        return job

    def get(self, job_id: str) -> Job | None:
        row = self._database.first(_GET, {"job_id": job_id}) if JOB_ID.fullmatch(job_id) else None
        return None if row is None else self.in_full(row)

    def with_short_id(self, scope: str, short_id: str) -> Job | None:
        if not SHORT_ID.fullmatch(short_id):
            return None
        first, last = (short_id + "-xxxx-xxxx-xxxx-xxxxxxxxxxxx".replace("x", digit) for digit in "0f")
        query = select(jobs.c.id, jobs.c.scope).where(jobs.c.id.between(first, last))
        ids = [
            row.id for row in self._database.run(query) if row.scope == scope and row.id.startswith(short_id)
        ]
        if ids[1:]:
            raise Conflict(f"several jobs' ids begin with {short_id}; name {' or '.join(ids[:5])}")
        return self.get(ids[0]) if ids else None

    def with_key(self, scope: str, key: str) -> Job | None:
        row = self._database.first(
            select(*JOB_WITH_FINDINGS).where(jobs.c.scope == scope, jobs.c.idempotency_key == key)
        )
        return None if row is None else self.in_full(row)

    def in_full(self, row: Row) -> Job:
        """The job of a row with `JOB_WITH_FINDINGS`, with its entries and its children's questions."""
        job = job_of(row)
        if row.journaled:
            job.entries = latest_entries(self._database.run, job.id)
        if job.state == "waiting" and row.open_children:
            job.child_questions, busy = self._questions_below(job.id)
            if job.child_questions and not busy:
                job.question = job.child_questions[0]
        return job

    def rows(self, job_ids: Sequence[str], *columns: Any) -> Iterator[Row | None]:
        """In order, with None for a missing job. Read a few at a time, since each may carry outputs."""
        for start in range(0, len(job_ids), JOBS_AT_ONCE):
            some = job_ids[start : start + JOBS_AT_ONCE]
            query = select(*(columns or JOB_WITH_FINDINGS)).where(jobs.c.id.in_(some))
            yield from map({row.id: row for row in self._database.run(query)}.get, some)

    def child_ids(self, job_id: str) -> list[str]:
        """In the order they were started."""
        query = select(jobs.c.id).where(jobs.c.parent_id == job_id).order_by(jobs.c.seq)
        return [row.id for row in self._database.run(query)]

    def request(self, job_id: str) -> Any:
        """The request as it was accepted, less its `meta`."""
        return self._document(job_id, "request")

    def answerers(self, job_id: str) -> Any:
        return self._document(job_id, "answerers")

    def first_actor(self, job_id: str) -> str:
        first = func.coalesce(jobs.c.first_actor, jobs.c.actor, "")
        row = self._database.first(select(first).where(jobs.c.id == job_id))
        return str(row[0]) if row else ""

    def page(
        self,
        scope: str,
        *,
        limit: int = 50,
        cursor: str | None = None,
        with_children: bool = True,
        asking: bool = False,
        **wanted: Unpack[JobFilter],
    ) -> JobPage:
        """Newest first. A page of large jobs ends early, once it holds `PAGE_BYTES`."""
        query = select(jobs.c.seq).where(jobs.c.scope == scope, *conditions(wanted))
        if not with_children:
            query = query.where(jobs.c.parent_id.is_(None))
        if asking:
            query = query.where(jobs.c.question.is_not(None))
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

    def count_asking(self, scope: str) -> int:
        query = select(func.count()).where(jobs.c.question.is_not(None), jobs.c.scope == scope)
        return int(self._database.run(query)[0][0])

    def give_titles(self, scope: str, title_of: Callable[[str, Any], str]) -> None:
        """To the jobs that an earlier release accepted, from their verbs and requests."""
        columns = (jobs.c.seq, jobs.c.verb, jobs.c.actor, jobs.c.labels, jobs.c.request)
        untitled = select(*columns).where(jobs.c.scope == scope, jobs.c.words.is_(None)).order_by(jobs.c.seq)
        change = update(jobs).where(jobs.c.seq == bindparam("place"))
        while rows := self._database.run(untitled.limit(JOBS_AT_ONCE)):
            titles = [title_of(row.verb, json.loads(row.request)) for row in rows]
            values = [
                {"place": row.seq, "title": title, "words": words_of(title, row.verb, row.actor, row.labels)}
                for row, title in zip(rows, titles, strict=True)
            ]
            with self._database.transaction() as connection:
                connection.execute(change, values)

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
        return new.columns() | {"brokered": self._brokered}

    def _newest_first(self, query: Select[Any], at_once: int) -> Iterator[Row]:
        """`query` gives each job's `seq` and no more, so that an index can answer it."""
        rest = query.order_by(jobs.c.seq.desc()).limit(at_once)
        while places := [row.seq for row in self._database.run(rest)]:
            chosen = select(*JOB_WITH_FINDINGS).where(jobs.c.seq.in_(places))
            yield from self._database.run(chosen.order_by(jobs.c.seq.desc()))
            if len(places) < at_once:
                return
            rest = query.where(jobs.c.seq < places[-1]).order_by(jobs.c.seq.desc()).limit(at_once)

    def _questions_below(self, job_id: str) -> tuple[list[Question], bool]:
        """The open questions of a job's descendants, and whether any descendant is queued or running."""
        is_open = UNINDEXED_STATE.in_(OPEN_STATES)
        columns = (jobs.c.id, jobs.c.seq, jobs.c.state, jobs.c.question.is_not(None).label("asks"))
        below = select(*columns).where(jobs.c.parent_id == job_id, is_open).cte("below", recursive=True)
        below = below.union_all(select(*columns).join(below, jobs.c.parent_id == below.c.id).where(is_open))
        found = self._database.run(select(below).order_by(below.c.seq))
        asking = [row.id for row in found if row.asks][:MAX_CHILD_QUESTIONS]
        rows = self.rows(asking, jobs.c.id, jobs.c.question, jobs.c.answerers)
        questions = [_question_of(row) for row in rows if row and row.question]
        return questions, any(row.state != "waiting" for row in found)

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
    fields["question"] = columns["question"] and _question_of(row)
    fields["progress"] = columns["progress"] and json.loads(columns["progress"])
    fields["recipe_versions"] = _versions_of(columns["recipe_versions"])
    fields["labels"] = json.loads(columns["labels"] or "{}")
    if fields["progress"] and fields["state"] != "running":
        fields["progress"]["done"] = fields["progress"]["total"] - columns["open_children"]
    return Job.model_validate(fields)


def _versions_of(resolved: str | None) -> list[str]:
    """Those that a name alone stood for come first."""
    pairs = sorted(json.loads(resolved).items(), key=lambda pair: "@" in pair[0]) if resolved else []
    return list(dict.fromkeys(version for _, version in pairs))


def _question_of(row: Row) -> Question:
    question = Question.model_validate_json(row.question)
    if not question.id:  # Release 0.1.0 asked it. There only a review needed a named answerer.
        question.id, question.job_id = f"{row.id}:0", row.id
        question.role = "review" if json.loads(row.answerers)["needs_actor"] else "submit"
    return question


def columns_of(findings: Findings) -> dict[str, Any]:
    return {
        "outcome": findings.outcome,
        "result_pin": findings.result_pin,
        "findings": findings.model_dump_json(by_alias=True),
    }
