"""Blobs in a folder, which several machines may share."""

import fcntl
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from verbfleet.errors import Unavailable
from verbfleet.store.blobs import checked_files
from verbfleet.store.blobs.backend import FileInfo

STAGING = "drafts"


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.location = str(self.root)

    def open(self, path: str) -> BinaryIO | None:
        with self.translate_errors(), suppress(FileNotFoundError):
            return (self.root / path).open("rb")
        return None

    @contextmanager
    def stage(self) -> Iterator["StagedFolderFile"]:
        path = self.root / STAGING / uuid.uuid4().hex
        with self.translate_errors():
            _make_folder(path.parent)
            file = path.open("xb")
        try:
            yield StagedFolderFile(self, path, file)
        finally:
            # On a full disk, closing fails again with what is still buffered.
            with suppress(OSError):
                file.close()
            with suppress(OSError):
                path.unlink()

    def create(self, path: str, data: bytes) -> bool:
        with self.stage() as staged:
            staged.write(data)
            return staged.publish_if_absent(path)

    def link(self, source: Path, path: str) -> bool:
        """Take over a finished file without copying it. False if it lies on another file system."""
        draft, target = self.root / STAGING / uuid.uuid4().hex, self.root / path
        with self.translate_errors():
            _make_folder(draft.parent)
            try:
                draft.hardlink_to(source)
            except OSError:
                return False
            sync(draft)
            _make_folder(target.parent)
            draft.replace(target)
            sync(target.parent)
            checked_files.mark_checked(target, target.stat())
        return True

    def touch(self, path: str) -> bool:
        target = self.root / path
        with self.translate_errors(), suppress(FileNotFoundError), target.open("rb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            checked_files.touch(target)
            return True
        return False

    def list(self, folder: str) -> Iterator[FileInfo]:
        with self.translate_errors():
            for parent, _, names in os.walk(self.root / folder):
                for path in (Path(parent, name) for name in names):
                    with suppress(FileNotFoundError):
                        status = path.stat()
                        yield FileInfo(
                            path.relative_to(self.root).as_posix(), status.st_size, status.st_mtime
                        )

    def delete(self, path: str) -> None:
        with self.translate_errors():
            (self.root / path).unlink(missing_ok=True)

    def delete_unused(self, path: str, cutoff: float) -> bool:
        target = self.root / path
        with self.translate_errors(), suppress(FileNotFoundError), target.open("r+b", buffering=0) as file:
            # The lock keeps a `touch` from landing between the look and the deletion.
            fcntl.flock(file, fcntl.LOCK_EX)
            if target.stat().st_mtime < cutoff:
                target.unlink()
                return True
        return False

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = error.strerror or error
            raise Unavailable(f"the blob folder {self.location} cannot be used: {cause}") from None


class StagedFolderFile:
    def __init__(self, folder: Folder, path: Path, file: BinaryIO) -> None:
        self._folder = folder
        self._path = path
        self._file = file

    def write(self, data: bytes) -> None:
        with self._folder.translate_errors():
            self._file.write(data)

    def publish(self, path: str, *, durable: bool) -> None:
        with self._placing(path, durable) as target:
            self._path.replace(target)

    def publish_if_absent(self, path: str) -> bool:
        with self._placing(path, durable=True) as target, suppress(FileExistsError):
            target.hardlink_to(self._path)
            return True
        return False

    @contextmanager
    def _placing(self, path: str, durable: bool) -> Iterator[Path]:
        target = self._folder.root / path
        with self._folder.translate_errors():
            self._file.flush()
            if durable:
                os.fsync(self._file)
            _make_folder(target.parent)
            yield target
            if durable:
                sync(target.parent)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
