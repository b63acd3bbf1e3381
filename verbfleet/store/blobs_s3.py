"""Blobs in an S3 bucket. Credentials, region and endpoint come from the usual `AWS_` variables.

S3 can neither touch an object nor delete it on condition of its age, so two empty marks stand in. A
toucher writes `used/<path>` and then looks for `doomed/<path>`; a collector writes `doomed/<path>` and
then looks at `used/<path>`. Whichever comes second sees the other.
"""

import io
import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import IO, Any, BinaryIO

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store

from verbfleet.errors import Unavailable
from verbfleet.store.blobs_backend import Stored

PART_BYTES = 8 << 20
ABANDONED_SECONDS = 300
"""A `doomed` mark this old was left by a collector that died."""


class Bucket:
    def __init__(self, url: str) -> None:
        self.location = url
        self._stores: dict[int, S3Store] = {}

    @property
    def store(self) -> S3Store:
        """One for each process, since connections do not survive a fork."""
        if os.getpid() not in self._stores:
            self._stores[os.getpid()] = S3Store.from_url(
                self.location,
                client_options={
                    "allow_http": os.environ.get("AWS_ALLOW_HTTP", "").lower() in ("true", "1"),
                    "connect_timeout": "3s",
                    "read_timeout": "20s",
                    "timeout": "1h",
                },
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=15)},
            )
        return self._stores[os.getpid()]

    def open(self, path: str) -> BinaryIO | None:
        with self.faults(), suppress(FileNotFoundError):
            return io.BufferedReader(_Download(self, iter(self.store.get(path).stream(1 << 20))))
        return None

    @contextmanager
    def draft(self) -> Iterator["BucketDraft"]:
        with tempfile.SpooledTemporaryFile(PART_BYTES) as file:
            yield BucketDraft(self, file)

    def create(self, path: str, data: bytes) -> bool:
        with self.faults(), suppress(AlreadyExistsError):
            self.store.put(path, data, mode="create")
            return True
        return False

    def touch(self, path: str) -> bool:
        if self._modified(path) is None:
            return False
        with self.faults():
            self.store.put(f"used/{path}", b"")
        deadline = time.monotonic() + 5
        while self._doomed(path):
            if time.monotonic() > deadline:
                raise Unavailable(f"`verbfleet gc` is deciding about {path} in {self.location}; try again")
            time.sleep(0.05)
        return self._modified(path) is not None

    def list(self, folder: str) -> Iterator[Stored]:
        with self.faults():
            for page in self.store.list(folder, chunk_size=1000):
                for item in page:
                    yield Stored(item["path"], item["size"], item["last_modified"].timestamp())

    def delete(self, path: str) -> None:
        with self.faults(), suppress(FileNotFoundError):
            self.store.delete(path)

    def delete_unused(self, path: str, cutoff: float) -> bool:
        if not self.create(f"doomed/{path}", b""):
            if not self._doomed(path):
                self.delete(f"doomed/{path}")
            return False
        try:
            written = self._modified(path)
            # S3 rounds its times down to the second.
            if written is None or max(written, self._modified(f"used/{path}") or 0) + 1 > cutoff:
                return False
            self.delete(path)
            self.delete(f"used/{path}")
            return True
        finally:
            self.delete(f"doomed/{path}")

    def _doomed(self, path: str) -> bool:
        return (self._modified(f"doomed/{path}") or 0) > time.time() - ABANDONED_SECONDS

    def _modified(self, path: str) -> float | None:
        with self.faults(), suppress(FileNotFoundError):
            return self.store.head(path)["last_modified"].timestamp()
        return None

    @contextmanager
    def faults(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            raise Unavailable(f"the blob store {self.location} cannot be used: {_cause(error)}") from None


class BucketDraft:
    def __init__(self, bucket: Bucket, file: IO[bytes]) -> None:
        self._bucket = bucket
        self._file = file

    def write(self, data: bytes) -> None:
        with self._bucket.faults():
            self._file.write(data)

    def publish(self, path: str, *, durable: bool) -> None:
        with self._bucket.faults():
            small = self._file.tell() <= PART_BYTES
            self._file.seek(0)
            source = self._file.read() if small else self._file
            self._bucket.store.put(path, source, chunk_size=PART_BYTES, max_concurrency=4)


class _Download(io.RawIOBase):
    def __init__(self, bucket: Bucket, chunks: Iterator[Any]) -> None:
        self._bucket = bucket
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._rest:
            with self._bucket.faults():
                self._rest = memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count] = self._rest[:count]
        self._rest = self._rest[count:]
        return count


def _cause(error: Exception) -> str:
    """obstore follows its one-line summary with a dump, at the bottom of which is the reason."""
    text = str(error)
    reasons = re.findall(r'<Code>(\w+)</Code>|message: "([^"]+)"', text)
    summary = text.partition("\n")[0].partition("<?xml")[0].strip(": ")
    return f"{summary} ({''.join(reasons[-1])})" if reasons else summary
