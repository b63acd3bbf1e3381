"""Immutable files, named by the SHA-256 of their content within a scope.

A blob is stored compressed with zstd, unless it is Parquet, which a sandbox reads in place. Its first bytes
tell which. A compressed one ends in a frame that zstd skips, with a CRC-32 of the stored bytes and the pin,
so that a rerun can check the outputs that it reuses without unpacking them.
"""

import hashlib
import io
import re
import struct
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import zstandard

from verbfleet.errors import Misconfigured, NotFound, Refusal, TooLarge
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import is_pin, pin_of
from verbfleet.settings import Settings
from verbfleet.store.blobs.backend import Backend, StagedFile
from verbfleet.store.blobs.checked_files import is_checked, mark_checked
from verbfleet.store.blobs.folder import Folder

CHUNK_BYTES = 1 << 20
CHUNKS_AHEAD = 8
LARGE_BYTES = 4 << 20
FLEET_ID = "fleet-id"
PARQUET = b"PAR1"
INPUT_LIMIT = "VERBFLEET_MAX_INPUT_BYTES"

_CHECKSUM = struct.Struct("<8sI")
_SKIPPABLE_FRAME = struct.pack("<II", 0x184D2A56, 4)
_SCOPE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_PATH = re.compile(r"blobs/([^/]+)/[0-9a-f]{2}/([0-9a-f]{64})\.zst")


class Blob(NamedTuple):
    scope: str
    pin: str
    stored_bytes: int
    modified: float


