"""What the step cache needs from its storage."""

from collections.abc import Mapping, Sequence
from typing import Protocol


class Cache(Protocol):
    """Bytes by key, for a while. No method raises: whatever cannot be read or written is a miss."""

    @property
    def secret(self) -> bytes:
        """The key that authenticates entries. It is never stored in the cache."""

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]: ...

    def set_many(self, items: Mapping[str, bytes]) -> None:
        """Store values of any size, replacing what was there."""

    def delete(self, keys: Sequence[str]) -> None: ...

    def lock(self, key: str, holder: str) -> bool:
        """Take the lock on `key` for one lease, or renew one's own. False while another holds it.

        True when the cache is unreachable, since work done twice is better than work not done.
        """

    def unlock(self, key: str, holder: str) -> None: ...
