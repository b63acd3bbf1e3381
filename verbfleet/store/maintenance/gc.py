"""Removes old jobs, then the nouns and blobs that nothing kept refers to. Safe while the fleet runs.

`roots.py` says which columns keep what they name. What is named after the search has begun is safe because
whoever names it also marks it as used, and each deletion is conditional on that mark.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import delete, func, select

from verbfleet.store.blobs.folder import STAGING
from verbfleet.store.blobs.store import Blobs
from verbfleet.store.database.connection import NOW, Database
from verbfleet.store.database.jobs import IS_OPEN
from verbfleet.store.database.nouns import FRESH_SECONDS
from verbfleet.store.database.scan import BATCH
from verbfleet.store.database.schema import require_known
from verbfleet.store.database.tables.events import events
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.tables.nouns import nouns
from verbfleet.store.database.tables.webhooks import deliveries
from verbfleet.store.maintenance.lock import maintenance_lock
from verbfleet.store.maintenance.roots import pins_in, pins_of, root_tables, rows

STAGED_SECONDS = 3600
"""A half-written file that has not grown for this long belongs to a process that died."""

_RUNNING_SINCE = select(func.min(jobs.c.started_at)).where(jobs.c.state == "running").scalar_subquery()

Name = tuple[str, str]
"""A scope and a pin."""
ForgetResults = Callable[[list[str]], None]
"""Deletes Celery's results of these task ids."""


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


def remove_old(
    database: Database, blobs: Blobs, older_than: float, grace: float, forget: ForgetResults = lambda _: None
) -> Removed:
    """Remove jobs that ended over `older_than` seconds ago, and what is then unused for as long.

    Nouns and blobs used in the last `grace` seconds stay even so: their job may be about to be sent.
    """
    now, running_since = database.run(select(NOW, _RUNNING_SINCE))[0]
    # A running job's row does not name what the job has written so far.
    age = max(older_than, grace, now - (running_since or now))
    with maintenance_lock(database, "gc"):
        require_known(database.revision(), f"the database {database}")
        collector = Collector(database, blobs, now - age - FRESH_SECONDS, time.time() - age)
        collector.removed.jobs = _remove_jobs(database, now - older_than, forget)
        collector.consider_all_old()
        return collector.run()


def _remove_jobs(database: Database, cutoff: float, forget: ForgetResults) -> int:
    """A job goes together with everything below it, or not at all."""
    # A retry's journal names the children of the job that it repeats.
    named = {row[0] for row in database.run(select(jobs.c.retry_of).where(jobs.c.retry_of.is_not(None)))}
    for owed in (events, deliveries):
        named |= {row[0] for row in database.run(select(owed.c.job_id).where(owed.c.due_at.is_not(None)))}
    # An open job may look up the job behind a product that it was given.
    in_use = {pin for row in rows(database, jobs, IS_OPEN) for pin in pins_of(jobs, row)}
    # Until a job's result is published, `due_at` is set.
    over = (jobs.c.finished_at < cutoff) & jobs.c.due_at.is_(None)
    columns = (jobs.c.id, jobs.c.parent_id, jobs.c.result_pin, jobs.c.aliases, over.label("over"), jobs.c.seq)
    count, after = 0, -1
    while True:
        query = select(*columns).where(over, jobs.c.parent_id.is_(None), jobs.c.seq > after)
        level = database.run(query.order_by(jobs.c.seq).limit(BATCH))
        if not level:
            return count
        after = level[-1].seq
        head_of: dict[str, str] = {}
        task_ids: dict[str, list[str]] = {}
        kept = set()
        while level:
            for job in level:
                head_of[job.id] = head_of.get(job.parent_id, job.id)
                task_ids[job.id] = [job.id, *job.aliases.split()]
                if not job.over or job.id in named or job.result_pin in in_use:
                    kept.add(head_of[job.id])
            below = (
                select(*columns).where(jobs.c.parent_id.in_(ids)) for ids in _batches([j.id for j in level])
            )
            level = [job for query in below for job in database.run(query)]
        going = [job_id for job_id, head in head_of.items() if head not in kept]
        forget([task_id for job_id in going for task_id in task_ids[job_id]])
        with database.transaction() as connection:
            for ids in _batches(going):
                count += connection.execute(delete(jobs).where(jobs.c.id.in_(ids))).rowcount


class Collector:
    """Starts from candidates for removal, and keeps what a row or a kept noun refers to."""

    def __init__(self, database: Database, blobs: Blobs, noun_cutoff: float, blob_cutoff: float) -> None:
        self.removed = Removed()
        self._database = database
        self._blobs = blobs
        self._noun_cutoff = noun_cutoff
        self._old = nouns.c.used_at < noun_cutoff
        self._blob_cutoff = blob_cutoff
        self.unused_blobs: dict[Name, int] = {}
        self.unused_nouns: dict[Name, set[str]] = {}
        """With the pins that each refers to."""

    def consider_all_old(self) -> None:
        old_blobs = (blob for blob in self._blobs.list() if blob.modified < self._blob_cutoff)
        self.unused_blobs = {(blob.scope, blob.pin): blob.stored_bytes for blob in old_blobs}
        old_nouns = rows(self._database, nouns, self._old)
        self.unused_nouns = {(noun.scope, noun.pin): pins_in([noun.body]) for noun in old_nouns}

    def run(self, only_scope: str | None = None, ignoring: Container[str] = ()) -> Removed:
        """The rows of the jobs in `ignoring` keep nothing."""
        scopes = {scope for scope, _ in (*self.unused_blobs, *self.unused_nouns)}
        for table in root_tables():
            where = [table.c.scope == only_scope] if only_scope and "scope" in table.c else []
            for row in rows(self._database, table, *where):
                if row._mapping.get("id" if table is jobs else "job_id") in ignoring:
                    continue
                for scope in [row.scope] if "scope" in table.c else scopes:
                    self._keep(scope, pins_of(table, row))
        which = nouns.c.scope == only_scope if only_scope else ~self._old
        for noun in rows(self._database, nouns, which):
            if noun.used_at >= self._noun_cutoff or (noun.scope, noun.pin) not in self.unused_nouns:
                self._keep(noun.scope, pins_in([noun.body]))
        self._remove_nouns()
        for (scope, pin), size in self.unused_blobs.items():
            if self._blobs.delete_unused(scope, pin, self._blob_cutoff):
                self.removed.blobs += 1
                self.removed.blob_bytes += size
        return self.removed

    def _keep(self, scope: str, pins: set[str]) -> None:
        pending = list(pins)
        while pending:
            name = (scope, pending.pop())
            self.unused_blobs.pop(name, None)
            pending += self.unused_nouns.pop(name, ())

    def _remove_nouns(self) -> None:
        """From the top down, so that a noun which comes into use meanwhile still has all that it names."""
        while self.unused_nouns:
            below = {(scope, pin) for (scope, _), pins in self.unused_nouns.items() for pin in pins}
            top = defaultdict(list)
            for scope, pin in self.unused_nouns.keys() - below:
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
            del self.unused_nouns[scope, pin]
        self._keep(scope, set(pins) - gone)


def _batches(items: Sequence[str]) -> Iterator[Sequence[str]]:
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))