class Blobs:
    """Safe to share between threads and across a fork."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def put(self, scope: str, data: bytes) -> str:
        pin = pin_of(data)
        if not self.reuse(scope, pin):
            with self.backend.stage() as staged:
                if data.startswith(PARQUET):
                    staged.write(data)
                else:
                    staged.write(packed := _compressor(len(data)).compress(data))
                    staged.write(_checksum_frame(zlib.crc32(packed), pin))
                self._publish(staged, scope, pin)
        return pin

    def put_parquet(self, scope: str, pin: str, path: Path) -> None:
        """Store a file whose pin the caller has just computed, and which nobody will write to."""
        if self.reuse(scope, pin):
            return
        if not (isinstance(self.backend, Folder) and self.backend.link(path, _path(scope, pin))):
            with path.open("rb") as file, self.backend.stage() as staged:
                while chunk := file.read(CHUNK_BYTES):
                    staged.write(chunk)
                self._publish(staged, scope, pin)

    def put_stream(
        self,
        scope: str,
        stream: BinaryIO,
        max_bytes: int,
        setting: str = INPUT_LIMIT,
        *,
        likely_new: bool = False,
    ) -> str:
        """Store the rest of `stream`. If it can seek, it is hashed first, in case it is there already.

        One that is `likely_new` goes straight to a folder, where a needless copy costs little.
        """
        size = 0
        if stream.seekable():
            start = stream.tell()
            size = stream.seek(0, io.SEEK_END) - start
            _require_within(size, max_bytes, setting)
            stream.seek(start)
        if stream.seekable() and not (likely_new and size > LARGE_BYTES and isinstance(self.backend, Folder)):
            digest = hashlib.sha256()
            for chunk in _chunks(stream, max_bytes, setting):
                digest.update(chunk)
            if self.reuse(scope, pin := f"sha256:{digest.hexdigest()}"):
                return pin
            stream.seek(start)

        # Hashed as it is written even so, because a file can change between two readings.
        digest, crc = hashlib.sha256(), 0
        compressor = _compressor(size).compressobj()
        is_plain = False
        chunks = _chunks(stream, max_bytes, setting)
        with self.backend.stage() as staged, closing(_hashing(chunks, digest.update)) as hashed:
            for number, chunk in enumerate(hashed):
                is_plain |= number == 0 and chunk.startswith(PARQUET)
                staged.write(packed := chunk if is_plain else compressor.compress(chunk))
                crc = crc if is_plain else zlib.crc32(packed, crc)
            pin = f"sha256:{digest.hexdigest()}"
            if not is_plain:
                staged.write(packed := compressor.flush())
                staged.write(_checksum_frame(zlib.crc32(packed, crc), pin))
            if not self.reuse(scope, pin):
                self._publish(staged, scope, pin)
        return pin

    def get(self, scope: str, pin: str) -> bytes:
        return b"".join(self.stream(scope, pin))

    def stream(self, scope: str, pin: str, *, trusting: bool = False) -> Generator[bytes, None, None]:
        """A missing blob raises at once. A damaged one raises in place of its last chunk.

        With `trusting`, a file that was checked lately is not hashed again.
        """
        file = self.backend.open(_path(scope, pin)) if is_pin(pin) else None
        if file is None:
            raise NotFound(f"there is no blob {clip(pin, 80)} in scope {scope!r}")
        was_checked = isinstance(self.backend, Folder) and is_checked(self.backend.root / _path(scope, pin))
        return self._checked(file, scope, pin, verify=not (trusting and was_checked))

    def plain_file(self, scope: str, pin: str) -> Path | None:
        """Where the blob lies, if it is an uncompressed file in a folder."""
        if (
            isinstance(self.backend, Folder)
            and is_pin(pin)
            and (file := self.backend.open(_path(scope, pin)))
        ):
            with file:
                return self.backend.root / _path(scope, pin) if _is_plain(file) else None
        return None

    def touch(self, scope: str, pin: str) -> bool:
        """Whether the blob is there. If so it counts as new again, which keeps `gc` from it."""
        return is_pin(pin) and self.backend.touch(_path(scope, pin))

    def reuse(self, scope: str, pin: str) -> bool:
        """As `touch`, but a damaged blob counts as missing, so that the caller stores it again."""
        if not self.touch(scope, pin):
            return False
        if not isinstance(self.backend, Folder):
            return self.is_intact(scope, pin)
        path = self.backend.root / _path(scope, pin)
        with self.backend.translate_errors(), suppress(FileNotFoundError):
            before = path.stat()
            if is_checked(path):
                return True
            if self.is_intact(scope, pin):
                mark_checked(path, before)
                return True
        return False

    def is_intact(self, scope: str, pin: str) -> bool:
        file = self.backend.open(_path(scope, pin))
        if file is None:
            return False
        crc, tail = 0, b""
        with file:
            is_plain = _is_plain(file)
            while not is_plain and (chunk := file.read(CHUNK_BYTES)):
                chunk = tail + chunk
                crc, tail = zlib.crc32(memoryview(chunk)[: -_CHECKSUM.size], crc), chunk[-_CHECKSUM.size :]
        if tail == _checksum_frame(crc, pin):
            return True
        try:  # Parquet has no checksum, and release 0.1.0 wrote none, so the content decides.
            for _ in self.stream(scope, pin):
                pass
        except NotFound:
            return False
        return True

    def list(self, scope: str | None = None) -> Iterator[Blob]:
        for stored in self.backend.list(_folder(scope) if scope else "blobs"):
            if found := _PATH.fullmatch(stored.path):
                owner = re.sub("!(.)", lambda letter: letter[1].upper(), found[1])
                yield Blob(owner, f"sha256:{found[2]}", stored.size, stored.modified)

    def delete_unused(self, scope: str, pin: str, cutoff: float) -> bool:
        """Delete a blob unless it was put or touched since `cutoff`, and say whether it went."""
        return self.backend.delete_unused(_path(scope, pin), cutoff)

    def delete_scope(self, scope: str) -> int:
        """Delete all of a scope's files, the damaged ones too. Returns how many blobs there were."""
        found = list(self.backend.list(_folder(scope)))
        beside = (
            file for area in ("damaged", "used") for file in self.backend.list(f"{area}/{_folder(scope)}")
        )
        for file in (*found, *beside):
            self.backend.delete(file.path)
        return len(found)

    def delete_damaged(self, scope: str, pin: str) -> None:
        self.backend.delete(f"damaged/{_path(scope, pin)}")

    def fleet_id(self) -> str | None:
        file = self.backend.open(FLEET_ID)
        if file is None:
            return None
        with file:
            return file.read().decode(errors="replace").strip()

    def claim_fleet_id(self, candidate: str) -> str:
        """The id of the fleet that these blobs belong to, which is `candidate` if none came before."""
        while (owner := self.fleet_id()) is None:
            self.backend.create(FLEET_ID, f"{candidate}\n".encode())
        return owner

    def _publish(self, staged: StagedFile, scope: str, pin: str) -> None:
        staged.publish(_path(scope, pin), durable=True)
        if isinstance(self.backend, Folder):
            with suppress(OSError):
                mark_checked(path := self.backend.root / _path(scope, pin), path.stat())

    def _checked(self, file: BinaryIO, scope: str, pin: str, verify: bool) -> Generator[bytes, None, None]:
        digest = hashlib.sha256()
        last_chunk = b""
        with file:
            plain = file if _is_plain(file) else zstandard.ZstdDecompressor().stream_reader(file)
            try:
                while chunk := plain.read(CHUNK_BYTES):
                    if last_chunk:
                        yield last_chunk
                    last_chunk = chunk
                    if verify:
                        digest.update(chunk)
            except zstandard.ZstdError:
                raise self._move_damaged(scope, pin) from None
        if verify and f"sha256:{digest.hexdigest()}" != pin:
            raise self._move_damaged(scope, pin)
        yield last_chunk

    def _move_damaged(self, scope: str, pin: str) -> NotFound:
        """Move a damaged blob out of the way, or storing its content again would never mend it."""
        path = _path(scope, pin)
        copy_file(self.backend, path, self.backend, f"damaged/{path}")
        self.backend.delete(path)
        return NotFound(
            f"the stored blob {pin} does not match its digest; send the file again, or restore a backup",
            code="blob_damaged",
        )


