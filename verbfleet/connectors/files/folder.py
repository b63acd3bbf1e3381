"""A folder that the workers can see."""

import errno
import os
import shutil
import stat
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from verbfleet.connectors.addresses import leads_into_the_fleet, local_path
from verbfleet.connectors.files.store import File, FileStore
from verbfleet.connectors.link import DENIED, SOURCE_NOT_FOUND, Link
from verbfleet.store.blobs.file_digests import SETTLED_SECONDS
from verbfleet.store.blobs.folder import sync

_LASTING = (
    errno.EACCES,
    errno.EPERM,
    errno.EROFS,
    errno.ENOTDIR,
    errno.EEXIST,
    errno.ELOOP,
    errno.ENAMETOOLONG,
)


class FolderStore(FileStore):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._root = local_path(link.connection.url).resolve()

    def find(self, name: str) -> File | None:
        with self._errors(name), suppress(FileNotFoundError, NotADirectoryError):
            return _file(name, self._path(name).stat())
        return None

    def walk(self, folder: str, start: str, depth: int | None) -> Iterator[File]:
        """A link to a folder is not followed, and the fleet's own files are passed over."""
        if not self._root.is_dir():
            raise self.link.refusal(f"there is no folder {self._root} where the job runs", SOURCE_NOT_FOUND)
        entries = []
        with self._errors(folder), suppress(FileNotFoundError, NotADirectoryError):
            entries = [entry for entry in os.scandir(self._path(folder)) if entry.name.startswith(start)]
        for entry in entries:
            name = f"{folder}/{entry.name}".lstrip("/")
            if self.link.reach.is_own_file(Path(entry.path)):
                continue
            if entry.is_dir(follow_symlinks=False):
                if depth != 1:
                    yield from self.walk(name, "", depth and depth - 1)
            else:
                with self._errors(name), suppress(FileNotFoundError):
                    yield from filter(None, [_file(name, entry.stat())])

    @contextmanager
    def open(self, file: File) -> Iterator[BinaryIO]:
        with self._errors(file.name), self._path(file.name).open("rb") as content:
            before = _version(os.fstat(content.fileno()))
            yield content
            if _version(os.fstat(content.fileno())) != before or file.version not in (None, before):
                raise self.link.failure(f"{file.name!r} changed while it was being read")

    @contextmanager
    def staged(self, name: str, content: BinaryIO, key: str) -> Iterator[Callable[[], None]]:
        target = self._path(name)
        if target.is_dir():
            raise self.link.refusal(f"{name!r} is a folder, so no file can take its place")
        draft = target.with_name(f".verbfleet-{key[:16]}-{uuid.uuid4().hex}")

        def publish() -> None:
            with self._errors(name):
                draft.replace(target)
                for folder in target.parents:
                    if folder.is_relative_to(self._root):
                        sync(folder)

        try:
            with self._errors(name):
                target.parent.mkdir(parents=True, exist_ok=True)
                # An earlier attempt's, which can then no longer publish it.
                for earlier in target.parent.glob(f".verbfleet-{key[:16]}-*"):
                    earlier.unlink(missing_ok=True)
                with draft.open("xb") as file:
                    shutil.copyfileobj(content, file)
                sync(draft)
                if target.exists():
                    shutil.copymode(target, draft)
            yield publish
        finally:
            with suppress(OSError):
                draft.unlink()

    def _path(self, name: str) -> Path:
        path = Path(os.path.realpath(self._root / name))
        if not path.is_relative_to(self._root):
            raise self.link.outside(name)
        if self.link.reach.is_own_file(path):
            raise leads_into_the_fleet(self.link.connection.name)
        return path

    @contextmanager
    def _errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            why = f"cannot use {name or self._root.name!r}: {error.strerror}"
            if error.errno in _LASTING:
                raise self.link.refusal(why, DENIED) from None
            raise self.link.failure(why) from None


def _file(name: str, status: os.stat_result) -> File | None:
    if not stat.S_ISREG(status.st_mode):
        return None
    settled = max(status.st_mtime, status.st_ctime) < time.time() - SETTLED_SECONDS
    return File(name, status.st_size, _version(status) if settled else None)


def _version(status: os.stat_result) -> str:
    """A device's number means something only on one machine."""
    identity = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return f"{os.uname().nodename}:{identity}"
