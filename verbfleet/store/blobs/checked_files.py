"""Notes on a large file that it matched its digest, so that the next jobs need not read all of it again.

The note is an extended attribute that holds the file's modification time, so any write voids it. It expires,
because a disk can also spoil a file without a write. Where there are no such attributes, nothing is noted.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

ATTRIBUTE = "user.verbfleet.checked"
LEAST_BYTES = 1 << 20
"""A smaller file is checked every time."""
VALID_SECONDS = 3600


def is_checked(path: Path) -> bool:
    return _checked_at(path) > time.time() - VALID_SECONDS


def mark_checked(path: Path, before: os.stat_result) -> None:
    """`before` is the file's status from before its content was read."""
    with suppress(OSError):
        if before.st_size >= LEAST_BYTES and path.stat().st_mtime_ns == before.st_mtime_ns:
            _touch(path, time.time())


def touch(path: Path) -> None:
    """Set its modification time to now, and keep its note."""
    _touch(path, _checked_at(path))


def _touch(path: Path, checked_at: float) -> None:
    os.utime(path)
    with suppress(OSError, AttributeError):
        if checked_at:
            # The kernel's clock ticks coarsely, and a write within this tick must still change the time.
            os.utime(path, ns=(now := path.stat().st_mtime_ns + 1, now))
            os.setxattr(path, ATTRIBUTE, f"{now} {checked_at}".encode())


def _checked_at(path: Path) -> float:
    with suppress(OSError, AttributeError, ValueError):
        modified, checked_at = os.getxattr(path, ATTRIBUTE).split()
        return float(checked_at) if int(modified) == path.stat().st_mtime_ns else 0
    return 0
