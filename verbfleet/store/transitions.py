"""Every change of a job's state. Each is one transaction, and takes effect once however often it is tried.

A transaction that touches a parent and its children locks the parent first, so two cannot deadlock.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Connection, Double, bindparam, case, exists, func, insert, or_, select, update

from verbfleet.schemas.canonical import JsonObject, compact
from verbfleet.schemas.job import Findings, Job, JobError, Progress, Question, State
from verbfleet.settings import Settings
from verbfleet.store.database import NOW, Database, Row
from verbfleet.store.jobs import HEAD, IS_OPEN, NewJob, columns_of, job_of
from verbfleet.store.nouns import Nouns
from verbfleet.store.receipts import insert_receipt
from verbfleet.store.tables.jobs import jobs
from verbfleet.store.tables.workers import workers
from verbfleet.store.workers import this_release


class Ticket(NamedTuple):
    """What a message says about a queued job."""

    job_id: str
    verb: str
    queue: str


class Hold(NamedTuple):
    """A job as somebody found it. Their change applies only if it has not moved since."""

    job_id: str
    scope: str
    parent_id: str | None
    state: State
    attempt: int
    crashes: int


@dataclass(frozen=True)
class Claim:
    hold: Hold
    verb: str
    queue: str
    actor: str | None
    brokered: bool
    setbacks: int
    spent_seconds: float
    request: str
    memory: str | None
    answer: str | None


@dataclass(frozen=True)
class Pause:
    """What an attempt leaves for the one that resumes the job."""

    memory: JsonObject
    spent_seconds: float
    nouns: Mapping[str, bytes]


@dataclass
class News:
    """What a committed change obliges its maker to announce. The sweeper does it if they die first."""

    new: list[Ticket] = field(default_factory=list)
    resumed: list[Ticket] = field(default_factory=list)
    """These have queued once already, so they go to the front."""
    settled: list[Job] = field(default_factory=list)
    aliases: dict[str, list[str]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.new or self.resumed or self.settled)

    def extend(self, more: "News") -> None:
        self.new += more.new
        self.resumed += more.resumed
        self.settled += more.settled
        self.aliases |= more.aliases

    def settle(self, row: Row, findings: Findings | None = None) -> None:
        self.settled.append(job_of(row, findings))
        if row.aliases:
            self.aliases[row.id] = row.aliases.split()


TICKET = [jobs.c.id, jobs.c.verb, jobs.c.queue]
HOLD = [jobs.c.id, *(jobs.c[name] for name in Hold._fields[1:])]

# Further values passed with these statements become assignments to the columns they name.
_THIS = jobs.c.id == bindparam("job_id")
_DUE = NOW + bindparam("due_in", type_=Double)
_HELD = update(jobs).where(_THIS, jobs.c.state == bindparam("was"), jobs.c.attempt == bindparam("fence"))
_ENDED: dict[str, Any] = {
    "finished_at": NOW,
    "due_at": case((jobs.c.brokered, _DUE)),
    "progress": None,
    "question": None,
}
_RENEW = _HELD.values(due_at=_DUE).returning(jobs.c.id)
_MOVE = _HELD.values(due_at=_DUE, progress=bindparam("shown", None)).returning(*HEAD)
_END = _HELD.values(_ENDED).returning(*HEAD)
_CANCEL = update(jobs).where(IS_OPEN).values(_ENDED).values(state="cancelled").returning(*HEAD)
_LOCK = select(jobs.c.id).where(_THIS).with_for_update(key_share=True)
_INSERT_CHILD = insert(jobs).values(state="queued", created_at=NOW, due_at=_DUE).inline()
_LAST_CHILD = jobs.c.open_children == 1
_CHILD_ENDED = (
    update(jobs)
    .where(_THIS, jobs.c.state == "waiting")
    .values(
        open_children=jobs.c.open_children - 1,
        state=case((_LAST_CHILD, "queued"), else_="waiting"),
        due_at=case((_LAST_CHILD, _DUE)),
    )
    .returning(*TICKET, jobs.c.state)
)
_NEWER_WORKER = exists().where(
    workers.c.release > bindparam("mine"),
    workers.c.alive_until > NOW,
    workers.c.queues.contains(" " + jobs.c.queue + " "),
)
_CLAIM = (
    update(jobs)
    .where(_THIS, jobs.c.state == "queued", or_(jobs.c.release <= bindparam("mine"), ~_NEWER_WORKER))
    .values(
        state="running",
        attempt=jobs.c.attempt + 1,
        started_at=func.coalesce(jobs.c.started_at, NOW),
        due_at=_DUE,
        progress=None,
    )
    .returning(*HOLD, *(jobs.c[name] for name in Claim.__match_args__[1:]))
)


class Transitions:
    """Each method returns no news when the job had moved on, and then has written nothing."""

    def __init__(self, database: Database, nouns: Nouns, settings: Settings) -> None:
        self._database = database
        self._nouns = nouns
        self._settings = settings

    def claim(self, job_id: str, worker: str) -> Claim | None:
        lease = self._settings.lease_seconds
        values = {"job_id": job_id, "worker": worker, "mine": this_release(), "due_in": lease}
        row = self._database.first(_CLAIM, values)
        return None if row is None else Claim(Hold(*row[: len(HOLD)]), *row[len(HOLD) :])

    def renew(self, hold: Hold, progress: Progress | None) -> bool:
        values = self._fenced(hold, due_in=self._settings.lease_seconds)
        return bool(
            self._database.run(_RENEW, values | {"progress": progress and progress.model_dump_json()})
        )

    def requeue(self, hold: Hold, **columns: Any) -> News:
        rows = self._database.run(_MOVE, self._fenced(hold, state="queued", question=None, **columns))
        return News(resumed=[Ticket(row.id, row.verb, row.queue) for row in rows])

    def answer(self, hold: Hold, value: Any, actor: str | None) -> News:
        return self.requeue(hold, answer=compact({"value": value, "actor": actor}).decode())

    def crash(self, hold: Hold, cause: str) -> News:
        crashes = hold.crashes + 1
        if crashes < self._settings.max_crashes:
            return self.requeue(hold, crashes=crashes)
        message = f"the job crashed {crashes} times and is not tried again; the last time, {cause}"
        return self.fail(hold, JobError(code="too_many_crashes", message=message))

    def fail(self, hold: Hold, error: JobError) -> News:
        return self._end(hold, "failed", Findings(error=error), {}, None)

    def finish(
        self, hold: Hold, findings: Findings, nouns: Mapping[str, bytes], envelope: JsonObject | None = None
    ) -> News:
        return self._end(hold, "done", findings, nouns, envelope)

    def ask(self, hold: Hold, pause: Pause, question: Question, answerers: JsonObject) -> News:
        news = News()
        with self._database.transaction() as connection:
            row = self._pause(
                connection,
                hold,
                pause,
                state="waiting",
                due_in=self._settings.question_ttl_seconds,
                question=question.model_dump_json(),
                answerers=compact(answerers).decode(),
            )
            if row is not None:
                news.settle(row, Findings())
        return news

    def spawn(self, claim: Claim, pause: Pause, children: Sequence[NewJob]) -> News:
        shown = Progress(done=0, total=len(children), label="child jobs").model_dump_json()
        waiting: dict[str, Any] = {"state": "waiting", "due_in": None, "shown": shown}
        columns = waiting if children else {"state": "queued"}
        inherited = {
            "brokered": claim.brokered,
            "release": this_release(),
            "due_in": self._settings.grace_seconds,
        }
        with self._database.transaction() as connection:
            if self._pause(connection, claim.hold, pause, open_children=len(children), **columns) is None:
                return News()
            if not children:
                return News(resumed=[Ticket(claim.hold.job_id, claim.verb, claim.queue)])
            connection.execute(_INSERT_CHILD, [vars(child) | inherited for child in children])
        return News(new=[Ticket(child.id, child.verb, child.queue) for child in children])

    def cancel(self, job: Job, error: JobError) -> News:
        """End the job, whatever it is doing, and every open job below it."""
        news, findings = News(), Findings(error=error)
        values = columns_of(findings) | {"due_in": self._settings.grace_seconds}
        with self._database.transaction() as connection:
            self._lock_parent(connection, job.parent_id)
            level = connection.execute(_CANCEL.where(jobs.c.id == job.id), values).all()
            if level:
                self._tell_parent(connection, job.parent_id, news)
            while level:
                for row in level:
                    news.settle(row, findings)
                below = jobs.c.parent_id.in_([row.id for row in level])
                level = connection.execute(_CANCEL.where(below), values).all()
        return news

    def _end(
        self,
        hold: Hold,
        state: State,
        findings: Findings,
        nouns: Mapping[str, bytes],
        envelope: JsonObject | None,
    ) -> News:
        news = News()
        values = self._fenced(hold, state=state, **columns_of(findings))
        with self._database.transaction() as connection:
            self._lock_parent(connection, hold.parent_id)
            row = connection.execute(_END, values).first()
            if row is None:
                return news
            self._nouns.put_within(connection, hold.scope, nouns)
            if findings.receipt is not None:
                insert_receipt(connection, hold.scope, hold.job_id, findings.receipt, envelope)
            self._tell_parent(connection, hold.parent_id, news)
        news.settle(row, findings)
        return news

    def _pause(self, connection: Connection, hold: Hold, pause: Pause, **columns: Any) -> Row | None:
        saved = {
            "memory": compact(pause.memory).decode(),
            "spent_seconds": pause.spent_seconds,
            "answer": None,
            "findings": None,
        }
        row = connection.execute(_MOVE, self._fenced(hold, **saved, **columns)).first()
        if row is not None:
            self._nouns.put_within(connection, hold.scope, pause.nouns)
        return row

    def _lock_parent(self, connection: Connection, parent_id: str | None) -> None:
        if parent_id is not None:
            connection.execute(_LOCK, {"job_id": parent_id})

    def _tell_parent(self, connection: Connection, parent_id: str | None, news: News) -> None:
        if parent_id is not None:
            rows = connection.execute(
                _CHILD_ENDED, {"job_id": parent_id, "due_in": self._settings.grace_seconds}
            )
            news.resumed += [Ticket(row.id, row.verb, row.queue) for row in rows if row.state == "queued"]

    def _fenced(self, hold: Hold, **columns: Any) -> dict[str, Any]:
        due_in = self._settings.grace_seconds
        return {"job_id": hold.job_id, "was": hold.state, "fence": hold.attempt, "due_in": due_in, **columns}
