"""The step cache's storage: an index in Redis or a local file, with large values in the blob store."""

import logging
import secrets
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, TypeVar

from verbfleet.engine.cache.file_index import FileIndex
from verbfleet.engine.cache.index import INLINE_BYTES, Index, IndexItem
from verbfleet.errors import Unavailable, Unreachable
from verbfleet.schemas.canonical import sha256
from verbfleet.settings import Settings
from verbfleet.store.blobs.backend import Backend
from verbfleet.store.blobs.store import open_blobs
from verbfleet.store.database.metadata import FleetMetadata

T = TypeVar("T")

SECRET_NAME = "cache_secret"
PAUSE_SECONDS = 5
"""How long an index that did not answer is left alone, so that a run waits for one timeout in all."""

# The first byte of a record: the value follows, or the length of the file that holds it.
_INLINE, _SPILLED = b"=", b"@"

log = logging.getLogger(__name__)


class CacheStats(NamedTuple):
    location: str
    entries: int
    bytes: int
    spilled_bytes: int
    """The part of `bytes` that is in the blob store."""
    max_bytes: int
    ttl_seconds: int


class SpillingCache:
    """A `Cache`. Its other methods are for operators, and do raise `Unavailable`."""

    def __init__(
        self, index: Index, files: Backend, area: str, settings: Settings, metadata: FleetMetadata | None
    ) -> None:
        self.location = index.location
        self._index = index
        self._files = files
        self._area = f"cache/{area}"
        self._settings = settings
        self._metadata = metadata
        self._paused_until = 0.0

    @cached_property
    def secret(self) -> bytes:
        """The fleet's, from its database. Opened without one, the cache believes only its own entries."""
        new = secrets.token_hex(32)
        return (self._metadata.setdefault(SECRET_NAME, new) if self._metadata else new).encode()

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        misses: list[bytes | None] = [None] * len(keys)
        records = self._attempt(lambda: self._index.get(keys), misses) if keys else misses
        return [
            self._value(key, record) if record else None for key, record in zip(keys, records, strict=True)
        ]

    def set_many(self, items: Mapping[str, bytes]) -> None:
        if items:
            self._attempt(lambda: self._store(items), None)

    def delete(self, keys: Sequence[str]) -> None:
        if keys:
            self._attempt(lambda: self._index.delete(keys), None)
            self._delete_files(keys)

    def lock(self, key: str, holder: str) -> bool:
        return self._attempt(lambda: self._index.lock(key, holder), True)

    def unlock(self, key: str, holder: str) -> None:
        self._attempt(lambda: self._index.unlock(key, holder), None)

    def probe(self) -> None:
        """Raise unless the index takes a write."""
        self._index.lock("probe", "probe")
        self._index.unlock("probe", "probe")

    def stats(self) -> CacheStats:
        sizes = self._index.sizes().values()
        spilled = sum(size for size in sizes if size > INLINE_BYTES)
        limits = int(self._settings.cache_max_bytes), self._settings.cache_ttl_seconds
        return CacheStats(self.location, len(sizes), sum(sizes), spilled, *limits)

    def clear(self) -> None:
        # The files first: on a full disk, the index needs the room that they leave.
        for file in self._files.list(self._area):
            self._files.delete(file.path)
        self._index.clear()

    def erase(self, scope: str) -> None:
        """Delete the scope's entries, and every file that no entry points to, since it may be the scope's."""
        self._index.erase(scope)
        files = list(self._files.list(self._area))
        live = {self._path(key) for key in self._index.sizes()} if files else set()
        for file in files:
            if file.path not in live:
                self._files.delete(file.path)

    def collect(self, cutoff: float) -> list[int]:
        """Delete the files from before `cutoff` that no entry points to, and return their sizes.

        Files of another cache on the same blobs go only once they have outlived any entry.
        """
        expired = time.time() - self._settings.cache_ttl_seconds
        try:
            live = {self._path(key) for key in self._index.sizes()}
        except Unavailable as error:
            log.warning("only expired cache files are removed: %s", error.message)
            live, cutoff = set(), min(cutoff, expired)
        freed = []
        for file in self._files.list("cache"):
            own = file.path.startswith(f"{self._area}/")
            if file.path not in live and file.modified < (cutoff if own else min(cutoff, expired)):
                self._files.delete(file.path)
                freed.append(file.size)
        return freed

    def _attempt(self, action: Callable[[], T], otherwise: T) -> T:
        if time.monotonic() < self._paused_until:
            return otherwise
        try:
            return action()
        except Unavailable as error:
            log.warning("going on without the step cache: %s", error.message)
            if isinstance(error, Unreachable):
                self._paused_until = time.monotonic() + PAUSE_SECONDS
            return otherwise

    def _store(self, items: Mapping[str, bytes]) -> None:
        # One value past the bound would push out everything else, and then itself.
        fitting = {key: value for key, value in items.items() if len(value) <= self._settings.cache_max_bytes}
        if len(fitting) < len(items):
            self.delete([key for key in items if key not in fitting])
        entries: list[IndexItem] = []
        try:
            for key, value in fitting.items():
                entries.append(IndexItem(key, self._record(key, value), len(value)))
            dropped = self._index.put(entries)
        except Unavailable:
            self._delete_files(entry.key for entry in entries if entry.size > INLINE_BYTES)
            raise
        self._delete_files(dropped)

    def _record(self, key: str, value: bytes) -> bytes:
        if len(value) <= INLINE_BYTES:
            return _INLINE + value
        with self._files.stage() as staged:
            staged.write(value)
            staged.publish(self._path(key), durable=False)
        return _pointer(value)

    def _value(self, key: str, record: bytes) -> bytes | None:
        if record.startswith(_INLINE):
            return record[1:]
        with suppress(Unavailable, OSError):
            if file := self._files.open(self._path(key)):
                with file:
                    value = file.read()
                return value if record == _pointer(value) else None
        return None

    def _delete_files(self, keys: Iterable[str]) -> None:
        with suppress(Unavailable):
            for key in keys:
                self._files.delete(self._path(key))

    def _path(self, key: str) -> str:
        return f"{self._area}/{sha256(key.encode())}"


def open_cache(settings: Settings, metadata: FleetMetadata | None = None) -> SpillingCache:
    """Nothing is opened until first use. The cache is safe to share between threads and across a fork."""
    files = open_blobs(settings).backend
    if url := settings.cache_url or settings.broker_url:
        # Redis is slow to import, and a local run does not need it.
        from verbfleet.engine.cache.redis_index import RedisIndex

        return SpillingCache(RedisIndex(url, settings), files, "shared", settings, metadata)
    return SpillingCache(
        FileIndex(settings.home / "cache.sqlite", settings), files, "local", settings, metadata
    )


def _pointer(value: bytes) -> bytes:
    return _SPILLED + str(len(value)).encode()
