"""Writes to a workflow's journal. Each takes effect only while its attempt still holds the job."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from sqlalchemy import Connection, Double, bindparam, case, insert, literal, select, update

from verbfleet.store.database import statements as sql
from verbfleet.store.database.connection import NOW, Database
from verbfleet.store.database.nouns import Nouns
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.tables.journal import journal
from verbfleet.store.database.updates import JobVersion
from verbfleet.store.database.workers import this_release
from verbfleet.store.database.workflows.entries import StoredEntry

_STORED = [field.name for field in fields(StoredEntry)]
_CHANGING = ("kind", "state", "tries", "wake_at", "value", "error", "actor")


class Journal:
    def __init__(self, database: Database, nouns: Nouns) -> None:
        self._database = database
        self._nouns = nouns
        given: dict[str, Any] = {name: bindparam(name, type_=journal.c[name].type) for name in _STORED}
        given |= {
            "job_id": jobs.c.id,
            "scope": jobs.c.scope,
            "started_at": NOW - bindparam("seconds", type_=Double),
            "finished_at": case((given["state"] != "waiting", NOW)),
        }
        # The lock on the job's row makes a change of its state wait for this write, or this write miss.
        source = select(*given.values()).where(*sql.FENCE).with_for_update(read=True)
        upsert = database.insert(journal).from_select(list(given), source)
        changes = {name: upsert.excluded[name] for name in _CHANGING}
        # An answer's time is when it was given, not when it was checked.
        changes["finished_at"] = case(
            (journal.c.state == "answered", journal.c.finished_at), else_=upsert.excluded.finished_at
        )
        self._write = upsert.on_conflict_do_update(
            index_elements=["job_id", "position"], set_=changes
        ).returning(journal.c.position)

    def load(self, job_id: str) -> list[StoredEntry]:
        query = select(*(journal.c[name] for name in _STORED)).where(journal.c.job_id == job_id)
        return [StoredEntry(*row) for row in self._database.run(query.order_by(journal.c.position))]

    def get(self, job_id: str, position: int) -> StoredEntry | None:
        query = select(*(journal.c[name] for name in _STORED))
        row = self._database.first(query.where(journal.c.job_id == job_id, journal.c.position == position))
        return None if row is None else StoredEntry(*row)

    def clock(self) -> float:
        """The database's time, which timers go by."""
        return float(self._database.run(select(NOW))[0][0])

    def write(
        self,
        version: JobVersion,
        entry: StoredEntry,
        seconds: float,
        nouns: Mapping[str, bytes],
        job_columns: Mapping[str, Any],
    ) -> bool:
        """Commit an entry that took `seconds`, with its nouns. False if the job has moved on."""
        if not (nouns or job_columns):
            return bool(self._database.run(self._write, _values(version, entry, seconds)))
        with self._database.transaction() as connection:
            if job_columns:
                connection.execute(sql.FENCED, {**_fence(version), **job_columns})
            if written := self.write_within(connection, version, entry, seconds):
                self._nouns.put_within(connection, version.scope, nouns)
        return written

    def write_within(
        self, connection: Connection, version: JobVersion, entry: StoredEntry, seconds: float = 0
    ) -> bool:
        return connection.execute(self._write, _values(version, entry, seconds)).first() is not None

    def inherit(self, version: JobVersion, retry_of: str) -> str:
        """Give a retry the journal of the job that it repeats. Returns the first id in its line of retries.

        The last entry is left out if it is a failed step or an unanswered question, so that it is tried
        again. Earlier failures stay: the workflow has caught them and acted on them.
        """
        with self._database.transaction() as connection:
            columns = (
                jobs.c.id,
                jobs.c.retry_of,
                jobs.c.first_id,
                jobs.c.journaled,
                jobs.c.memory,
                jobs.c.state,
            )
            earlier = connection.execute(select(*columns).where(jobs.c.id == retry_of)).first()
            while earlier and earlier.retry_of and not earlier.journaled:
                earlier = connection.execute(select(*columns).where(jobs.c.id == earlier.retry_of)).first()
            first_id: str = (earlier.first_id or earlier.id) if earlier else retry_of
            marked = {"first_id": first_id, "journaled": True, "release": this_release()}
            change = sql.FENCED.where(jobs.c.journaled.is_(None)).returning(jobs.c.id)
            # A job that release 0.1.0 began has no whole journal, so its retry starts afresh.
            if (
                connection.execute(change, _fence(version) | marked).first()
                and earlier
                and not earlier.memory
            ):
                self._copy(connection, earlier.id, version.job_id, was_done=earlier.state == "done")
        return first_id

    def _copy(self, connection: Connection, source_id: str, job_id: str, *, was_done: bool) -> None:
        theirs = journal.c.job_id == source_id
        last = connection.execute(
            select(journal).where(theirs).order_by(journal.c.position.desc()).limit(1)
        ).first()
        if last is None:
            return
        unfinished = last.state in ("waiting", "failed", "expired")
        unfinished |= was_done and last.kind == "map"  # Such as a batch, retried for its failed cases.
        dropped = unfinished and last.kind in ("step", "ask")
        columns = [literal(job_id) if column is journal.c.job_id else column for column in journal.c]
        kept = select(*columns).where(theirs, journal.c.position <= last.position - dropped)
        connection.execute(insert(journal).from_select(list(journal.c), kept))
        if unfinished and not dropped:
            reopen = update(journal).where(journal.c.job_id == job_id, journal.c.position == last.position)
            connection.execute(reopen.values(state="waiting", finished_at=None, error=None))


def _fence(version: JobVersion) -> dict[str, Any]:
    return {"job_id": version.job_id, "was": version.state, "fence": version.attempt}


def _values(version: JobVersion, entry: StoredEntry, seconds: float) -> dict[str, Any]:
    return {**vars(entry), **_fence(version), "seconds": seconds}
