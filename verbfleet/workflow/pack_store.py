"""`flow.store`: a pack's own lasting values."""

import json
from collections.abc import Iterator, MutableMapping
from typing import Any

from verbfleet.errors import WorkflowError
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import compact
from verbfleet.store.database.workflows.packs import PackValues
from verbfleet.workflow.replay import Replay
from verbfleet.workflow.values import to_json

MAX_KEY_LENGTH = 500


class PackStore(MutableMapping[str, Any]):
    """JSON values by key, shared by a pack's jobs in one scope. Each change is committed at once.

    A model is stored as its JSON, and comes back as a dict. `gc` keeps the values and their blobs.
    """

    def __init__(self, replay: Replay, pack: str) -> None:
        self._replay = replay
        self._values = PackValues(replay.context.store.database, replay.context.scope, pack)

    def __getitem__(self, key: str) -> Any:
        with self._replay.fleet_errors():
            text = self._values.get(_checked(key))
        if text is None:
            raise KeyError(key)
        return json.loads(text)

    def __setitem__(self, key: str, value: Any) -> None:
        self._put(key, value, replace=True)

    def setdefault(self, key: str, default: Any = None) -> Any:
        """Atomic: of several jobs that race, all get the first one's value."""
        return self._put(key, default, replace=False)

    def __delitem__(self, key: str) -> None:
        with self._replay.fleet_errors():
            found = self._values.delete(_checked(key))
        if not found:
            raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        with self._replay.fleet_errors():
            return iter(self._values.keys())

    def __len__(self) -> int:
        with self._replay.fleet_errors():
            return self._values.count()

    def _put(self, key: str, value: Any, *, replace: bool) -> Any:
        what = f"flow.store[{_checked(key)!r}]"
        body = compact(to_json(value, what))
        if len(body) > (limit := self._replay.context.resources.settings.max_request_bytes):
            raise WorkflowError(f"{what} has {len(body):,} bytes, and the limit is {limit:,}; use flow.save")
        with self._replay.fleet_errors():
            return json.loads(self._values.put(key, body.decode(), replace=replace))


def _checked(key: str) -> str:
    if not (isinstance(key, str) and len(key) <= MAX_KEY_LENGTH and "\0" not in key):
        raise WorkflowError(
            f"a key of flow.store is text of up to {MAX_KEY_LENGTH} characters: {clip(repr(key), 80)}"
        )
    return key
