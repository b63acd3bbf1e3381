"""How committed changes reach workers and waiters: through a broker, or within this process."""

from typing import Protocol

from verbfleet.store.database.updates import JobUpdates


class Dispatcher(Protocol):
    def before_accepting(self) -> None:
        """Raise if a job accepted here could never run."""

    def before_reading(self) -> None: ...

    def while_waiting(self, job_id: str) -> None:
        """Make sure that this job's waiters are notified when it settles."""

    def is_served(self, queue: str) -> bool:
        """Whether anything alive runs the jobs of this queue."""

    def forget(self, task_ids: list[str]) -> None:
        """Delete what the broker holds about these jobs."""

    def announce(self, updates: JobUpdates) -> None:
        """Never raises: the change is committed, and `redeliver` sends what could not be sent now."""

    def redeliver(self) -> None:
        """Send again the queued jobs and the results that seem to have been lost."""

    def close(self) -> None: ...
