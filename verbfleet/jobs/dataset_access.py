"""Sandboxes for a process that reads datasets without being a worker, such as the API's."""

import atexit
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from verbfleet.engine.run.context import RunContext
from verbfleet.engine.run.dataset_reader import DatasetReader
from verbfleet.errors import Unavailable
from verbfleet.sandbox.process import Limits
from verbfleet.sandbox.supervisor import Sandbox
from verbfleet.settings import Settings
from verbfleet.store.blobs.store import Blobs

AT_ONCE = 2
WAIT_SECONDS = 30
IDLE_SECONDS = 30
"""A sandbox takes half a second to start, so it stays for the next page."""
MAX_SECONDS = 900

_turns = threading.BoundedSemaphore(AT_ONCE)
_lock = threading.Lock()
_idle: dict[Sandbox, tuple[object, threading.Timer]] = {}


@contextmanager
def dataset_reader(settings: Settings, blobs: Blobs, scope: str) -> Iterator[DatasetReader]:
    if not _turns.acquire(timeout=WAIT_SECONDS):
        raise Unavailable("this server is busy converting other datasets; try again, or download Parquet")
    kind = Limits.of(settings), settings.work_path, scope
    sandbox = _take(kind) or Sandbox(*kind[:2])
    due = time.monotonic() + (settings.max_elapsed_seconds or MAX_SECONDS)

    def pulse() -> None:
        if time.monotonic() > due:
            raise Unavailable("reading the dataset took too long; download it as Parquet")

    try:
        yield DatasetReader(RunContext(scope, "", settings, sandbox, blobs, pulse, lambda _: None))
    finally:
        _put_back(sandbox, kind)
        _turns.release()


def _take(kind: object) -> Sandbox | None:
    with _lock:
        found = next((sandbox for sandbox, (its_kind, _) in _idle.items() if its_kind == kind), None)
        if found:
            _idle.pop(found)[1].cancel()
        return found


def _put_back(sandbox: Sandbox, kind: object) -> None:
    timer = threading.Timer(IDLE_SECONDS, _close, [sandbox])
    timer.daemon = True
    with _lock:
        _idle[sandbox] = kind, timer
        surplus = list(_idle)[:-AT_ONCE]
    timer.start()
    for oldest in surplus:
        _close(oldest)


def _close(sandbox: Sandbox) -> None:
    with _lock:
        was_idle = _idle.pop(sandbox, None)
    if was_idle:
        was_idle[1].cancel()
        sandbox.close()


@atexit.register
def _close_all() -> None:
    for sandbox in list(_idle):
        _close(sandbox)
