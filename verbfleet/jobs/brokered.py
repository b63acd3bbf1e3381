"""Dispatch through Redis."""

import logging
import threading
import time
from contextlib import suppress

from verbfleet.broker.publisher import Publisher
from verbfleet.errors import Unavailable
from verbfleet.jobs.events import JobEvents
from verbfleet.jobs.identity import Identity
from verbfleet.settings import Settings
from verbfleet.store.database.updates import JobUpdates, QueuedJob
from verbfleet.store.store import Store

STARVED_LEASES = 20
"""A job that has been queued for this many leases is sent again even if the queue seems to hold it."""

log = logging.getLogger(__name__)


class BrokerDispatcher:
    def __init__(
        self,
        publisher: Publisher,
        store: Store,
        identity: Identity,
        events: JobEvents,
        settings: Settings,
    ) -> None:
        self._publisher = publisher
        self._store = store
        self._overdue = store.overdue
        self._identity = identity
        self._events = events
        self._grace = settings.grace_seconds
        self._lease = settings.lease_seconds
        self._suspects: dict[str, str | None] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._listener: threading.Thread | None = None
        self._same_fleet = False
        self._paused_until = 0.0
        self._published: list[str] = []
        self._marked_at = 0.0

    def before_accepting(self) -> None:
        if self._same_fleet or self._paused():
            return
        try:
            owner = self._publisher.fleet_id()
        except Unavailable as error:
            self._pause(error)
        else:
            self._identity.require_broker(owner, self._publisher.location)
            self._same_fleet = owner is not None

    def before_reading(self) -> None:
        """The workers sweep, so what is stored is up to date."""

    def while_waiting(self, job_id: str) -> None:
        with self._lock:
            if self._listener is None or not self._listener.is_alive():
                self._listener = threading.Thread(
                    target=self._publisher.listen,
                    args=(self._events.hint, self._closed),
                    name="verbfleet-listener",
                    daemon=True,
                )
                self._listener.start()

    def announce(self, updates: JobUpdates) -> None:
        if not updates or self._paused():
            return
        results: dict[str, str] = {}
        for job in updates.settled:
            if job.ended:
                task_ids = [job.id, *updates.aliases.get(job.id, ())]
                results |= dict.fromkeys(task_ids, job.model_dump_json(by_alias=True))
        settled = [job.id for job in updates.settled]
        try:
            self._publisher.post(back=updates.new, front=updates.resumed, results=results, settled=settled)
        except Unavailable as error:
            self._pause(error)
            return
        if results:
            self._published += (job.id for job in updates.settled if job.ended)
            # Marked in batches, which saves a transaction per job. What goes unmarked is published again.
            if time.monotonic() > self._marked_at + self._grace / 4:
                self.mark_published()

    def redeliver(self) -> None:
        # A broker that restarted empty has lost the fleet's id too.
        owner = self._publisher.claim_fleet_id(self._identity.fleet_id)
        self._identity.require_broker(owner, self._publisher.location)
        suspects, self._suspects = self._suspects, {}
        for queue in self._overdue.queues():
            self.announce(JobUpdates(resumed=self._take_lost(queue, suspects.get(queue))))
        self.announce(self._store.undelivered())

    def mark_published(self) -> None:
        job_ids, self._published = self._published, []
        self._marked_at = time.monotonic()
        with suppress(Unavailable):
            self._store.events.mark_delivered(job_ids)

    def close(self) -> None:
        self._closed.set()
        self._closed, self._listener = threading.Event(), None
        self.mark_published()
        self._publisher.close()

    def _take_lost(self, queue: str, earlier_suspect: str | None) -> list[QueuedJob]:
        messages = self._publisher.length(queue)
        if messages == 0:
            return self._overdue.take_unsent(queue, 0)
        # A job on its way from the queue to a slot looks lost too, but not for two rounds.
        suspect = self._suspects[queue] = self._overdue.oldest_unsent(queue, messages)
        if suspect is not None and suspect == earlier_suspect:
            return self._overdue.take_unsent(queue, messages)
        # Plain callers' messages have no rows yet, so a standing backlog of them can hide a loss.
        if self._publisher.next_is_plain(queue):
            return self._overdue.take_oldest(queue, STARVED_LEASES * self._lease)
        return []

    def _paused(self) -> bool:
        return time.monotonic() < self._paused_until

    def _pause(self, error: Unavailable) -> None:
        """Leave the broker alone for a while, so that many submissions wait for one timeout in all."""
        self._paused_until = time.monotonic() + self._grace
        log.warning("%s (accepted jobs are kept, and go on when it is back)", error.message)
