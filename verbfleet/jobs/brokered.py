"""Dispatch through Redis."""

import logging
import threading
import time
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from verbfleet.broker import task_events
from verbfleet.broker.publisher import Publisher
from verbfleet.errors import Unavailable
from verbfleet.jobs.events import JobEvents
from verbfleet.jobs.identity import Identity
from verbfleet.jobs.logs import fields, whereabouts
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Job
from verbfleet.settings import Settings
from verbfleet.store.database.updates import JobUpdates
from verbfleet.store.store import Store

if TYPE_CHECKING:
    from verbfleet.broker.callbacks import CallbackSender

WORKERS_FRESH_SECONDS = 2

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
        self._settings = settings
        self._served: set[str] = set()
        self._served_at = 0.0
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

    def is_served(self, queue: str) -> bool:
        if queue not in self._served or time.monotonic() > self._served_at + WORKERS_FRESH_SECONDS:
            self._served = {name for worker in self._store.workers.alive() for name in worker.queues}
            self._served_at = time.monotonic()
        return queue in self._served

    def forget(self, task_ids: list[str]) -> None:
        self._publisher.forget(task_ids)

    def announce(self, updates: JobUpdates, *, with_events: bool = True) -> None:
        if not updates or self._paused():
            return
        ended = [job for job in updates.settled if job.ended]
        results: dict[str, str] = {}
        events: list[JsonObject] = []
        for job in ended:
            task_ids = [job.id, *updates.aliases.get(job.id, ())]
            results |= dict.fromkeys(task_ids, job.model_dump_json(by_alias=True))
            events += (task_events.ended(task_id, job) for task_id in task_ids if with_events)
        settled = [job.id for job in updates.settled]
        try:
            self._publisher.post(
                queued=updates.resumed + updates.new, results=results, settled=settled, events=events
            )
            for job in ended:
                if job.id in updates.with_callbacks:
                    self.send_owed_callbacks(job)
        except Unavailable as error:
            self._pause(error)
            return
        if ended:
            self._published += (job.id for job in ended)
            # Marked in batches, which saves a transaction per job. What goes unmarked is published again.
            if time.monotonic() > self._marked_at + self._grace / 4:
                self.mark_published()

    def send_events(self, events: list[JsonObject]) -> None:
        """Events are for people to watch, so one that cannot be sent is dropped."""
        if not self._paused():
            try:
                self._publisher.post(events=events)
            except Unavailable as error:
                self._pause(error)

    def send_owed_callbacks(self, job: Job) -> None:
        for task_id, signatures in self._store.callbacks.unsent(job.id).items():
            failure = (
                None
                if job.state == "done"
                else f"job {job.id} is {job.state}: {job.error and job.error.code}"
            )
            self.send_callbacks(task_id, signatures, job.to_json(), failure)
            self._store.callbacks.mark_sent(job.id, task_id)

    def send_callbacks(
        self, task_id: str, signatures: JsonObject, result: JsonObject, failure: str | None = None
    ) -> None:
        try:
            self._callback_sender.send(task_id, signatures, result, failure)
        except Unavailable:
            raise
        except Exception as error:
            log.error(
                "a callback is malformed and was dropped", extra=fields(job_id=task_id, **whereabouts(error))
            )

    def redeliver(self) -> None:
        # A broker that restarted empty has lost the fleet's id too.
        owner = self._publisher.claim_fleet_id(self._identity.fleet_id)
        self._identity.require_broker(owner, self._publisher.location)
        # Any message starts the route's next job, so lost ones matter only once the route has run dry.
        backlogs = self._overdue.backlogs()
        dry = {
            route for route in {each.route for each in backlogs} if not self._publisher.has_messages(route)
        }
        for backlog in backlogs:
            if backlog.route in dry:
                self.announce(JobUpdates(resumed=self._overdue.take_startable(backlog)))
        self.announce(self._store.undelivered(), with_events=False)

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

    @cached_property
    def _callback_sender(self) -> "CallbackSender":
        from verbfleet.broker.callbacks import CallbackSender  # Celery is slow to import.

        return CallbackSender(self._settings, self._settings.broker_url or "")

    def _paused(self) -> bool:
        return time.monotonic() < self._paused_until

    def _pause(self, error: Unavailable) -> None:
        """Leave the broker alone for a while, so that many submissions wait for one timeout in all."""
        self._paused_until = time.monotonic() + self._grace
        log.warning("%s (accepted jobs are kept, and go on when it is back)", error.message)
