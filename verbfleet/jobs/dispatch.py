"""How committed changes reach whoever must act on them."""

from typing import Protocol

from verbfleet.store.database.updates import JobUpdates


class Dispatcher(Protocol):
    def before_accepting(self) -> None:
        """Raise if a job accepted here could never run."""

    def before_reading(self) -> None: ...

    def while_waiting(self, job_id: str) -> None:
        """See to it that its waiters are notified when this job settles."""

    def announce(self, updates: JobUpdates) -> None:
        """Never raises: the change is committed, and a sweep makes up for what is not said now."""

    def close(self) -> None: ...
