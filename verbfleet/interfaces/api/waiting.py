"""Waiting for jobs on the event loop, so that a waiter holds no thread."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from anyio import CapacityLimiter, move_on_after, to_thread

from verbfleet.jobs.fleet import Fleet
from verbfleet.jobs.service import POLL_SECONDS, JobService
from verbfleet.schemas.job import Job

LOOKS_PER_SECOND = 50
"""Shared by all waiters. A settled job wakes its waiters at once, so this only delays progress reports."""
READERS = 4


class Waiters:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._alarms: set[asyncio.Event] = set()
        self._readers = CapacityLimiter(READERS)
        self._stopping = False

    def __len__(self) -> int:
        return len(self._alarms)

    async def wait(self, service: JobService, job: Job, seconds: float) -> Job:
        """The job once it has settled, or as it stands when the time is up or the server stops."""
        if seconds > 0 and not job.settled:
            async with aclosing(self.follow(service, job.id, seconds)) as sightings:
                async for job in sightings:
                    if job.settled:
                        break
        return job

    async def follow(self, service: JobService, job_id: str, seconds: float) -> AsyncGenerator[Job]:
        """The job as it stands, again and again."""
        deadline = time.monotonic() + seconds
        loop, alarm = asyncio.get_running_loop(), asyncio.Event()
        self._alarms.add(alarm)
        try:
            with self._fleet.events.listening(job_id, lambda _: loop.call_soon_threadsafe(alarm.set)):
                while not self._stopping:
                    alarm.clear()
                    yield await to_thread.run_sync(self._look, service, job_id, limiter=self._readers)
                    if self._stopping or (left := deadline - time.monotonic()) <= 0:
                        return
                    pause = max(POLL_SECONDS, len(self) / LOOKS_PER_SECOND)
                    with move_on_after(min(left, pause)):
                        await alarm.wait()
        finally:
            self._alarms.discard(alarm)

    def stop(self) -> None:
        """Wake every waiter, so that the server can shut down."""
        self._stopping = True
        for alarm in self._alarms:
            alarm.set()

    def _look(self, service: JobService, job_id: str) -> Job:
        self._fleet.dispatcher.while_waiting(job_id)
        return service.job(job_id)
