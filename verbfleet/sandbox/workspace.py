"""The two folders of a sandbox that works on datasets: one that it may only read, and one to write in."""

import fcntl
import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from verbfleet.errors import Refusal, Unavailable

INPUTS, SCRATCH = "inputs", "scratch"
"""The sandbox starts in the folder above these two, and knows them by these names."""
JANITOR = ["/bin/sh", "-c", 'read -r _; exec rm -rf -- "$0"']
"""Removes a folder when its standard input closes, which the kernel sees to if the worker is killed."""


class Workspace:
    def __init__(self, root: Path) -> None:
        with disk_errors(root):
            root.mkdir(parents=True, exist_ok=True, mode=0o700)
            with _locked(root):
                _remove_abandoned(root)
                self.path = Path(tempfile.mkdtemp(dir=root)).absolute()
                self._lock = os.open(self.path, os.O_RDONLY)
                fcntl.flock(self._lock, fcntl.LOCK_EX)
            self.inputs, self.scratch = self.path / INPUTS, self.path / SCRATCH
            self.inputs.mkdir()
            self.scratch.mkdir()
            quiet = subprocess.DEVNULL
            self._janitor = subprocess.Popen(
                [*JANITOR, self.path],
                stdin=subprocess.PIPE,
                stdout=quiet,
                stderr=quiet,
                env={"PATH": os.defpath},
                start_new_session=True,
            )

    def seen_as(self, path: Path) -> Path:
        """A path as the sandbox names it."""
        return path.relative_to(self.path)

    def written_bytes(self) -> int:
        total = 0
        with suppress(FileNotFoundError), os.scandir(self.scratch) as files:
            for file in files:
                with suppress(FileNotFoundError):
                    total += file.stat(follow_symlinks=False).st_size
        return total

    @contextmanager
    def take(self, name: object) -> Iterator[BinaryIO]:
        """Open, and then remove, a file that the sandbox says it wrote. The name is not trusted."""
        path = self.scratch / Path(str(name)).name
        try:
            file = os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")
        except OSError:
            raise Refusal("the sandbox named a file that it did not write", code="sandbox_fault") from None
        with file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise Refusal("the sandbox wrote something other than a file", code="sandbox_fault")
            path.unlink()
            yield file

    def empty(self) -> None:
        """The two folders stay: the sandbox's rights are tied to them."""
        with disk_errors(self.path):
            for path in (*self.inputs.iterdir(), *self.scratch.iterdir()):
                path.unlink(missing_ok=True)  # The sandbox may be removing what it spilled.

    def remove(self) -> None:
        if self._janitor.returncode is None:
            self._janitor.communicate(b"\n")
            os.close(self._lock)


@contextmanager
def disk_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"the work folder {folder} (VERBFLEET_WORK_DIR) cannot be used: {error.strerror or error}"
        raise Unavailable(message, code="disk_unavailable") from None


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(handle)


def _remove_abandoned(root: Path) -> None:
    """What a power cut or a killed container left, which no janitor outlived."""
    for folder in root.iterdir():
        with suppress(OSError), _locked(folder, fcntl.LOCK_NB):
            shutil.rmtree(folder)
