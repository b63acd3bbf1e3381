"""Notices that a run's partitions are heavy enough to be worth sending to other workers."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from verbfleet.engine.compiler.entries import Entry

PATIENCE_SECONDS = 0.4
"""How long a run works on partitions before it judges them."""
GIVE_UP_SECONDS = 1.0
"""A longer partition is left unfinished. That costs a new sandbox, which takes about as long to start."""
WORTH_SENDING_SECONDS = 0.8
"""A child job costs some tens of milliseconds, so less work than this stays where it is."""

MaySend = Callable[[Entry, Sequence[Entry], str | None], bool]
"""Whether these files of an input can go to other workers for a step or, with None, to be read."""


@dataclass
class HeavyPartitions(Exception):
    source: Entry
    files: Sequence[Entry]
    seconds_each: float


class Pace:
    def __init__(self, may_send: MaySend | None) -> None:
        self._may_send = may_send
        self._overdue: Callable[[], None] | None = None

    def check(self) -> None:
        """Called often while the sandbox works."""
        if self._overdue:
            self._overdue()

    def through(self, source: Entry | None, step_id: str | None, indices: Sequence[int]) -> Iterator[int]:
        """The indices of the partitions to compute. Raises HeavyPartitions, here or from `check`."""
        files = [source.files[index] for index in indices] if source else []
        if not (source and len(files) > 1 and self._may_send and self._may_send(source, files, step_id)):
            yield from indices
            return
        started = time.monotonic()

        def judge(done: int, after: float) -> None:
            now, left = time.monotonic(), len(files) - done
            each = (now - started) / max(done, 1)
            if now > after and left > 1 and each * left > WORTH_SENDING_SECONDS:
                raise HeavyPartitions(source, files[done:], each)

        try:
            for done, index in enumerate(indices):
                judge(done, started + PATIENCE_SECONDS)
                self._overdue = partial(judge, done, time.monotonic() + GIVE_UP_SECONDS)
                yield index
        finally:
            self._overdue = None
