"""The filter for both architectures, whichever this machine is."""

import ctypes
import ctypes.util
import errno
import struct

import pytest

from tests.support.reference import missing
from verbfleet.sandbox import seccomp
from verbfleet.sandbox.syscalls import ARCHITECTURES, NUMBERS, WRITING_NUMBERS, numbers_on

PID = 4321
ALLOWED, DENIED, UNKNOWN, KILLED = 0x7FFF0000, 0x50000 | errno.EPERM, 0x50000 | errno.ENOSYS, 0x80000000

pytestmark = pytest.mark.parametrize("machine", ARCHITECTURES)


@pytest.fixture
def number_of(machine):
    """As libseccomp has it. A call that the machine lacks has a negative number."""
    library = ctypes.CDLL(ctypes.util.find_library("seccomp") or missing("libseccomp is not installed"))
    token = library.seccomp_arch_resolve_name(machine.encode())
    assert token & 0xFFFFFFFF == ARCHITECTURES[machine]
    return lambda name: library.seccomp_syscall_resolve_name_arch(token, name.encode())


def verdict(machine, number, *arguments, architecture=None, writing=False):
    call = struct.pack(
        "<IIQ6Q", number, architecture or ARCHITECTURES[machine], 0, *(*arguments, *[0] * 6)[:6]
    )
    code, at, held = seccomp.program(machine, PID, writing=writing), 0, 0
    while True:
        operation, if_so, if_not, operand = code[at]
        at += 1
        if operation == seccomp.RETURN:
            return operand
        if operation == seccomp.LOAD:
            (held,) = struct.unpack_from("<I", call, operand)
        elif operation == seccomp.AND:
            held &= operand
        else:
            holds = held == operand if operation == seccomp.IF_EQUAL else held >= operand
            at += if_so if holds else if_not


def test_the_table_agrees_with_libseccomp(machine, number_of):
    assert numbers_on(machine) == {name: number_of(name) for name in NUMBERS if number_of(name) >= 0}


def test_a_child_with_a_scratch_folder_gains_only_the_calls_that_write_files(machine, number_of):
    gained = {n for n in range(600) if verdict(machine, n, writing=True) != verdict(machine, n)}
    assert gained == {number_of(name) for name in WRITING_NUMBERS if number_of(name) >= 0}
    flags = {0o1101: ALLOWED, 0o102: ALLOWED, 0o1000: DENIED, 0o1003: DENIED}
    assert {f: verdict(machine, number_of("openat"), 0, 0, f, writing=True) for f in flags} == flags


def test_nothing_outside_the_table_is_allowed(machine):
    others = {*range(600), 0x40000000} - {*numbers_on(machine).values()}
    assert {verdict(machine, number) for number in others} == {DENIED, UNKNOWN}
    assert verdict(machine, 3, architecture=0x40000003) == KILLED


def test_calls_are_narrowed_by_their_arguments(machine, number_of):
    for wanted, name, *arguments in [
        (ALLOWED, "clone", 0x3D0F00),
        (DENIED, "clone", 0x1200011),
        (DENIED, "clone", 0x3D0F00 | 0x10000000),
        (UNKNOWN, "clone3"),
        (ALLOWED, "openat", 0, 0, 0o2000000),
        (DENIED, "openat", 0, 0, 0o1000),
        (ALLOWED, "tgkill", PID),
        (DENIED, "tgkill", PID + 1),
        (DENIED, "prlimit64", PID + 1),
        (ALLOWED, "fcntl", 3, 1030),
        (DENIED, "fcntl", 3, 8),
        (DENIED, "ioctl", 3, 0x8901),
        (DENIED, "prctl", 1),
        (ALLOWED, "mmap", 0, 4096, 3, 0x22),
        (DENIED, "mmap", 0, 4096, 3, 0x21),
        *(
            (DENIED, name)
            for name in ("socket", "execve", "kill", "ptrace", "memfd_create", "io_uring_setup")
        ),
    ]:
        assert verdict(machine, number_of(name), *arguments) == wanted, (name, arguments)
