"""The Linux calls that Python has no function for."""

import ctypes
import os
import sys
from typing import Any

PR_SET_PDEATHSIG = 1
PR_SET_DUMPABLE = 4
PR_SET_SECCOMP = 22
PR_SET_NO_NEW_PRIVS = 38


def call(function: str, *arguments: Any) -> int:
    """Call a function of the C library. Integers go as whole machine words, as the kernel reads them."""
    words = (ctypes.c_long(value) if isinstance(value, int) else value for value in arguments)
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def prctl(option: int, value: int, extra: Any = 0) -> None:
    if sys.platform == "linux":
        call("prctl", option, value, extra, 0, 0)
