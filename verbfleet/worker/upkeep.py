"""A worker's round: show a sign of life, then sweep."""

from verbfleet.broker.publisher import Publisher
from verbfleet.jobs.fleet import Fleet
from verbfleet.jobs.sweeper import rescue
from verbfleet.store.database.updates import JobUpdates, QueuedJob
from verbfleet.store.database.workers import WorkerInfo

STARVED_LEASES = 20
"""A job that has been queued for this long is sent again even if the queue seems to hold it."""


class Upkeep:
    def __init__(self, fleet: Fleet, publisher: Publisher, worker: WorkerInfo) -> None:
        self._fleet = fleet
        self._store = fleet.store
        self._publisher = publisher
        self._worker = worker
        self._lease = fleet.settings.lease_seconds
        self._announce = fleet.dispatcher.announce
        self._suspects: dict[str, str | None] = {}

    def round(self) -> None:
        # After an outage every lease looks expired, so their holders get one lease's time to renew.
        if self._store.workers.beat(self._worker, self._lease) >= self._lease:
            self._announce(rescue(self._store))
        # A broker that restarted empty has lost the fleet's id too.
        identity = self._fleet.identity
        identity.require_broker(self._publisher.claim_fleet_id(identity.fleet_id), self._publisher.location)
        self._resend()
        self._announce(self._store.overdue.take_unpublished())

    def _resend(self) -> None:
        suspects, self._suspects = self._suspects, {}
        for queue in self._store.overdue.queues():
            self._announce(JobUpdates(resumed=self._take_lost(queue, suspects.get(queue))))

    def _take_lost(self, queue: str, earlier_suspect: str | None) -> list[QueuedJob]:
        overdue, messages = self._store.overdue, self._publisher.length(queue)
        if messages == 0:
            return overdue.take_unsent(queue, 0)
        # A job on its way from the queue to a slot looks lost too, but not for two rounds.
        suspect = self._suspects[queue] = overdue.oldest_unsent(queue, messages)
        if suspect is not None and suspect == earlier_suspect:
            return overdue.take_unsent(queue, messages)
        # Plain callers' messages have no rows yet, so a standing backlog of them can hide a loss.
        if self._publisher.next_is_plain(queue):
            return overdue.take_oldest(queue, STARVED_LEASES * self._lease)
        return []
