"""What the cache needs from the server or file that holds its keys."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

INLINE_BYTES = 64 << 10
"""Larger values are kept in the blob store, and the index holds a pointer."""


class IndexItem(NamedTuple):
    key: str
    record: bytes
    size: int
    """The value's length, wherever it is kept."""


class Index(Protocol):
    """Small records that expire, under a bound on the sum of their sizes. Faults raise `Unavailable`."""

    location: str

    def get(self, keys: Sequence[str]) -> list[bytes | None]: ...

    def put(self, entries: Sequence[IndexItem]) -> list[str]:
        """Store entries, drop the expired and the oldest past the bound, and name the large ones dropped."""

    def delete(self, keys: Sequence[str]) -> None: ...

    def lock(self, key: str, holder: str) -> bool: ...

    def unlock(self, key: str, holder: str) -> None: ...

    def sizes(self) -> dict[str, int]:
        """The size of every entry, by key."""

    def erase(self, scope: str) -> None:
        """Delete every entry whose key has the form `KIND:SCOPE:...`."""

    def clear(self) -> None: ...
