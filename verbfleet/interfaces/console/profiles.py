"""The profiles of datasets' columns. Each reads all of its dataset, so it is kept for the next visit."""

import threading
from collections import OrderedDict

from verbfleet.interfaces.console.visit import Visit
from verbfleet.jobs.dataset_access import dataset_reader
from verbfleet.schemas.canonical import JsonObject, digest

MOST_KEPT = 64
_kept: OrderedDict[tuple[str, str], JsonObject] = OrderedDict()
_lock = threading.Lock()


def profile_of(visit: Visit, manifest: JsonObject) -> JsonObject:
    fleet, scope = visit.fleet, visit.service.scope
    if (profile := _kept.get(key := (scope, digest(manifest)))) is None:
        with dataset_reader(fleet.settings, fleet.blobs, scope) as reader:
            profile = reader.profile(manifest)
        with _lock:
            _kept[key] = profile
            if len(_kept) > MOST_KEPT:
                _kept.popitem(last=False)
    return profile
