"""Wakes the threads of this process that wait for a job."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from verbfleet.schemas.job import Job

Listener = Callable[[Job | None], object]
"""Gets the settled job, or None as a hint to read it. It is called on another thread, and must not block."""


class JobEvents:
    def __init__(self) -> None:
        self._listeners: dict[str, list[Listener]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def listening(self, job_id: str, listener: Listener) -> Iterator[None]:
        with self._lock:
            self._listeners.setdefault(job_id, []).append(listener)
        try:
            yield
        finally:
            with self._lock:
                self._listeners[job_id].remove(listener)
                if not self._listeners[job_id]:
                    del self._listeners[job_id]

    def notify(self, job_id: str, job: Job | None = None) -> None:
        with self._lock:
            for listener in self._listeners.get(job_id, ()):
                listener(job)

    def hint(self, job_ids: list[str] | None) -> None:
        """Make the waiters of these jobs (None: of all jobs) read them again."""
        for job_id in list(self._listeners) if job_ids is None else job_ids:
            self.notify(job_id)
