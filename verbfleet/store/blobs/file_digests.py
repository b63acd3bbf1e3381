"""Remembers the pins of local files, so that a file that has not changed is not read again."""

import os
import time
import zlib
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG

from verbfleet.schemas.canonical import is_pin

SETTLED_SECONDS = 2
"""A file that changed more recently could change again without its times showing it."""
SLOTS = 1 << 16
"""Each file has one slot, which another may take over. That bounds the folder with no upkeep."""

_in_memory: dict[int, str] = {}


class FileDigests:
    """Kept in this process, and under the home folder if there is one."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "digests"

    def get(self, status: os.stat_result) -> str | None:
        records = [_in_memory.get(_slot(status), "")]
        with suppress(OSError):
            records.append(str((self._folder / str(_slot(status))).readlink()))
        pins = (record.removeprefix(_version(status)) for record in records)
        return next(filter(is_pin, pins), None)

    def put(self, before: os.stat_result, after: os.stat_result, pin: str) -> None:
        """`before` and `after` are the file's status on either side of reading it."""
        changed = max(after.st_mtime, after.st_ctime)
        if not S_ISREG(after.st_mode) or not after.st_size:  # A pipe, or a file of /proc.
            return
        if _version(before) != _version(after) or changed > time.time() - SETTLED_SECONDS:
            return
        record = _in_memory[_slot(after)] = _version(after) + pin
        with suppress(OSError):  # A link is written at once, and takes no block of the disk.
            self._folder.mkdir(exist_ok=True)
            (slot := self._folder / str(_slot(after))).unlink(missing_ok=True)
            slot.symlink_to(record)


def _slot(status: os.stat_result) -> int:
    return (zlib.crc32(str(status.st_dev).encode()) + status.st_ino) % SLOTS


def _version(status: os.stat_result) -> str:
    return f"{status.st_dev} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} "
