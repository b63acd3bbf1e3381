"""One attempt's walk through a workflow's journal: recorded calls first, then new ones."""

import math
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from verbfleet.errors import Interrupted, VerbfleetError, WorkflowError
from verbfleet.schemas.canonical import digest
from verbfleet.store.database.updates import Pause
from verbfleet.store.database.workflows.entries import StoredEntry
from verbfleet.workflow.context import Context

_NAME = re.compile(r"[^\x00-\x1f\ud800-\udfff]{1,200}")


class Suspended(BaseException):
    """Unwinds a workflow's function when its attempt is over. `except Exception` does not catch it."""


class Replay:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.ending: Pause | VerbfleetError | None = None
        """Why the attempt is over. Once it is set, every further call raises `Suspended` again."""
        self._journal = context.store.journal
        self._held_at = -math.inf
        """When the job was last known to be this attempt's. The claim itself may lie before a freeze."""
        claim = context.claim
        self.first_id = claim.first_id or context.job_id
        if claim.retry_of and not claim.journaled:
            self.first_id = self._journal.inherit(claim.version, claim.retry_of)
        self.entries = self._journal.load(context.job_id) if claim.journaled or claim.retry_of else []
        self._unvisited = {(entry.name, entry.occurrence): entry for entry in self.entries}
        self._occurrences: Counter[str] = Counter()

    def enter(self, name: str, kind: str, arguments: str) -> tuple[StoredEntry, bool]:
        """This call's entry, and whether it is new. A new one is in the journal only once it is written."""
        if self.ending:
            raise Suspended
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise WorkflowError(f"flow.{kind} takes a name first: a line of up to 200 characters")
        self._occurrences[name] += 1
        if entry := self._unvisited.pop((name, self._occurrences[name]), None):
            if (was := "ask" if entry.kind == "draft" else entry.kind) != kind:
                self.changed(f"{label(entry)} was flow.{was}, and is now flow.{kind}")
            if entry.arguments != arguments:
                self.changed(f"the arguments of {label(entry)} are not those that it had")
            return entry, False
        entry = StoredEntry(len(self.entries) + 1, name, self._occurrences[name], kind, arguments)
        # A renamed step looks just like this, and running it would repeat its effect.
        self.require_all_visited(f"it reached the new {label(entry)}")
        self.pulse()
        self.entries.append(entry)
        return entry, True

    def require_all_visited(self, doing: str) -> None:
        for entry in self._unvisited.values():
            self.changed(f"{doing} without passing {label(entry)}")

    def write(self, entry: StoredEntry, seconds: float = 0) -> None:
        if self.ending:
            raise Suspended
        self._held_at = time.monotonic()
        with self.fleet_errors():
            self.context.write_entry(entry, seconds)

    def require_held(self) -> None:
        """Before an effect. A worker that was frozen for a while may have lost the job without knowing it."""
        context = self.context
        if (now := time.monotonic()) > self._held_at + context.resources.settings.grace_seconds:
            self._held_at = now
            with self.fleet_errors():
                if not context.store.transitions.renew(context.claim.version, None):
                    raise Interrupted("the job was taken from this process")

    def idempotency_key(self, entry: StoredEntry) -> str:
        return digest([self.first_id, entry.name, entry.occurrence])[:32]

    def clock(self) -> float:
        with self.fleet_errors():
            return self._journal.clock()

    def sleep_until(self, entry: StoredEntry) -> None:
        """Return once the entry's `wake_at` has come. Only a short wait is spent in the slot."""
        assert entry.wake_at is not None
        left = entry.wake_at - self.clock()
        if left > self.context.max_slot_sleep_seconds:
            self.pause(entry=entry)
        if left > 0:
            self.write(entry)
            time.sleep(left)
            self.pulse()

    def pulse(self) -> None:
        with self.fleet_errors():
            self.context.pulse()

    def pause(self, **how: Any) -> NoReturn:
        self.end(Pause(**how))

    def changed(self, how: str) -> NoReturn:
        message = (
            f"the workflow no longer does what its journal records: {how}. Nothing was repeated. "
            "Restore the code and retry the job; give changed code a new pack version"
        )
        self.end(WorkflowError(message, code="workflow_changed"))

    def end(self, ending: Pause | VerbfleetError) -> NoReturn:
        self.ending = self.ending or ending
        raise Suspended

    @contextmanager
    def fleet_errors(self) -> Iterator[None]:
        """End the attempt on an outage or a cancellation, which the workflow must not catch and act on."""
        try:
            yield
        except VerbfleetError as error:
            self.end(error)


def label(entry: StoredEntry) -> str:
    return repr(entry.name) if entry.occurrence == 1 else f"{entry.name!r} (number {entry.occurrence})"
