"""Landlock: which files a process may open. It needs Linux 5.13, and no privileges."""

import os
import stat
import struct
from collections.abc import Iterable
from pathlib import Path

from verbfleet.sandbox.kernel import call

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446  # The same on every architecture.
ASK_VERSION = PATH_BENEATH = 1
READ_FILE, READ_DIR = 1 << 2, 1 << 3
WRITE_FILE, REMOVE_FILE, MAKE_FILE, TRUNCATE = 1 << 1, 1 << 5, 1 << 8, 1 << 14
FILE_RIGHTS = {1: 13, 2: 14, 3: 15, 4: 15, 5: 16}
"""How many rights over files each version of Landlock knows."""


def allow_only(readable: Iterable[Path], listable: Iterable[Path], writable: Iterable[Path] = ()) -> None:
    """Raises OSError where the kernel has no Landlock. Paths that do not exist are passed over."""
    version = call("syscall", CREATE_RULESET, None, 0, ASK_VERSION)
    files = (1 << FILE_RIGHTS[min(version, 5)]) - 1
    tcp = 0b11 if version >= 4 else 0
    signals_and_abstract_sockets = 0b11 if version >= 6 else 0
    denied = struct.pack("=QQQ", files, tcp, signals_and_abstract_sockets)
    ruleset = call("syscall", CREATE_RULESET, denied, len(denied), 0)
    try:
        for path in readable:
            _allow(ruleset, path, READ_FILE | READ_DIR)
        for path in listable:
            _allow(ruleset, path, READ_DIR)
        for path in writable:  # Plain files only: no folder, link, pipe or socket.
            _allow(
                ruleset,
                path,
                files & (READ_FILE | READ_DIR | WRITE_FILE | REMOVE_FILE | MAKE_FILE | TRUNCATE),
            )
        call("syscall", RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _allow(ruleset: int, path: Path, rights: int) -> None:
    try:
        handle = os.open(path, os.O_PATH)
    except OSError:
        return
    try:
        if not stat.S_ISDIR(os.fstat(handle).st_mode):
            rights &= READ_FILE
        if rights:
            call("syscall", ADD_RULE, ruleset, PATH_BENEATH, struct.pack("=Qi", rights, handle), 0)
    finally:
        os.close(handle)
