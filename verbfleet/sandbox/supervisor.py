"""Which child a job gets: one of the slot's standing ones for built-in nodes, a fresh one for other code."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

from verbfleet.errors import Refusal, Unavailable, VerbfleetError
from verbfleet.sandbox.confine import CONFINED
from verbfleet.sandbox.process import Limits, Pulse, SandboxProcess, Service
from verbfleet.sandbox.wire import Frame
from verbfleet.sandbox.workspace import Workspace

RETIRE_ABOVE_SHARE = 0.25
"""A child that grew past this share of its memory limit is replaced: its allocator may keep it all."""


class Sandbox:
    """Serves one job at a time.

    A child without files serves every scope. One with a workspace serves a single scope, and gives way
    when another scope needs one.
    """

    def __init__(self, limits: Limits, work_path: Path | None = None) -> None:
        self._limits = limits
        self.work_path = work_path
        self._standing: dict[str | None, SandboxProcess] = {}
        """By the scope whose files it may see; None for the one that has no files."""
        self._owner = os.getpid()

    def warm(self, files_of: str | None = None) -> None:
        """Start a standing child now, so that the next job need not wait for it."""
        if self._owner != os.getpid():  # The children belong to the process that this one was forked from.
            self._standing, self._owner = {}, os.getpid()
        for scope, child in list(self._standing.items()):
            if not child.alive or (files_of and scope not in (None, files_of)):
                self._standing.pop(scope).close()
        if files_of not in self._standing:
            self._standing[files_of] = SandboxProcess(self._limits, workspace=self._workspace(files_of))

    def child(
        self, pulse: Pulse, *, foreign_code: bool = False, files_of: str | None = None
    ) -> AbstractContextManager[SandboxProcess]:
        """With `files_of`, a scope, the child has a workspace."""
        if foreign_code:
            return self.fresh_child(pulse, "data.executor", files_of=files_of)
        return self._standing_child(pulse, files_of)

    @contextmanager
    def fresh_child(
        self, pulse: Pulse, service: Service, hash_seed: int | None = None, files_of: str | None = None
    ) -> Iterator[SandboxProcess]:
        """For proposed or adopted code, which may spoil it: it serves nothing afterwards."""
        with closing(SandboxProcess(self._limits, service, hash_seed, self._workspace(files_of))) as child:
            child.serve(pulse)
            if child.level != CONFINED and not self._limits.allow_unconfined_code:
                raise Refusal(
                    f"{shortfall(child.level)}, so it runs no proposed or adopted code. Use a worker on "
                    "Linux 5.13 or later, or accept the risk with VERBFLEET_ALLOW_UNCONFINED_CODE=true",
                    code="sandbox_unavailable",
                )
            yield child

    @contextmanager
    def _standing_child(self, pulse: Pulse, files_of: str | None) -> Iterator[SandboxProcess]:
        self.warm(files_of)
        child = self._standing.pop(files_of)
        ready = False
        try:
            child.serve(pulse)
            ready = True
            yield child
        finally:
            modest = child.peak_bytes < self._limits.memory_bytes * RETIRE_ABOVE_SHARE
            if ready and child.reusable and modest:
                self._put_back(child, files_of)
            else:
                child.close()
                if ready:
                    with suppress(Unavailable):
                        self.warm(files_of)

    def close(self) -> None:
        standing, self._standing = self._standing, {}
        if self._owner == os.getpid():
            for child in standing.values():
                child.close()

    def _workspace(self, files_of: str | None) -> Workspace | None:
        if files_of is None:
            return None
        assert self.work_path, "this sandbox was given no folder to work in"
        return Workspace(self.work_path / "sandboxes")

    def _put_back(self, child: SandboxProcess, files_of: str | None) -> None:
        try:
            child.serve(lambda: None)
            child.ask(Frame({"op": "forget"}))
            if child.workspace:
                child.workspace.empty()
        except VerbfleetError:
            child.close()
        else:
            self._standing[files_of] = child


def shortfall(level: str) -> str | None:
    """What a sandbox at that level lacks, in words; None when it lacks nothing."""
    missing = " and ".join(layer for layer in ("Landlock", "seccomp") if layer.lower() not in level)
    return f"this system lacks {missing} to confine node code with" if missing else None
