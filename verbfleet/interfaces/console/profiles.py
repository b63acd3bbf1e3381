"""The profiles of datasets' columns. Each reads all of its dataset, so it is made aside, and kept."""

import threading
from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor, wait

from verbfleet.interfaces.console.visit import Visit
from verbfleet.jobs.dataset_access import dataset_reader
from verbfleet.schemas.canonical import JsonObject, digest

MOST_KEPT = 64
PATIENCE_SECONDS = 0.25
_kept: OrderedDict[tuple[str, str], Future[JsonObject]] = OrderedDict()
_lock = threading.Lock()
_thread = ThreadPoolExecutor(1, "profiles")
"""One at a time, which leaves a sandbox for the pages of rows."""


def profile_of(visit: Visit, manifest: JsonObject) -> JsonObject | None:
    """None while it is being made. A failure is raised once, and the next call tries again."""
    fleet, scope = visit.fleet, visit.service.scope

    def make() -> JsonObject:
        with dataset_reader(fleet.settings, fleet.blobs, scope) as reader:
            return reader.profile(manifest)

    with _lock:
        if (key := (scope, digest(manifest))) not in _kept:
            _kept[key] = _thread.submit(make)
        future = _kept[key]
        if len(_kept) > MOST_KEPT:
            _kept.popitem(last=False)[1].cancel()
    if not wait([future], PATIENCE_SECONDS).done or future.cancelled():
        return None
    if future.exception():
        _kept.pop(key, None)
    return future.result()
