"""Which child a job gets: the slot's standing one for built-in nodes, a fresh one for any other code."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from verbfleet.errors import VerbfleetError
from verbfleet.sandbox.child import Child, Limits, Pulse
from verbfleet.sandbox.wire import Frame

RETIRE_ABOVE_BYTES = 512 << 20
"""A child that grew past this is replaced, since its allocator keeps what it was given."""


class Sandbox:
    """Serves one job at a time."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._standing: Child | None = None
        self._owner = os.getpid()

    def warm(self) -> None:
        """Start the standing child now, so that the next job need not wait for it."""
        if self._owner != os.getpid():  # The child belongs to the process that this one was forked from.
            self._standing, self._owner = None, os.getpid()
        if self._standing and not self._standing.alive:
            self.close()
        self._standing = self._standing or Child(self._limits)

    @contextmanager
    def child(self, pulse: Pulse, *, foreign_code: bool = False) -> Iterator[Child]:
        child = Child(self._limits) if foreign_code else self._take_standing()
        ready = False
        try:
            child.serve(pulse)
            ready = True
            yield child
        finally:
            if ready and not foreign_code and child.reusable and child.peak_bytes < RETIRE_ABOVE_BYTES:
                self._put_back(child)
            else:
                child.close()
                if ready and not foreign_code:
                    self.warm()

    def close(self) -> None:
        if self._standing and self._owner == os.getpid():
            self._standing.close()
        self._standing = None

    def _take_standing(self) -> Child:
        self.warm()
        child, self._standing = self._standing, None
        assert child is not None
        return child

    def _put_back(self, child: Child) -> None:
        try:
            child.serve(lambda: None)
            child.ask(Frame({"op": "forget"}))
        except VerbfleetError:
            child.close()
        else:
            self._standing = child
