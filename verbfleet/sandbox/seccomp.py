"""seccomp: which system calls a process may make, as a classic BPF program."""

import ctypes
import errno
import os
import struct
import sys

from verbfleet.sandbox.kernel import PR_SET_SECCOMP, prctl
from verbfleet.sandbox.syscalls import ARCHITECTURES, numbers_on

Instruction = tuple[int, int, int, int]
"""An operation, how many instructions to skip if it holds, how many if not, and its operand."""

LOAD, AND, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
NUMBER, ARCHITECTURE, ARGUMENTS = 0, 4, 16  # Offsets in the kernel's description of a call.
FILTER_MODE = 2

ALLOW: Instruction = (RETURN, 0, 0, 0x7FFF0000)
DENY: Instruction = (RETURN, 0, 0, 0x00050000 | errno.EPERM)
UNKNOWN: Instruction = (RETURN, 0, 0, 0x00050000 | errno.ENOSYS)
KILL: Instruction = (RETURN, 0, 0, 0x80000000)

CLONE3 = 435
WRITING = 0o1 | 0o2 | 0o100 | 0o1000  # O_WRONLY, O_RDWR, O_CREAT, O_TRUNC
CLONE_THREAD, CLONE_NAMESPACES = 0x00010000, 0x7E020000
FILE_LOCKS = (5, 6)  # F_GETLK and F_SETLK, neither of which waits. DuckDB locks what it writes.
MAP_SHARED = 0x01


def allow_computing_only(*, writing: bool = False) -> None:
    """Raises OSError where the kernel has no seccomp, or the table of calls does not cover this machine."""
    machine = os.uname().machine
    if machine not in ARCHITECTURES or sys.maxsize < 1 << 32:
        raise OSError(errno.ENOSYS, f"there is no table of system calls for {machine}")
    install(program(machine, os.getpid(), writing=writing))


def program(machine: str, pid: int, *, writing: bool = False) -> list[Instruction]:
    """With `writing`, files may be written. Which ones is for Landlock to say."""
    # Landlock before Linux 6.2 would let a file that is opened for reading be truncated.
    modes, mode_mask = ((0, 0o1, 0o2, 0o1001, 0o1002), 0o1003) if writing else ((0,), WRITING)
    narrowed = {
        "open": _only(1, *modes, mask=mode_mask),
        "openat": _only(2, *modes, mask=mode_mask),
        "clone": _only(0, CLONE_THREAD, mask=CLONE_THREAD | CLONE_NAMESPACES),
        # Shared pages can be held without counting as resident memory.
        "mmap": _only(3, 0, mask=MAP_SHARED),
        "tgkill": _only(0, pid),
        "prlimit64": _only(0, 0),
        # Duplicating a descriptor, and its flags. F_SETOWN, like FIOSETOWN, would signal another process.
        "fcntl": _only(1, 0, 1, 2, 3, 4, 1030, *(FILE_LOCKS if writing else ())),
        "ioctl": _only(1, 0x5401, 0x5421, 0x5451),  # TCGETS, FIONBIO, FIOCLEX
        # A thread's name. The parent-death signal stays as it is.
        "prctl": _only(0, 15, 16),
    }
    code = [(LOAD, 0, 0, ARCHITECTURE), (IF_EQUAL, 1, 0, ARCHITECTURES[machine]), KILL, (LOAD, 0, 0, NUMBER)]
    for name, number in numbers_on(machine, writing=writing).items():
        verdict = narrowed.get(name, [ALLOW])
        code += [(IF_EQUAL, 0, len(verdict), number), *verdict]
    # Told that a recent call is unknown, the C library falls back on an older one, which can be judged.
    return [*code, (IF_AT_LEAST, 0, 1, CLONE3), UNKNOWN, DENY]


def install(code: list[Instruction]) -> None:
    packed = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in code))
    prctl(PR_SET_SECCOMP, FILTER_MODE, struct.pack("@HP", len(code), ctypes.addressof(packed)))


def _only(argument: int, *values: int, mask: int = 0xFFFFFFFF) -> list[Instruction]:
    """Allow the call when the masked low half of that argument is one of the values."""
    tests = [(IF_EQUAL, len(values) - index, 0, value) for index, value in enumerate(values)]
    return [(LOAD, 0, 0, ARGUMENTS + 8 * argument), (AND, 0, 0, mask), *tests, DENY, ALLOW]
