"""A sandbox child confines itself here, while it still has one thread. None of it can be undone."""

import contextlib
import ctypes
import os
import resource
import struct
import sys
from collections.abc import Sequence
from pathlib import Path

from verbfleet.sandbox import kernel, landlock, seccomp

CONFINED = "landlock+seccomp"
"""The level at which both layers hold. The others are `landlock`, `seccomp` and `process`."""

LIBRARIES = (
    "polars",
    "_polars_runtime_32",
    "fastexcel",
    "duckdb",
    "_duckdb",
    "tzdata",
    "charset_normalizer",
    "fsspec",
    "regex",
)
ENVIRONMENT = {
    "HOME": "/nonexistent",
    "LC_ALL": "C.UTF-8",
    # Freed memory is kept for the next step, because the kernel is slow to hand out fresh pages.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "_RJEM_MALLOC_CONF": "dirty_decay_ms:10000",
    "POLARS_OOC_MEMORY_BUDGET_FRACTION": "1000",  # Polars never spills to disk.
    "PYTHONTZPATH": "",  # Time zones come from tzdata, whose version a receipt names.
}
PACKAGE = Path(__file__).parents[1]
SHARED_OBJECTS = (
    "/lib",
    "/lib64",
    "/usr/lib",
    "/usr/lib64",
    "/usr/local/lib",
    "/nix/store",
    "/etc/ld.so.cache",
)
MACHINE_SIZE = (
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/proc/self/cgroup",
    "/proc/self/maps",
    "/proc/self/mountinfo",
    "/proc/stat",
    "/proc/sys/vm/overcommit_memory",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/sys/kernel/mm/transparent_hugepage",
)
"""What Polars and its allocator size their pools by."""

MAX_OPEN_FILES = 256
CAPABILITIES_VERSION = 0x20080522
CAP_DAC_READ_SEARCH = 1 << 2


def confine(library_folders: Sequence[str], disk_bytes: int | None = None, packs: Sequence[str] = ()) -> str:
    """Apply every layer that this kernel has, and return the level.

    With `disk_bytes`, the current folder is a workspace: the child may read its inputs, and write files of
    up to that size in its scratch folder. `packs` are the packages of packs and of their dependencies.
    """
    inputs, scratch = ([Path("inputs")], [Path("scratch")]) if disk_bytes else ([], [])
    if disk_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (disk_bytes, disk_bytes))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform != "linux":
        return "process"
    open_files = min(MAX_OPEN_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, open_files))
    folders = [Path(folder) for folder in library_folders]
    code, system = readable_paths(folders)
    code += filter(Path.exists, map(Path, packs))
    folders += {Path(path).parent for path in packs}
    kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    _drop_capabilities(code)
    layers = []
    with contextlib.suppress(OSError):
        landlock.allow_only([*code, *system, *inputs], listable=folders, writable=scratch)
        layers.append("landlock")
    with contextlib.suppress(OSError):
        seccomp.allow_computing_only(writing=bool(scratch))
        layers.append("seccomp")
    return "+".join(layers) or "process"


def readable_paths(library_folders: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """All that a confined child can read: its code, and the system's files."""
    libraries = (path for folder in library_folders for path in _libraries(folder))
    system = [Path(sys.base_exec_prefix, sys.platlibdir), *map(Path, SHARED_OBJECTS + MACHINE_SIZE)]
    return [PACKAGE, Path(os.__file__).parent, *libraries], system


def _libraries(folder: Path) -> list[Path]:
    """A folder that is not Python's own, as after `pip install --target .`, may hold the project's files."""
    if folder.name in ("site-packages", "dist-packages"):
        return [folder]
    return [
        path
        for name in LIBRARIES
        for path in folder.glob(f"*{name}*")
        if path.is_dir() or path.suffix == ".so"
    ]


def _drop_capabilities(code: Sequence[Path]) -> None:
    """Root may run from another user's private folder. It then keeps the right to read, within Landlock."""
    header = ctypes.create_string_buffer(struct.pack("=Ii", CAPABILITIES_VERSION, 0))
    held = ctypes.create_string_buffer(24)
    kernel.call("capget", header, held)
    reading = struct.unpack("=6I", held)[1] & CAP_DAC_READ_SEARCH

    def keep(effective: int, permitted: int) -> None:
        kernel.call("capset", header, struct.pack("=6I", effective, permitted, 0, 0, 0, 0))

    keep(0, reading)
    try:
        for path in code:
            os.close(os.open(path, os.O_RDONLY))
    except PermissionError:
        keep(reading, reading)
    else:
        keep(0, 0)
