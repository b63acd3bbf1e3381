"""Makes up for whatever a dead process, or a broker that lost its data, left undone.

Every worker sweeps, with no leader: each change is conditional, so doing it twice does no harm.
"""

import logging

from verbfleet.jobs.logs import fields
from verbfleet.schemas.job import JobError
from verbfleet.settings import Settings
from verbfleet.store.database.updates import JobUpdates
from verbfleet.store.store import Store

log = logging.getLogger(__name__)

_UNANSWERED = JobError(
    code="question_expired",
    message="nobody answered the question in time (VERBFLEET_QUESTION_TTL_SECONDS); retry asks it again",
)


def sweep_seconds(settings: Settings) -> float:
    return settings.lease_seconds / 5


def rescue(store: Store) -> JobUpdates:
    """Requeue the jobs whose holder has gone silent, and give up on questions that nobody answers."""
    updates = JobUpdates()
    for hold in store.overdue.holds("running"):
        if change := store.transitions.crash(hold, "the process that ran it died or stopped responding"):
            log.warning(
                "took back a job whose lease had expired",
                extra=fields(job_id=hold.job_id, crashes=hold.crashes + 1),
            )
            updates.extend(change)
    for hold in store.overdue.holds("waiting"):
        updates.extend(store.transitions.fail(hold, _UNANSWERED))
    return updates
