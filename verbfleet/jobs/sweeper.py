"""Makes up for whatever a dead process, or a broker that lost its data, left undone.

Every worker sweeps, with no leader: each change is conditional, so doing it twice does no harm.
"""

import logging

from verbfleet.jobs.dispatch import Dispatcher
from verbfleet.jobs.logs import fields
from verbfleet.schemas.job import JobError
from verbfleet.settings import Settings
from verbfleet.store.database.updates import JobUpdates
from verbfleet.store.database.workers import WorkerInfo
from verbfleet.store.store import Store

log = logging.getLogger(__name__)

_EXPIRED = JobError(code="expired", message="the task's `expires` passed before the job could start")
_UNANSWERED = JobError(
    code="question_expired",
    message="nobody answered the question in time (VERBFLEET_QUESTION_TTL_SECONDS); retry asks it again",
)


def sweep_seconds(settings: Settings) -> float:
    return settings.lease_seconds / 5


def sweep(store: Store, dispatcher: Dispatcher, settings: Settings, worker: WorkerInfo | None = None) -> None:
    """One round. `worker` is None in a process that has no broker."""
    # After a database outage every lease looks expired, so workers get one lease's time to renew theirs.
    if worker is None or store.workers.heartbeat(worker, settings.lease_seconds) >= settings.lease_seconds:
        dispatcher.announce(rescue(store))
    for job in filter(None, map(store.jobs.get, store.overdue.unstarted())):
        dispatcher.announce(store.transitions.cancel(job, _EXPIRED))
    dispatcher.announce(JobUpdates(resumed=store.overdue.wake()))
    dispatcher.redeliver()


def rescue(store: Store) -> JobUpdates:
    """Requeue the jobs whose lease has expired, and give up on questions that nobody answers."""
    updates = JobUpdates()
    for version in store.overdue.expired("running"):
        if change := store.transitions.crash(version, "the process that ran it died or stopped responding"):
            log.warning(
                "took back a job whose lease had expired",
                extra=fields(job_id=version.job_id, crashes=version.crashes + 1),
            )
            updates.extend(change)
    for version in store.overdue.expired("waiting"):
        updates.extend(store.transitions.fail(version, _UNANSWERED))
    return updates
