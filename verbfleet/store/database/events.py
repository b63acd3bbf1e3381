"""The events table: each end of a job and each question, for whoever must be told at least once."""

from collections.abc import Sequence

from sqlalchemy import Connection, Double, bindparam, insert, literal, select, update

from verbfleet.schemas.job import FINAL_STATES, Job
from verbfleet.settings import Settings
from verbfleet.store.database.connection import NOW, Database, Row
from verbfleet.store.database.pipelines.deliveries import owe
from verbfleet.store.database.tables.events import events
from verbfleet.store.database.tables.jobs import jobs

AT_ONCE = 200

_INSERT = insert(events).values(created_at=NOW, due_at=NOW + bindparam("due_in", type_=Double)).inline()


class Events:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._with_lineage = settings.openlineage_url is not None
        self._grace = settings.grace_seconds

    def add(self, connection: Connection, job: Job, *, brokered: bool) -> None:
        """For a job that has just ended or asked. Only the end of a `brokered` job is delivered to Celery."""
        kind, subject = ("asks", job.question.id) if job.question else ("ended", job.id)
        event = {"id": f"{subject}:{kind}", "job_id": job.id, "scope": job.scope, "kind": kind}
        due_in = self._grace if brokered and job.ended else None
        connection.execute(_INSERT, event | {"state": job.state, "outcome": job.outcome, "due_in": due_in})
        owe(connection, event["id"], job, with_lineage=self._with_lineage)

    def take_undelivered(self) -> list[str]:
        """The jobs whose end is overdue for delivery. Other sweepers skip them for a while."""
        self._add_missing()
        overdue = select(events.c.seq).where(events.c.due_at < NOW).order_by(events.c.due_at).limit(AT_ONCE)
        change = update(events).where(events.c.seq.in_(overdue.with_for_update(skip_locked=True)))
        rows = self._database.run(change.values(due_at=NOW + self._grace).returning(events.c.job_id))
        return [row.job_id for row in rows]

    def mark_delivered(self, job_ids: Sequence[str]) -> None:
        for start in range(0, len(job_ids), AT_ONCE):
            chosen = select(events.c.seq).where(events.c.job_id.in_(job_ids[start : start + AT_ONCE]))
            unlocked = events.c.seq.in_(chosen.with_for_update(skip_locked=True))
            self._database.run(update(events).where(unlocked).values(due_at=None))

    def last_older_than(self, seconds: float) -> int:
        query = select(events.c.seq).where(events.c.created_at < NOW - seconds).order_by(events.c.seq.desc())
        row = self._database.first(query.limit(1))
        return 0 if row is None else int(row.seq)

    def endings_after(self, seq: int) -> Sequence[Row]:
        """A page of them, each with its job's verb and times."""
        names = ("verb", "state", "outcome", "created_at", "started_at", "finished_at")
        query = select(events.c.seq, *(jobs.c[name] for name in names)).join_from(events, jobs)
        query = query.where(events.c.seq > seq, events.c.kind == "ended").order_by(events.c.seq)
        return self._database.run(query.limit(10 * AT_ONCE))

    def _add_missing(self) -> None:
        """Release 0.1.0 wrote no events: it left `due_at` set on a job until its result was published."""
        owed = select(jobs.c.seq).where(jobs.c.state.in_(sorted(FINAL_STATES)), jobs.c.due_at < NOW)
        if self._database.first(owed.limit(1)) is None:
            return
        with self._database.transaction() as connection:
            chosen = jobs.c.seq.in_(connection.scalars(owed.limit(AT_ONCE).with_for_update()).all())
            given = {"id": jobs.c.id + ":ended", "job_id": jobs.c.id, "kind": literal("ended")}
            given |= {name: jobs.c[name] for name in ("scope", "state", "outcome", "due_at")}
            source = select(*given.values(), jobs.c.finished_at).where(chosen)
            connection.execute(insert(events).from_select([*given, "created_at"], source))
            connection.execute(update(jobs).where(chosen).values(due_at=None))
