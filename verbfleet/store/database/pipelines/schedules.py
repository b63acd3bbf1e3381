"""Schedules and their ticks. Times are whole seconds since 1970."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, delete, exists, func, select, update

from verbfleet.store.database.connection import NOW, Database, Row
from verbfleet.store.database.jobs import OPEN_STATES
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.tables.schedules import schedules, ticks

KEPT_TICKS = 10_000

_PENDING = ticks.c.pending.is_not(None)


class Schedules:
    def __init__(self, database: Database) -> None:
        self._database = database

    def now(self) -> float:
        return float(self._database.run(select(NOW))[0][0])

    def all(self, scope: str) -> Sequence[Row]:
        return self._database.run(select(schedules).filter_by(scope=scope).order_by(schedules.c.name))

    def get(self, scope: str, name: str) -> Row | None:
        return self._database.first(select(schedules).filter_by(scope=scope, name=name))

    def due(self, now: float) -> list[str]:
        """The ids of the schedules, in any scope, whose next tick has come or that have pending ones."""
        has_pending = exists().where(ticks.c.schedule_id == schedules.c.id, _PENDING)
        query = select(schedules.c.id).where((schedules.c.next_tick <= int(now)) | has_pending)
        return [row.id for row in self._database.run(query)]

    def ticks(self, schedule_id: str, limit: int, between: tuple[int, int] | None = None) -> Sequence[Row]:
        """Newest first."""
        query = select(ticks).filter_by(schedule_id=schedule_id).order_by(ticks.c.time.desc())
        return self._database.run(
            (query.where(ticks.c.time.between(*between)) if between else query).limit(limit)
        )

    def count_pending(self, schedule_id: str) -> int:
        query = select(func.count()).where(ticks.c.schedule_id == schedule_id, _PENDING)
        return int(self._database.run(query)[0][0])

    @contextmanager
    def locked(self, schedule_id: str, *, wait: bool = True) -> Iterator["LockedSchedule | None"]:
        """None if it has been removed or, without `wait`, if somebody else has the lock."""
        query = select(schedules).filter_by(id=schedule_id).with_for_update(skip_locked=not wait)
        with self._database.transaction() as connection:
            row = connection.execute(query).first()
            yield LockedSchedule(self._database, connection, row) if row else None

    def add(self, connection: Connection, scope: str, name: str, **columns: Any) -> "LockedSchedule | None":
        """None if it was added; else the schedule that has this name already."""
        row = {"id": uuid.uuid4().hex, "scope": scope, "name": name, "changed_at": NOW, **columns}
        # The update changes nothing. It locks the row that is in the way, and returns it.
        insert = self._database.insert(schedules).values(row)
        upsert = insert.on_conflict_do_update(index_elements=["scope", "name"], set_={"name": name})
        found = connection.execute(upsert.returning(schedules)).one()
        return None if found.id == row["id"] else LockedSchedule(self._database, connection, found)

    def remove(self, connection: Connection, scope: str, name: str) -> None:
        connection.execute(delete(schedules).filter_by(scope=scope, name=name))


class LockedSchedule:
    """A schedule inside the transaction that holds its lock."""

    def __init__(self, database: Database, connection: Connection, row: Row) -> None:
        self.row = row
        self.connection = connection
        self._database = database
        self._own = ticks.c.schedule_id == row.id

    def set(self, **columns: Any) -> None:
        change = update(schedules).filter_by(id=self.row.id).values(columns)
        self.row = self.connection.execute(change.returning(schedules)).one()

    def pause(self) -> None:
        self.set(next_tick=None)
        self.connection.execute(
            update(ticks).where(self._own, _PENDING, ticks.c.job_id.is_(None)).values(skipped="paused")
        )
        self.connection.execute(update(ticks).where(self._own, _PENDING).values(pending=None))

    def open_tick(self) -> Row | None:
        """The tick that was started last, if its job has not ended."""
        state = self.connection.scalar(select(jobs.c.state).where(jobs.c.id == (self.row.last_job_id or "")))
        if state not in OPEN_STATES:
            return None
        query = select(ticks).where(self._own, ticks.c.job_id == self.row.last_job_id)
        return self.connection.execute(query.order_by(ticks.c.time.desc()).limit(1)).first()

    def pending(self, limit: int) -> Sequence[Row]:
        """Oldest first."""
        query = select(ticks).where(self._own, _PENDING).order_by(ticks.c.time)
        return self.connection.execute(query.limit(limit)).all()

    def add_ticks(self, times: Iterable[int], skipped: str | None = None) -> None:
        """They are pending unless `skipped`. One that a backfill has added already stays as it is."""
        common = {"schedule_id": self.row.id, "pending": None if skipped else True, "skipped": skipped}
        if rows := [common | {"time": time} for time in times]:
            self.connection.execute(self._database.insert(ticks).on_conflict_do_nothing(), rows)

    def backfill(self, time: int, job_id: str | None) -> bool:
        """Make a tick pending, unless it is so already or has got another job than the caller saw."""
        values = {"pending": True, "backfill": True, "skipped": None}
        insert = self._database.insert(ticks).values(schedule_id=self.row.id, time=time, **values)
        unchanged = ticks.c.pending.is_(None) & ticks.c.job_id.is_not_distinct_from(job_id)
        upsert = insert.on_conflict_do_update(
            index_elements=["schedule_id", "time"], set_=values, where=unchanged
        )
        return self.connection.execute(upsert.returning(ticks.c.time)).first() is not None

    def mark_started(self, time: int, job_id: str) -> None:
        change = update(ticks).where(self._own, ticks.c.time == time)
        self.connection.execute(change.values(pending=None, job_id=job_id))
        self.set(last_job_id=job_id)

    def forget_old_ticks(self) -> None:
        newest = select(ticks.c.time).where(self._own).order_by(ticks.c.time.desc())
        if (cutoff := self.connection.scalar(newest.offset(KEPT_TICKS).limit(1))) is not None:
            not_last = ticks.c.job_id.is_distinct_from(self.row.last_job_id or "")
            self.connection.execute(
                delete(ticks).where(self._own, ticks.c.time <= cutoff, ~_PENDING, not_last)
            )
