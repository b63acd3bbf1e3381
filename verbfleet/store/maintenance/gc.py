"""Removes old jobs, then the nouns and blobs that nothing kept refers to. Safe while the fleet runs.

A reference is a SHA-256 anywhere in a row of any table, or in a noun that is itself referred to. What is
named after the search has begun is safe because whoever names it also marks it as used, and each deletion
is conditional on that mark.
"""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from sqlalchemy import Table, column, delete, func, inspect, select, table

from verbfleet.store.blobs.folder import STAGING
from verbfleet.store.blobs.store import Blobs
from verbfleet.store.database.connection import NOW, Database, Row
from verbfleet.store.database.jobs import IS_OPEN
from verbfleet.store.database.nouns import FRESH_SECONDS
from verbfleet.store.database.scan import BATCH, pages
from verbfleet.store.database.tables.events import events
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.tables.nouns import nouns
from verbfleet.store.database.tables.receipts import receipts

STAGED_SECONDS = 3600
"""A half-written file that has not grown for this long belongs to a process that died."""

_DIGEST = re.compile(r"[0-9a-f]{64}")
_BULKY = (jobs.name, nouns.name, receipts.name)
_RUNNING_SINCE = select(func.min(jobs.c.started_at)).where(jobs.c.state == "running").scalar_subquery()

Name = tuple[str, str]
"""A scope and a pin."""


@dataclass
class Removed:
    jobs: int = 0
    nouns: int = 0
    blobs: int = 0
    blob_bytes: int = 0


def remove_staged_files(blobs: Blobs) -> list[int]:
    """Delete what killed writers left, and return the sizes."""
    stale = [file for file in blobs.backend.list(STAGING) if file.modified < time.time() - STAGED_SECONDS]
    for file in stale:
        blobs.backend.delete(file.path)
    return [file.size for file in stale]


def remove_old(database: Database, blobs: Blobs, older_than: float, grace: float) -> Removed:
    """Remove jobs that ended over `older_than` seconds ago, and what is then unused for as long.

    Nouns and blobs used in the last `grace` seconds stay even so: their job may be about to be sent.
    """
    now, running_since = database.run(select(NOW, _RUNNING_SINCE))[0]
    # A running job's row does not name what the job has written so far.
    age = max(older_than, grace, now - (running_since or now))
    collector = _Collector(database, blobs, now - age - FRESH_SECONDS, time.time() - age)
    collector.removed.jobs = _remove_jobs(database, now - older_than)
    return collector.run()


def _remove_jobs(database: Database, cutoff: float) -> int:
    """A job goes together with everything below it, or not at all."""
    named = {
        cell for row in _other_rows(database, "events", "journal") for cell in row if isinstance(cell, str)
    }
    # A retry's journal names the children of the job that it repeats.
    named |= {row[0] for row in database.run(select(jobs.c.retry_of).where(jobs.c.retry_of.is_not(None)))}
    named |= {row[0] for row in database.run(select(events.c.job_id).where(events.c.due_at.is_not(None)))}
    # An open job may look up the job behind a product that it was given.
    in_use = {pin for row in _rows(database, jobs, IS_OPEN) for pin in _pins(row)}
    # Until a job's result is published, `due_at` is set.
    over = (jobs.c.finished_at < cutoff) & jobs.c.due_at.is_(None)
    columns = (jobs.c.id, jobs.c.parent_id, jobs.c.result_pin, over.label("over"), jobs.c.seq)
    count, after = 0, -1
    while True:
        query = select(*columns).where(over, jobs.c.parent_id.is_(None), jobs.c.seq > after)
        level = database.run(query.order_by(jobs.c.seq).limit(BATCH))
        if not level:
            return count
        after = level[-1].seq
        head_of: dict[str, str] = {}
        kept = set()
        while level:
            for job in level:
                head_of[job.id] = head_of.get(job.parent_id, job.id)
                if not job.over or job.id in named or job.result_pin in in_use:
                    kept.add(head_of[job.id])
            below = (
                select(*columns).where(jobs.c.parent_id.in_(ids)) for ids in _batches([j.id for j in level])
            )
            level = [job for query in below for job in database.run(query)]
        with database.transaction() as connection:
            for ids in _batches([job_id for job_id, head in head_of.items() if head not in kept]):
                count += connection.execute(delete(jobs).where(jobs.c.id.in_(ids))).rowcount


