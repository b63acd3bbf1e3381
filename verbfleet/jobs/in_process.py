"""Dispatch with no broker: this process runs the jobs, one at a time, on a thread of its own."""

import atexit
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from verbfleet.errors import Misconfigured, Unavailable, VerbfleetError
from verbfleet.jobs.events import JobEvents
from verbfleet.jobs.identity import Identity
from verbfleet.jobs.sweeper import rescue, sweep, sweep_seconds
from verbfleet.settings import Settings
from verbfleet.store.database.updates import JobUpdates
from verbfleet.store.store import Store

if TYPE_CHECKING:
    from verbfleet.jobs.runner import Runner

log = logging.getLogger(__name__)


class InProcessDispatcher:
    def __init__(
        self,
        make_runner: Callable[[], "Runner"],
        store: Store,
        identity: Identity,
        events: JobEvents,
        settings: Settings,
    ) -> None:
        self._make_runner = make_runner
        self._store = store
        self._identity = identity
        self._events = events
        self._settings = settings
        self._sweep_seconds = sweep_seconds(settings)
        self._changed = threading.Condition()
        self._queue: dict[str, None] = {}
        """Job ids in order, each once."""
        self._errors: dict[str, VerbfleetError] = {}
        self._runner: Runner | None = None
        self._thread: threading.Thread | None = None
        self._stopped = threading.Event()
        self._closing = False
        self._next_sweep = 0.0
        self._next_rescue = 0.0

    def before_accepting(self) -> None:
        self._identity.require_blobs()

    def before_reading(self) -> None:
        """A process that only reads runs nothing, but must not report a dead process's job as running."""
        if self._thread is None and time.monotonic() > self._next_rescue:
            self._next_rescue = time.monotonic() + self._sweep_seconds
            with suppress(Unavailable):
                rescue(self._store)

    def while_waiting(self, job_id: str) -> None:
        if error := self._errors.pop(job_id, None):
            raise error
        with self._changed:
            self._start()

    def is_served(self, queue: str) -> bool:
        return True

    def forget(self, task_ids: list[str]) -> None:
        """There is no broker."""

    def announce(self, updates: JobUpdates) -> None:
        for job in updates.settled:
            if job.state == "cancelled" and self._runner is not None:
                self._runner.interrupt(job.id)
            self._events.notify(job.id, job)
        if queued_jobs := updates.resumed + updates.new:
            with self._changed:
                self._queue |= dict.fromkeys(queued.job_id for queued in queued_jobs)
                self._start()
                self._changed.notify()

    def redeliver(self) -> None:
        self.announce(JobUpdates(resumed=self._store.overdue.take_orphans()))

    def close(self) -> None:
        """Finish what is queued. On Ctrl-C, leave it in the database for the next process."""
        with self._changed:
            if self._runner is None or self._thread is None or not self._thread.is_alive():
                return
            runner, self._closing = self._runner, True
            self._changed.notify()
        # Not `join`: once interrupted, Python 3.11 takes the thread for finished.
        try:
            self._stopped.wait()
        finally:
            runner.stop.request(0)
            self._stopped.wait(self._sweep_seconds)
            self._thread, self._runner, self._closing = None, None, False
            atexit.unregister(self.close)

    def _start(self) -> None:
        if self._thread is None or not self._thread.is_alive():
            self._runner, self._stopped = self._make_runner(), threading.Event()
            self._thread = threading.Thread(
                target=self._work, args=(self._runner, self._stopped), name="verbfleet-jobs", daemon=True
            )
            self._thread.start()
            atexit.register(self.close)

    def _work(self, runner: "Runner", stopped: threading.Event) -> None:
        try:
            self._serve(runner)
        finally:
            runner.close()
            stopped.set()

    def _serve(self, runner: "Runner") -> None:
        while not runner.stop.requested:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._queue or self._closing, self._next_sweep - time.monotonic()
                )
                job_id = next(iter(self._queue), None)
                if job_id is not None:
                    del self._queue[job_id]
                elif self._closing:
                    return
            if job_id is not None:
                self._run(runner, job_id)
            if time.monotonic() >= self._next_sweep:
                self._sweep()

    def _run(self, runner: "Runner", job_id: str) -> None:
        self._errors.pop(job_id, None)
        try:
            if runner.run(job_id) is None:
                self._require_runnable(job_id)
        except VerbfleetError as error:
            # Nothing could be recorded on the job, so this is the only way to tell the caller.
            self._errors[job_id] = error
            self._events.notify(job_id)

    def _require_runnable(self, job_id: str) -> None:
        """With no broker, no worker will come that has what this process lacks."""
        job = self._store.jobs.get(job_id)
        if (
            job
            and job.state == "queued"
            and job.needs
            and self._runner
            and not self._runner.can_meet(job.needs)
        ):
            raise Misconfigured(
                f"job {job.id} needs the pack {job.needs}, which is not installed here. It stays queued: "
                "install that, or cancel the job and retry it with what is installed",
                code="pack_missing",
            )

    def _sweep(self) -> None:
        self._next_sweep = time.monotonic() + self._sweep_seconds
        try:
            sweep(self._store, self, self._settings)
        except Unavailable as error:
            log.warning(error.message)
