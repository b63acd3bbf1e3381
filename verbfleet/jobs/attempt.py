"""One attempt at one job, as its verb and the thread that renews its lease both see it."""

import math
import mmap
import time

from verbfleet.errors import Interrupted, Refusal
from verbfleet.jobs.tracing import Trace
from verbfleet.schemas.job import Progress
from verbfleet.store.database.updates import Claim


class StopSignal:
    """When running jobs must be handed back. Processes forked later share it, and it needs no lock."""

    def __init__(self) -> None:
        self._deadline = memoryview(mmap.mmap(-1, 8)).cast("d")
        self._deadline[0] = math.inf

    def request(self, seconds: float) -> None:
        self._deadline[0] = min(self._deadline[0], time.monotonic() + seconds)

    @property
    def requested(self) -> bool:
        return self._deadline[0] < math.inf

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._deadline[0]


class Attempt:
    def __init__(self, claim: Claim, bound_seconds: float, stop: StopSignal, trace: Trace) -> None:
        self.claim = claim
        self.trace = trace
        self.progress: Progress | None = None
        self.performing = True
        self.wrote_entry = False
        self.lost = False
        """The job was cancelled, or has been given to another."""
        self._bound = bound_seconds
        self._stop = stop
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def spent_seconds(self) -> float:
        """Attempts that were cut short do not count, or a restart could use up a job's time."""
        return self.claim.spent_seconds + self.seconds

    @property
    def overtime_seconds(self) -> float:
        return self.spent_seconds - self._bound

    def pulse(self) -> None:
        if self.lost or self._stop.due:
            raise Interrupted(
                "the job was taken from this process" if self.lost else "the worker is stopping"
            )
        if self.overtime_seconds > 0:
            raise self.out_of_time()

    def report(self, progress: Progress) -> None:
        self.progress = progress
        self.trace.mark(progress.label)

    def out_of_time(self) -> Refusal:
        return Refusal(
            f"{self.claim.verb} ran past its bound of {self._bound:g} s; send less work, "
            "or raise VERBFLEET_MAX_ELAPSED_SECONDS on the workers",
            code="time_limit_exceeded",
        )
