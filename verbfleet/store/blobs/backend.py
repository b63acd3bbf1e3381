"""The interface of a blob store's backend: a folder or an S3 bucket."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple, Protocol


class FileInfo(NamedTuple):
    path: str
    size: int
    modified: float
    """Seconds since the epoch."""


class StagedFile(Protocol):
    """A file that nobody sees until it is published whole."""

    def write(self, data: bytes) -> None: ...

    def publish(self, path: str, *, durable: bool) -> None: ...


class Backend(Protocol):
    """Files by relative path. A storage error raises `Unavailable`."""

    location: str

    def open(self, path: str) -> BinaryIO | None: ...

    def stage(self) -> AbstractContextManager[StagedFile]: ...

    def create(self, path: str, data: bytes) -> bool:
        """Write a file unless it exists, and say whether this call did."""

    def touch(self, path: str) -> bool:
        """Make a file count as new. After True, no `delete_unused` with an earlier cutoff removes it."""

    def list(self, folder: str) -> Iterator[FileInfo]: ...

    def delete(self, path: str) -> None: ...

    def delete_unused(self, path: str, cutoff: float) -> bool:
        """Delete a file unless it was written or touched since `cutoff`, and say whether it went."""
