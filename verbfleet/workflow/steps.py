"""Runs a step's function: on the right queue, within its time, with retries, and through the cache."""

import asyncio
import contextvars
import ctypes
import inspect
import json
import threading
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from pydantic import ValidationError

from verbfleet.engine.cache.steps import StepCache
from verbfleet.errors import (
    Crashed,
    Interrupted,
    Refusal,
    StepFailed,
    Unavailable,
    VerbfleetError,
    WorkflowError,
)
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import PIN, compact, digest
from verbfleet.schemas.job import JobError
from verbfleet.store.database.workflows.entries import StoredEntry
from verbfleet.workflow.replay import Replay, label
from verbfleet.workflow.values import return_type, shape_of

MAX_INLINE_BYTES = 64 << 10
"""A larger result goes to the blob store, which keeps the journal quick to read on each resumption."""
PULSE_SECONDS = 0.1

Duration = float | timedelta

running_step: contextvars.ContextVar[StoredEntry | None] = contextvars.ContextVar(
    "running_step", default=None
)


@dataclass(frozen=True)
class Retry:
    """How often a step is tried, and how long it waits between tries."""

    tries: int = 3
    """In all, the first one included."""
    delay: Duration = 1
    """Before the second try, in seconds."""
    backoff: float = 2
    """What each further delay is multiplied by."""
    max_delay: Duration = 3600
    on: type[Exception] | tuple[type[Exception], ...] = Exception
    """The errors that are worth another try. A `Refusal` never is."""

    def delay_after(self, tries: int) -> float:
        return min(seconds_of(self.delay) * self.backoff ** min(tries - 1, 100), seconds_of(self.max_delay))


