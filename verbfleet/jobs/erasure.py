"""Erasing a job or a scope: stop it, then delete it from everywhere that the fleet keeps anything."""

import time
from collections.abc import Callable
from functools import partial

from sqlalchemy import ColumnElement, select

from verbfleet.engine.cache.stores import SpillingCache, open_cache
from verbfleet.errors import Conflict
from verbfleet.jobs.dispatch import Dispatcher
from verbfleet.jobs.identity import Identity
from verbfleet.schemas.job import Erased, Job, JobError
from verbfleet.settings import Settings
from verbfleet.store.blobs.local import ErasedCopies
from verbfleet.store.blobs.store import Blobs
from verbfleet.store.database.jobs import IS_OPEN
from verbfleet.store.database.schema import require_known
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.maintenance import erasure
from verbfleet.store.maintenance.gc import Removed
from verbfleet.store.maintenance.lock import maintenance_lock
from verbfleet.store.store import Store

_ERASED = JobError(code="cancelled", message="erased")


class Eraser:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        blobs: Blobs,
        cache: SpillingCache,
        identity: Identity,
        dispatcher: Dispatcher,
    ) -> None:
        self._settings = settings
        self._store = store
        self._database = store.database
        self._blobs = blobs
        self._cache = cache
        self._identity = identity
        self._dispatcher = dispatcher

    def job(self, job: Job) -> Erased:
        if job.parent_id is not None:
            raise Conflict(
                f"job {job.id} got its data from job {job.parent_id}; erase that, with all its children"
            )
        delete = partial(erasure.erase_family, self._database, self._blobs, job.scope, job.id)
        return self._erase(job.scope, jobs.c.id.in_(erasure.family_of(job.id)), delete)

    def scope(self, scope: str) -> Erased:
        delete = partial(erasure.erase_scope, self._database, self._blobs, scope)
        return self._erase(scope, jobs.c.scope == scope, delete)

    def _erase(self, scope: str, which: ColumnElement[bool], delete: Callable[[], Removed]) -> Erased:
        """The rows go after all that they lead to, so if a server is away the call can simply be repeated."""
        self._identity.require_blobs()
        with maintenance_lock(self._database, "erasure"):
            require_known(self._database.revision(), f"the database {self._database}")
            self._stop(which)
            found = self._database.run(select(jobs.c.id, jobs.c.aliases, jobs.c.brokered).where(which))
            if self._settings.broker_url is None and any(row.brokered for row in found):
                raise Conflict(
                    "Redis holds results of these jobs; set VERBFLEET_BROKER_URL as the workers do"
                )
            task_ids = [task_id for row in found for task_id in (row.id, *row.aliases.split())]
            self._dispatcher.forget(task_ids)
            # A cache key does not tell which jobs' data its entry holds, so all of the scope's go.
            self._cache.erase(scope)
            # The home folder may also have been used with no broker.
            open_cache(self._settings.model_copy(update={"broker_url": None, "cache_url": None})).erase(scope)
            ErasedCopies(self._settings, self._store.metadata).announce(scope)
            removed = delete()
            self._dispatcher.forget(task_ids)  # A sweeper may have published one again meanwhile.
        return Erased(jobs=removed.jobs, nouns=removed.nouns, blobs=removed.blobs)

    def _stop(self, which: ColumnElement[bool]) -> None:
        while open_job := self._database.first(
            select(jobs.c.id).where(which, IS_OPEN).order_by(jobs.c.seq).limit(1)
        ):
            if job := self._store.jobs.get(open_job.id):
                self._dispatcher.announce(self._store.transitions.cancel(job, _ERASED))
        while erasure.any_still_stopping(self._database, which, self._settings.lease_seconds):
            time.sleep(0.1)
