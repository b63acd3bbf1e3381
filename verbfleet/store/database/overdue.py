"""The sweeper's queries: jobs whose `due_at` has passed."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, select, true, update

from verbfleet.schemas.job import State
from verbfleet.settings import Settings
from verbfleet.store.database.connection import NOW, Database, Row
from verbfleet.store.database.statements import JOB_VERSION, QUEUED_JOB, ROUTE
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.updates import JobVersion, QueuedJob, route_of

BATCH = 2000

_OVERDUE = jobs.c.due_at < NOW
_QUEUED = jobs.c.state == "queued"


class Overdue:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._grace = settings.grace_seconds
        # A process with no broker could not announce a change to a fleet's job.
        self._ours = true() if settings.broker_url else ~jobs.c.brokered

    def expired(self, state: State) -> list[JobVersion]:
        """Running jobs whose lease has run out, or waiting ones whose question has."""
        query = select(*JOB_VERSION).where(jobs.c.state == state, _OVERDUE, self._ours).limit(BATCH)
        return [JobVersion(*row) for row in self._database.run(query)]

    def queues(self) -> list[str]:
        """The routes that have overdue jobs. `queue` means a route in the methods below too."""
        rows = self._database.run(select(jobs.c.queue, jobs.c.needs).where(_QUEUED, _OVERDUE).distinct())
        return [route_of(*row) for row in rows]

    def oldest_unsent(self, queue: str, messages: int) -> str | None:
        query = (
            select(jobs.c.id).where(_unsent(queue, messages), _OVERDUE).order_by(jobs.c.due_at, jobs.c.seq)
        )
        row = self._database.first(query.limit(1))
        return None if row is None else str(row.id)

    def take_unsent(self, queue: str, messages: int) -> list[QueuedJob]:
        return self._take_queued(_QUEUED, _unsent(queue, messages))

    def take_oldest(self, queue: str, overdue_seconds: float) -> list[QueuedJob]:
        return self._take_queued(_QUEUED, ROUTE.in_([queue]), jobs.c.due_at < NOW - overdue_seconds, limit=1)

    def take_orphans(self) -> list[QueuedJob]:
        """Queued jobs that a process with no broker accepted and has not started."""
        return self._take_queued(_QUEUED, ~jobs.c.brokered)

    def wake(self) -> list[QueuedJob]:
        """Queue the waiting jobs whose `wake_at` has come."""
        due = (
            select(jobs.c.seq).where(jobs.c.wake_at <= NOW, self._ours).order_by(jobs.c.wake_at).limit(BATCH)
        )
        change = update(jobs).where(jobs.c.seq.in_(due.with_for_update(skip_locked=True)))
        change = change.values(state="queued", question=None, wake_at=None, due_at=NOW + self._grace)
        return [QueuedJob(*row) for row in self._database.run(change.returning(*QUEUED_JOB))]

    def _take_queued(self, *conditions: Any, limit: int = BATCH) -> list[QueuedJob]:
        rows = self._take(select(jobs.c.seq).where(*conditions).limit(limit), [jobs.c.seq, *QUEUED_JOB])
        return [QueuedJob(*row[1:]) for row in sorted(rows, key=lambda row: row.seq)]

    def _take(self, candidates: Select[Any], columns: Sequence[Any]) -> Sequence[Row]:
        """Postpone `due_at` of the overdue candidates and return them, so that other sweepers skip them."""
        chosen = candidates.where(_OVERDUE).order_by(jobs.c.due_at).with_for_update(skip_locked=True)
        change = update(jobs).where(jobs.c.seq.in_(chosen)).values(due_at=NOW + self._grace)
        return self._database.run(change.returning(*columns))


def _unsent(queue: str, messages: int) -> ColumnElement[bool]:
    """The jobs that a queue of so many messages cannot be holding.

    A queue is served in order, so its messages are those of the jobs that were sent last. Resending only
    the rest never makes it longer than the number of queued jobs.
    """
    queued = select(jobs.c.seq).where(_QUEUED, ROUTE.in_([queue]))
    return jobs.c.seq.in_(queued.order_by(jobs.c.due_at.desc(), jobs.c.seq.desc()).offset(messages))
