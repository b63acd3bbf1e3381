"""Wakes the threads of this process that wait for a job."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue

from verbfleet.schemas.job import Job

Inbox = SimpleQueue[Job | None]
"""Gets the settled job, or None as a hint to read it."""


class Bell:
    def __init__(self) -> None:
        self._inboxes: dict[str, list[Inbox]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def inbox(self, job_id: str) -> Iterator[Inbox]:
        inbox = Inbox()
        with self._lock:
            self._inboxes.setdefault(job_id, []).append(inbox)
        try:
            yield inbox
        finally:
            with self._lock:
                self._inboxes[job_id].remove(inbox)
                if not self._inboxes[job_id]:
                    del self._inboxes[job_id]

    def ring(self, job_id: str, job: Job | None = None) -> None:
        with self._lock:
            for inbox in self._inboxes.get(job_id, ()):
                inbox.put(job)

    def hint(self, job_ids: list[str] | None) -> None:
        """Have these jobs' waiters look again, or with None, all waiters."""
        for job_id in list(self._inboxes) if job_ids is None else job_ids:
            self.ring(job_id)
