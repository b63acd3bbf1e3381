"""The step cache as a run sees it: entries and column values, each checked before it is believed."""

import hmac
import json
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from hashlib import blake2b

from verbfleet.engine.cache.base import Cache
from verbfleet.schemas.canonical import JsonObject, compact, sha256

LOCK_POLL_SECONDS = 0.02


class StepCache:
    def __init__(self, cache: Cache, scope: str, lease_seconds: float) -> None:
        self._cache = cache
        self._scope = scope
        self._holder = uuid.uuid4().hex
        self._locks: set[str] = set()
        self._locks_guard = threading.Lock()
        self._renew_every = lease_seconds / 3
        self._renewed = time.monotonic()

    def read(self, keys: Sequence[str]) -> list[JsonObject | None]:
        return [
            self._verified(key, sealed) for key, sealed in zip(keys, self._cache.get_many(keys), strict=True)
        ]

    def write(self, entries: Mapping[str, JsonObject], values: Mapping[str, bytes] = {}) -> None:
        items = {self._value_key(digest): data for digest, data in values.items()}
        self._cache.set_many(items | {key: self._sealed(key, entry) for key, entry in entries.items()})

    def values(self, digests: Sequence[str]) -> list[bytes] | None:
        """All of them, or None if any is missing or corrupt."""
        found = self._cache.get_many([self._value_key(digest) for digest in digests]) if digests else []
        sound = [data for digest, data in zip(digests, found, strict=True) if data and sha256(data) == digest]
        return sound if len(sound) == len(digests) else None

    def evict(self, keys: Sequence[str]) -> None:
        self._cache.delete(keys)

    def lock(self, key: str, pulse: Callable[[], None]) -> None:
        """Wait until no other job is computing this step. A dead holder's lock expires with its lease."""
        while not self._cache.lock(key, self._holder):
            pulse()
            time.sleep(LOCK_POLL_SECONDS)
        with self._locks_guard:
            self._locks.add(key)

    def unlock(self, key: str) -> None:
        with self._locks_guard:
            if key in self._locks:
                self._locks.remove(key)
                self._cache.unlock(key, self._holder)

    def renew_locks(self) -> None:
        if time.monotonic() - self._renewed > self._renew_every:
            self._renewed = time.monotonic()
            with self._locks_guard:
                for key in self._locks:
                    self._cache.lock(key, self._holder)

    def unlock_all(self) -> None:
        for key in list(self._locks):
            self.unlock(key)

    def _sealed(self, key: str, entry: JsonObject) -> bytes:
        body = compact(entry)
        return self._mac(key, body) + body

    def _verified(self, key: str, sealed: bytes | None) -> JsonObject | None:
        if sealed is None or not hmac.compare_digest(self._mac(key, sealed[64:]), sealed[:64]):
            return None
        entry: JsonObject = json.loads(sealed[64:])
        return entry

    def _mac(self, key: str, body: bytes) -> bytes:
        """It covers the entry's key, and through their digests its values, so none can be swapped."""
        return (
            blake2b(key.encode() + b"\n" + body, key=self._cache.secret, digest_size=32).hexdigest().encode()
        )

    def _value_key(self, digest: str) -> str:
        return f"value:{self._scope}:{digest}"


class PrivateCache:
    """A cache in memory that one job has to itself."""

    secret = b""

    def __init__(self) -> None:
        self._items: dict[str, bytes] = {}

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        return [self._items.get(key) for key in keys]

    def set_many(self, items: Mapping[str, bytes]) -> None:
        self._items.update(items)

    def delete(self, keys: Sequence[str]) -> None:
        for key in keys:
            self._items.pop(key, None)

    def lock(self, key: str, holder: str) -> bool:
        return True

    def unlock(self, key: str, holder: str) -> None:
        """Nobody else can be waiting."""