def open_blobs(settings: Settings) -> Blobs:
    url = settings.blob_url or str(settings.home / "blobs")
    scheme, separator, rest = url.partition("://")
    if not separator or scheme == "file":
        return Blobs(Folder(Path(rest or url).expanduser()))
    if scheme != "s3" or not re.fullmatch(r"[\w.-]+(/.*)?", rest):
        raise Misconfigured("VERBFLEET_BLOB_URL must be a folder or s3://bucket/prefix")
    try:
        from verbfleet.store.blobs.s3 import Bucket
    except ModuleNotFoundError:
        raise Misconfigured("blobs on S3 need an extra: pip install 'verbfleet[s3]'") from None
    return Blobs(Bucket(url))


def copy_file(source: Backend, path: str, target: Backend, new_path: str) -> None:
    """Copy a file as it is stored, if it is still there."""
    if file := source.open(path):
        with file, target.stage() as staged:
            while chunk := file.read(CHUNK_BYTES):
                staged.write(chunk)
            staged.publish(new_path, durable=True)


def _path(scope: str, pin: str) -> str:
    name = pin.removeprefix("sha256:")
    return f"{_folder(scope)}/{name[:2]}/{name}.zst"


def _folder(scope: str) -> str:
    if not _SCOPE.fullmatch(scope):
        raise Refusal(f"{clip(scope, 80)!r} is not a scope's name")
    return f"blobs/{scope_folder(scope)}"


def scope_folder(scope: str) -> str:
    """Scopes that differ only in case must stay apart on file systems that ignore it."""
    return re.sub("[A-Z]", lambda letter: f"!{letter[0].lower()}", scope)


def _checksum_frame(crc: int, pin: str) -> bytes:
    return _CHECKSUM.pack(_SKIPPABLE_FRAME, zlib.crc32(pin.encode(), crc))


def _is_plain(file: BinaryIO) -> bool:
    assert isinstance(file, io.BufferedReader)
    return file.peek(len(PARQUET)).startswith(PARQUET)


def _compressor(size: int) -> zstandard.ZstdCompressor:
    # A table that fits the processor's cache is quicker, and on rows of JSON tighter too.
    threads = 2 if size > LARGE_BYTES else 0
    tuned = zstandard.ZstdCompressionParameters.from_level(1, hash_log=10, min_match=7, threads=threads)
    return zstandard.ZstdCompressor(compression_params=tuned)


def _hashing(chunks: Iterator[bytes], update: Callable[[bytes], None]) -> Generator[bytes, None, None]:
    """Passes the chunks on. All but the first are hashed on another thread, and all are when it ends."""
    pending: deque[Future[None]] = deque()
    with ThreadPoolExecutor(1) as pool:
        for number, chunk in enumerate(chunks):
            if number:
                pending.append(pool.submit(update, chunk))
            else:
                update(chunk)
            if len(pending) > CHUNKS_AHEAD:
                pending.popleft().result()
            yield chunk


def _chunks(stream: BinaryIO, max_bytes: int, setting: str) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(CHUNK_BYTES):
        size += len(chunk)
        _require_within(size, max_bytes, setting)
        yield chunk


def _require_within(size: int, max_bytes: int, setting: str) -> None:
    if size > max_bytes:
        raise TooLarge(f"the file is larger than the limit of {max_bytes:,} bytes ({setting})")