class _Collector:
    """Starts from everything old, and keeps what a row or a kept noun refers to."""

    def __init__(self, database: Database, blobs: Blobs, noun_cutoff: float, blob_cutoff: float) -> None:
        self.removed = Removed()
        self._database = database
        self._blobs = blobs
        self._old = nouns.c.used_at < noun_cutoff
        self._blob_cutoff = blob_cutoff
        self._unused_blobs: dict[Name, int] = {}
        self._unused_nouns: dict[Name, set[str]] = {}
        """With the pins that each refers to."""
        self._scopes: set[str] = set()

    def run(self) -> Removed:
        old_blobs = (blob for blob in self._blobs.list() if blob.modified < self._blob_cutoff)
        self._unused_blobs = {(blob.scope, blob.pin): blob.stored_bytes for blob in old_blobs}
        old_nouns = _rows(self._database, nouns, self._old)
        self._unused_nouns = {(noun.scope, noun.pin): _pins([noun.body]) for noun in old_nouns}
        self._scopes = {scope for scope, _ in (*self._unused_blobs, *self._unused_nouns)}

        self._keep_named_in(_other_rows(self._database))
        self._keep_named_in(_rows(self._database, jobs))
        self._keep_named_in(_rows(self._database, receipts))
        self._keep_named_in(_rows(self._database, nouns, ~self._old))
        self._remove_nouns()
        for (scope, pin), size in self._unused_blobs.items():
            if self._blobs.delete_unused(scope, pin, self._blob_cutoff):
                self.removed.blobs += 1
                self.removed.blob_bytes += size
        return self.removed

    def _keep_named_in(self, rows: Iterable[Row]) -> None:
        for row in rows:
            scope = row._mapping.get("scope")
            for each in self._scopes if scope is None else [scope]:
                self._keep(each, _pins(row))

    def _keep(self, scope: str, pins: set[str]) -> None:
        pending = list(pins)
        while pending:
            name = (scope, pending.pop())
            self._unused_blobs.pop(name, None)
            pending += self._unused_nouns.pop(name, ())

    def _remove_nouns(self) -> None:
        """From the top down, so that a noun which comes into use meanwhile still has all that it names."""
        while self._unused_nouns:
            below = {(scope, pin) for (scope, _), pins in self._unused_nouns.items() for pin in pins}
            top = defaultdict(list)
            for scope, pin in self._unused_nouns.keys() - below:
                top[scope].append(pin)
            if not top:
                return
            for scope, pins in top.items():
                for batch in _batches(pins):
                    self._remove_unless_used(scope, batch)

    def _remove_unless_used(self, scope: str, pins: Sequence[str]) -> None:
        unused = delete(nouns).where(nouns.c.scope == scope, nouns.c.pin.in_(pins), self._old)
        gone = {row.pin for row in self._database.run(unused.returning(nouns.c.pin))}
        self.removed.nouns += len(gone)
        for pin in gone:
            del self._unused_nouns[scope, pin]
        self._keep(scope, set(pins) - gone)


def _other_rows(database: Database, *skipped: str) -> Iterator[Row]:
    """Tables are found in the database and not in the code, so that those of a newer release count too."""
    with database.transaction() as connection:
        schema = inspect(connection)
        names = [name for name in schema.get_table_names() if name not in (*_BULKY, *skipped)]
        tables = [table(name, *(column(c["name"]) for c in schema.get_columns(name))) for name in names]
    for found in tables:
        yield from database.run(select(found))


def _rows(database: Database, source: Table, *where: Any) -> Iterator[Row]:
    return chain.from_iterable(pages(database.run, source, *where))


def _pins(cells: Iterable[Any]) -> set[str]:
    texts = (cell.decode("latin-1") if isinstance(cell, bytes) else str(cell) for cell in cells if cell)
    return {f"sha256:{digest}" for text in texts for digest in _DIGEST.findall(text)}


def _batches(items: Sequence[str]) -> Iterator[Sequence[str]]:
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))
