"""The sweeper's queries: jobs whose `due_at` has passed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Select, func, select, true, update

from verbfleet.schemas.job import State
from verbfleet.settings import Settings
from verbfleet.store.database.connection import NOW, Database, Row
from verbfleet.store.database.statements import JOB_VERSION, QUEUED_JOB, ROUTE
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.updates import JobVersion, QueuedJob, route_of

BATCH = 2000

_OVERDUE = jobs.c.due_at < NOW
_QUEUED = jobs.c.state == "queued"


class Backlog(NamedTuple):
    queue: str
    needs: str | None
    scope: str

    @property
    def route(self) -> str:
        return route_of(self.queue, self.needs)


class Overdue:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._grace = settings.grace_seconds
        self._max_running = settings.max_running_jobs
        # A process with no broker could not announce a change to a fleet's job.
        self._ours = true() if settings.broker_url else ~jobs.c.brokered

    def expired(self, state: State) -> list[JobVersion]:
        """Running jobs whose lease has run out, or waiting ones whose question has."""
        query = select(*JOB_VERSION).where(jobs.c.state == state, _OVERDUE, self._ours).limit(BATCH)
        return [JobVersion(*row) for row in self._database.run(query)]

    def unstarted(self) -> list[str]:
        """The jobs whose time to start has run out."""
        query = select(jobs.c.id).where(jobs.c.expires_at <= NOW, self._ours).limit(BATCH)
        return [row.id for row in self._database.run(query)]

    def backlogs(self) -> list[Backlog]:
        """Each scope's part of each route that has overdue jobs."""
        query = select(jobs.c.queue, jobs.c.needs, jobs.c.scope).where(_QUEUED, _OVERDUE).distinct()
        return [Backlog(*row) for row in self._database.run(query)]

    def take_startable(self, backlog: Backlog) -> list[QueuedJob]:
        """As many as the scope's limit on running jobs has room for."""
        room = BATCH
        if self._max_running is not None:
            running = select(func.count()).where(jobs.c.state == "running", jobs.c.scope == backlog.scope)
            room = max(0, self._max_running - self._database.run(running)[0][0])
        return self._take_queued(_QUEUED, backlog.route == ROUTE, jobs.c.scope == backlog.scope, limit=room)

    def oldest_queued(self, scope: str) -> list[QueuedJob]:
        query = select(*QUEUED_JOB).where(_QUEUED, jobs.c.scope == scope).order_by(jobs.c.seq).limit(1)
        return [QueuedJob(*row) for row in self._database.run(query)]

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
