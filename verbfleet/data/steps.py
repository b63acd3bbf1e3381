"""How a node speaks while it runs: a note to go on, or a failure to stop."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

NOTES: ContextVar[list[str]] = ContextVar("notes")


class StepFailure(Exception):
    """The data or the parameters are at fault. The message says where, and what to do."""


class UnknownColumn(StepFailure):
    """A parameter names a column that the data does not have."""


class GateFailure(StepFailure):
    """The data as a whole missed a bar that the recipe sets, so a sample of it proves nothing."""


def note(message: str) -> None:
    """Say what was assumed or deserves a look. Notes become the job's warnings and enter no digest."""
    notes = NOTES.get([])
    if message not in notes:
        notes.append(message)


@contextmanager
def collecting_notes() -> Iterator[list[str]]:
    notes: list[str] = []
    token = NOTES.set(notes)
    try:
        yield notes
    finally:
        NOTES.reset(token)
