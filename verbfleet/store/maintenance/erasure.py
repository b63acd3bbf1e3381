"""Deletes a job, or a whole scope, from the database and the blob store."""

import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Table, delete, func, select, text, tuple_, update

from verbfleet.store.blobs.store import Blobs
from verbfleet.store.database.connection import NOW, Database
from verbfleet.store.database.nouns import Nouns
from verbfleet.store.database.scan import BATCH
from verbfleet.store.database.tables import all_tables
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.tables.nouns import nouns
from verbfleet.store.maintenance.gc import Collector, Removed
from verbfleet.store.maintenance.roots import pins_in, pins_of, root_tables, rows

CLOCK_SLACK_SECONDS = 2
"""S3 rounds its times to seconds, and has a clock of its own."""
KEPT_TABLES = ("tokens",)
"""Tokens hold no data, and a fleet whose last token was deleted would serve its API without any."""


def family_of(job_id: str) -> Any:
    """The ids of a job and of all jobs below it, as a subquery."""
    below = select(jobs.c.id).where(jobs.c.id == job_id).cte("family", recursive=True, nesting=True)
    below = below.union_all(select(jobs.c.id).join(below, jobs.c.parent_id == below.c.id))
    return select(below.c.id)


def erase_family(database: Database, blobs: Blobs, scope: str, job_id: str) -> Removed:
    """With the jobs go the nouns and blobs that they name, unless something else in the scope does too."""
    ended_at = database.run(select(func.max(jobs.c.finished_at)).where(jobs.c.id.in_(family_of(job_id))))[0][
        0
    ]
    running = select(func.min(jobs.c.started_at)).where(jobs.c.state == "running", jobs.c.scope == scope)
    # A running job's row does not yet name the blobs that it has stored or reused since it started.
    cutoff = max(database.run(running)[0][0] or time.time() + CLOCK_SLACK_SECONDS, ended_at or 0)
    collector = Collector(database, blobs, noun_cutoff=1, blob_cutoff=cutoff)

    pins = set()
    for table in root_tables():
        if (owner := table.c.id if table is jobs else table.c.get("job_id")) is not None:
            pins |= {
                pin
                for row in rows(database, table, owner.in_(family_of(job_id)))
                for pin in pins_of(table, row)
            }
    stored, pending = Nouns(database), list(pins)
    while pending:
        pin = pending.pop()
        if (body := stored.get(scope, pin)) is None:
            collector.unused_blobs[scope, pin] = 0
            blobs.delete_damaged(scope, pin)
            continue
        # Whoever uses the noun from now on marks it as used again, which keeps the collector from it.
        database.run(update(nouns).filter_by(scope=scope, pin=pin).values(used_at=0))
        named = collector.unused_nouns[scope, pin] = pins_in([body])
        pending += named - pins
        pins |= named

    # The jobs go last, so that an erasure that was cut short can be repeated.
    removed = collector.run(scope, ignoring={row.id for row in database.run(family_of(job_id))})
    removed.jobs = len(
        database.run(delete(jobs).where(jobs.c.id.in_(family_of(job_id))).returning(jobs.c.id))
    )
    _drop_old_pages(database, "PRAGMA wal_checkpoint(TRUNCATE)")
    return removed


def erase_scope(database: Database, blobs: Blobs, scope: str) -> Removed:
    blob_count = blobs.delete_scope(scope)
    tables = [t for t in reversed(all_tables().sorted_tables) if "scope" in t.c and t.name not in KEPT_TABLES]
    counts = {table.name: _delete_all(database, table, table.c.scope == scope) for table in tables}
    _drop_old_pages(database, "VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)")
    return Removed(jobs=counts["jobs"], nouns=counts["nouns"], blobs=blob_count)


def any_still_stopping(database: Database, which: ColumnElement[bool], lease_seconds: float) -> bool:
    """Whether one of these jobs was cancelled while it ran, and its worker may still be writing."""
    query = select(jobs.c.id).where(which, jobs.c.stopping, jobs.c.finished_at > NOW - lease_seconds)
    return database.first(query.limit(1)) is not None


def _delete_all(database: Database, table: Table, which: ColumnElement[bool]) -> int:
    key: Sequence[Any] = list(table.primary_key)
    some = delete(table).where(tuple_(*key).in_(select(*key).where(which).limit(BATCH).correlate(None)))
    count = 0
    while deleted := database.run(some.returning(key[0])):
        count += len(deleted)
    return count


def _drop_old_pages(database: Database, *statements: str) -> None:
    """SQLite's file is itself what people copy, so it must not keep deleted rows."""
    for statement in statements if database.is_sqlite else ():
        database.run(text(statement))