class Step:
    def __init__(self, replay: Replay, entry: StoredEntry, call: "partial[Any]") -> None:
        self._replay = replay
        self._context = replay.context
        self._entry = entry
        self._call = call
        self._returns = return_type(call)
        self._shape = None if self._returns is bytes else shape_of(self._returns)

    def run(self, retry: Retry, timeout: float | None, queue: str | None, cache_key: str | None) -> None:
        """Bring the entry to `done` or `failed`, or suspend the workflow."""
        entry, claim = self._entry, self._context.claim
        if entry.wake_at is not None:
            self._replay.sleep_until(entry)
        if cache_key and self._reuse(cache_key):
            return
        if (queue := queue or claim.home_queue or claim.queue) != claim.queue:
            self._replay.pause(queue=queue)
        started = time.monotonic()
        while not self._try(retry, timeout):
            entry.wake_at = self._replay.clock() + retry.delay_after(entry.tries)
            self._replay.sleep_until(entry)
        entry.wake_at = None
        self._replay.write(entry, time.monotonic() - started)
        if cache_key and entry.state == "done":
            self._cache.write({cache_key: {"value": entry.value}})

    def result(self) -> Any:
        """Always read back from the entry, so that the first run sees just what a later one will."""
        entry = self._entry
        if entry.state == "failed":
            self._raise(JobError.model_validate_json(entry.error or ""))
        assert entry.value is not None
        data: str | bytes = entry.value
        if entry.value.startswith('{"$blob":') and (stored := json.loads(entry.value)).get("spilled"):
            with self._replay.fleet_errors():
                data = self._context.resources.blobs.get(self._context.scope, stored["$blob"])
            if stored["spilled"] == "bytes":
                return data
        try:
            return (self._shape or shape_of(None)).load(data)
        except ValidationError:
            self._replay.changed(f"the recorded result of {label(entry)} does not fit its function's type")

    def _try(self, retry: Retry, timeout: float | None) -> bool:
        """Whether this try settled the step."""
        entry = self._entry
        self._replay.require_held()
        try:
            with self._running():
                value = self._called() if timeout is None else self._called_within(timeout)
        except (Crashed, Interrupted, Unavailable) as error:
            self._replay.end(error)
        except (Exception, SystemExit) as error:
            entry.tries += 1
            entry.error = self._described(error).model_dump_json()
            if isinstance(error, retry.on) and not isinstance(error, Refusal) and entry.tries < retry.tries:
                return False
            entry.state = "failed"
            return True
        entry.tries += 1
        with self._replay.fleet_errors():
            entry.state, entry.value, entry.error = "done", self._stored(value), None
        return True

    @contextmanager
    def _running(self) -> Iterator[None]:
        token = running_step.set(self._entry)
        try:
            yield
        finally:
            running_step.reset(token)

    def _called(self) -> Any:
        value = self._call()
        return asyncio.run(value) if inspect.iscoroutine(value) else value

    def _called_within(self, seconds: float) -> Any:
        """On a thread, which is left behind if it is stuck in a system call when its time is up."""
        future: Future[Any] = Future()

        def call() -> None:
            try:
                future.set_result(self._called())
            except BaseException as error:
                future.set_exception(error)

        thread = threading.Thread(
            target=contextvars.copy_context().run, args=(call,), name="step", daemon=True
        )
        deadline = time.monotonic() + seconds
        thread.start()
        try:
            while not future.done():
                self._replay.pulse()
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError(f"it ran past its timeout of {seconds:g} s")
                wait([future], min(left, PULSE_SECONDS))
        finally:
            if not future.done():  # Stop it at its next line of Python, before it has a further effect.
                ident, stop = ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, stop)
        return future.result()

    def _stored(self, value: Any) -> str:
        what = f"the result of {label(self._entry)}"
        if isinstance(value, bytes) and self._returns in (bytes, Any):
            data, form = value, "bytes"
        elif self._shape is None:
            raise WorkflowError(f"{what} is a {type(value).__name__}, and its function says bytes")
        else:
            text = self._shape.dump(value, what)
            try:
                self._shape.load(text)
            except ValidationError as error:
                raise WorkflowError(f"{what} cannot be read back from its JSON: {error}") from None
            data, form = text.encode(), "json"
            if len(data) <= MAX_INLINE_BYTES and not (text.startswith('{"$blob":') and '"spilled"' in text):
                return text
        pin = self._context.resources.blobs.put(self._context.scope, data)
        # `gc` reads rows and not blobs, so the row repeats the pins that the result names.
        named = sorted(set(PIN.findall(data.decode()))) if form == "json" else []
        return compact({"$blob": pin, "spilled": form, "bytes": len(data), "names": named}).decode()

    def _described(self, error: BaseException) -> JobError:
        if isinstance(error, Refusal):
            return JobError.of(error).model_copy(update={"refusal": True})
        if isinstance(error, VerbfleetError) and not isinstance(error, StepFailed):
            return JobError(code=error.code, message=f"step {label(self._entry)} failed: {error.message}")
        tries = f" {self._entry.tries} times" if self._entry.tries > 1 else ""
        return JobError(
            code=StepFailed.code, message=f"step {label(self._entry)} failed{tries}: {describe(error)}"
        )

    def _raise(self, error: JobError) -> NoReturn:
        kind = Refusal if getattr(error, "refusal", False) else StepFailed
        raise kind(error.message, code=error.code, diagnostics=error.diagnostics)

    @property
    def _cache(self) -> StepCache:
        resources = self._context.resources
        return StepCache(resources.cache, self._context.scope, resources.settings.lease_seconds)

    def _reuse(self, key: str) -> bool:
        """A hit counts only while the blobs that it names are still there."""
        (found,) = self._cache.read([key])
        blobs, scope = self._context.resources.blobs, self._context.scope
        with self._replay.fleet_errors():
            if found is None or not all(blobs.reuse(scope, pin) for pin in PIN.findall(found["value"])):
                return False
        self._entry.state, self._entry.value, self._entry.wake_at = "done", found["value"], None
        self._replay.write(self._entry)
        return True


def cache_key(scope: str, *parts: Any) -> str:
    return f"flow:{scope}:{digest(parts)}"


def seconds_of(duration: Duration) -> float:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not (isinstance(seconds, int | float) and 0 <= seconds <= 100 * 366 * 86_400):
        raise WorkflowError(
            f"a duration is a timedelta or a number of seconds, up to 100 years, not {duration!r}"
        )
    return seconds


def describe(error: BaseException) -> str:
    """An exception, with the line of the pack's code that led to it."""
    ours = str(Path(__file__).parents[1]) + "/"
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(ours)
    ]
    theirs = [
        frame
        for frame in frames
        if "/concurrent/" not in frame.filename and "/asyncio/" not in frame.filename
    ]
    own = [frame for frame in theirs if Path(frame.filename).parent == Path(theirs[0].filename).parent]
    where = f" ({Path(own[-1].filename).name}:{own[-1].lineno}, in {own[-1].name})" if own else ""
    text = str(error).encode(errors="replace").decode().replace("\0", " ")
    return f"{type(error).__name__}: {clip(text, 1500)}".removesuffix(": ") + where
