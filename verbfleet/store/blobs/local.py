"""Blobs as plain files on this machine, for a sandbox to read."""

import hashlib
import shutil
import time
import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from verbfleet.errors import TooLarge
from verbfleet.schemas.canonical import sha256
from verbfleet.settings import Settings
from verbfleet.store.blobs.checked_files import is_checked, mark_checked, touch
from verbfleet.store.blobs.store import CHUNK_BYTES, PARQUET, Blobs, scope_folder
from verbfleet.store.database.metadata import FleetMetadata

KEPT_SECONDS = 86_400
"""A copy that nobody has used for this long goes."""


@dataclass(frozen=True)
class LocalBlobs:
    """A Parquet blob in a folder on the same disk is linked. A remote one is copied, and the copy is kept."""

    blobs: Blobs
    settings: Settings
    scope: str
    pulse: Callable[[], None] = lambda: None

    def place(self, pin: str, target: Path, *, keep: bool = True, verify: bool = True) -> None:
        """Make `target` a file with the blob's content. It must not be written to: it may be the blob."""
        copy = self._copies / scope_folder(self.scope) / target.name
        for source in (self.blobs.plain_file(self.scope, pin), copy):
            if source and _link(source, target):
                self._require_within(target.stat().st_size)
                if not verify or self._matches(target, pin):
                    if source == copy:
                        touch(target)
                    return
                target.unlink()
        with target.open("x+b") as file, closing(self.blobs.stream(self.scope, pin, trusting=True)) as chunks:
            for chunk in chunks:
                self.pulse()
                file.write(chunk)
                self._require_within(file.tell())
            size = file.tell()
            file.seek(0)
            is_parquet = file.read(len(PARQUET)) == PARQUET
        if keep and is_parquet and size <= self.settings.local_copy_bytes:
            copy.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            copy.unlink(missing_ok=True)
            _link(target, copy)
            self._trim()

    @property
    def _copies(self) -> Path:
        return self.settings.work_path / "copies"

    def _matches(self, path: Path, pin: str) -> bool:
        if is_checked(path):
            return True
        digest, buffer, before = hashlib.sha256(), bytearray(CHUNK_BYTES), path.stat()
        with path.open("rb", buffering=0) as file:
            while size := file.readinto(buffer):
                self.pulse()
                digest.update(memoryview(buffer)[:size])
        if matches := f"sha256:{digest.hexdigest()}" == pin:
            mark_checked(path, before)
        return matches

    def _require_within(self, size: int) -> None:
        if size > (limit := self.settings.max_dataset_bytes):
            raise TooLarge(
                f"the file is larger than the limit of {limit:,} bytes (VERBFLEET_MAX_DATASET_BYTES)"
            )

    def _trim(self) -> None:
        """Drop the copies used longest ago. A job that is reading one has a link of its own."""
        found = []
        for path in self._copies.glob("*/*"):
            with suppress(FileNotFoundError):
                found.append((path.stat(), path))
        room = int(self.settings.local_copy_bytes)
        for status, path in sorted(found, key=lambda item: -item[0].st_mtime):
            room -= status.st_size
            if room < 0 or status.st_mtime < time.time() - KEPT_SECONDS:
                path.unlink(missing_ok=True)


class ErasedCopies:
    """Tells every machine, through the database, to drop its copies of a scope after an erasure."""

    def __init__(self, settings: Settings, metadata: FleetMetadata) -> None:
        self._copies = settings.work_path / "copies"
        self._metadata = metadata
        self._seen: dict[str, str | None] = {}

    def announce(self, scope: str) -> None:
        self._metadata.set(self._name(scope_folder(scope)), uuid.uuid4().hex)
        shutil.rmtree(self._copies / scope_folder(scope), ignore_errors=True)

    def drop(self) -> None:
        for folder in self._copies.glob("*"):
            erasure = self._metadata.get(self._name(folder.name))
            if erasure != self._seen.get(folder.name):
                shutil.rmtree(folder, ignore_errors=True)
                self._seen[folder.name] = erasure

    @staticmethod
    def _name(folder: str) -> str:
        return f"erasure:{sha256(folder.encode())}"


def _link(source: Path, target: Path) -> bool:
    try:
        target.hardlink_to(source)
    except OSError:
        return False
    return True
