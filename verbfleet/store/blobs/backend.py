"""What blobs need from the place that keeps them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple, Protocol


class Stored(NamedTuple):
    path: str
    size: int
    modified: float
    """Seconds since the epoch."""


class Draft(Protocol):
    """A file that nobody sees until it is published whole."""

    def write(self, data: bytes) -> None: ...

    def publish(self, path: str, *, durable: bool) -> None: ...


class Backend(Protocol):
    """Files by relative path. A fault of the place itself raises `Unavailable`."""

    location: str

    def open(self, path: str) -> BinaryIO | None: ...

    def draft(self) -> AbstractContextManager[Draft]: ...

    def create(self, path: str, data: bytes) -> bool:
        """Write a file unless it exists, and say whether this call did."""

    def touch(self, path: str) -> bool:
        """Make a file count as new. After True, no `delete_unused` with an earlier cutoff removes it."""

    def list(self, folder: str) -> Iterator[Stored]: ...

    def delete(self, path: str) -> None: ...

    def delete_unused(self, path: str, cutoff: float) -> bool:
        """Delete a file unless it was written or touched since `cutoff`, and say whether it went."""
