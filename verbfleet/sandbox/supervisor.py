"""Which child a job gets: the slot's standing one for built-in nodes, a fresh one for any other code."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from verbfleet.errors import Refusal, VerbfleetError
from verbfleet.sandbox.confine import CONFINED
from verbfleet.sandbox.process import Limits, Pulse, SandboxProcess, Service
from verbfleet.sandbox.wire import Frame

RETIRE_ABOVE_SHARE = 0.25
"""A child that grew past this share of its memory limit is replaced: its allocator may keep it all."""


class Sandbox:
    """Serves one job at a time."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._standing: SandboxProcess | None = None
        self._owner = os.getpid()

    def warm(self) -> None:
        """Start the standing child now, so that the next job need not wait for it."""
        if self._owner != os.getpid():  # The child belongs to the process that this one was forked from.
            self._standing, self._owner = None, os.getpid()
        if self._standing and not self._standing.alive:
            self.close()
        self._standing = self._standing or SandboxProcess(self._limits)

    def child(self, pulse: Pulse, *, foreign_code: bool = False) -> AbstractContextManager[SandboxProcess]:
        return self.fresh_child(pulse, "data.executor") if foreign_code else self._standing_child(pulse)

    @contextmanager
    def fresh_child(
        self, pulse: Pulse, service: Service, hash_seed: int | None = None
    ) -> Iterator[SandboxProcess]:
        """For proposed or adopted code, which may spoil it: it serves nothing afterwards."""
        with closing(SandboxProcess(self._limits, service, hash_seed)) as child:
            child.serve(pulse)
            if child.level != CONFINED and not self._limits.allow_unconfined_code:
                raise Refusal(
                    f"{shortfall(child.level)}, so it runs no proposed or adopted code. Use a worker on "
                    "Linux 5.13 or later, or accept the risk with VERBFLEET_ALLOW_UNCONFINED_CODE=true",
                    code="sandbox_unavailable",
                )
            yield child

    @contextmanager
    def _standing_child(self, pulse: Pulse) -> Iterator[SandboxProcess]:
        child = self._take_standing()
        ready = False
        try:
            child.serve(pulse)
            ready = True
            yield child
        finally:
            modest = child.peak_bytes < self._limits.memory_bytes * RETIRE_ABOVE_SHARE
            if ready and child.reusable and modest:
                self._put_back(child)
            else:
                child.close()
                if ready:
                    self.warm()

    def close(self) -> None:
        if self._standing and self._owner == os.getpid():
            self._standing.close()
        self._standing = None

    def _take_standing(self) -> SandboxProcess:
        self.warm()
        child, self._standing = self._standing, None
        assert child is not None
        return child

    def _put_back(self, child: SandboxProcess) -> None:
        try:
            child.serve(lambda: None)
            child.ask(Frame({"op": "forget"}))
        except VerbfleetError:
            child.close()
        else:
            self._standing = child


def shortfall(level: str) -> str | None:
    """What a sandbox at that level lacks, in words; None when it lacks nothing."""
    missing = " and ".join(layer for layer in ("Landlock", "seccomp") if layer.lower() not in level)
    return f"this system lacks {missing} to confine node code with" if missing else None
