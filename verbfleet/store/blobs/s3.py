"""Blobs in an S3 bucket. Credentials, region and endpoint are found as by the AWS command line.

S3 can neither touch an object nor delete it on condition of its age, so two empty marks stand in. A
toucher writes `used/<path>` and then looks for `doomed/<path>`; a collector writes `doomed/<path>` and
then looks at `used/<path>`. Whichever comes second sees the other.
"""

import io
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, BinaryIO

# Not obstore: once a process has used it, its forked children hang, and a worker's pool is forked.
import boto3
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from verbfleet.errors import Misconfigured, Unavailable
from verbfleet.store.blobs.backend import FileInfo

PART_BYTES = 8 << 20
ABANDONED_SECONDS = 300
"""A `doomed` mark this old was left by a collector that died."""

_CLIENT = Config(connect_timeout=3, read_timeout=10, retries={"mode": "standard", "total_max_attempts": 3})
_UPLOAD = TransferConfig(
    multipart_chunksize=PART_BYTES, max_concurrency=4, preferred_transfer_client="classic"
)
_ABSENT = ("404", "NoSuchKey")
_TAKEN = ("PreconditionFailed", "ConditionalRequestConflict")


class Bucket:
    def __init__(self, url: str) -> None:
        self.location = url
        self._name, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        self._clients: dict[int, Any] = {}

    @property
    def client(self) -> Any:
        """One for each process, since connections do not survive a fork."""
        if os.getpid() not in self._clients:
            self._clients[os.getpid()] = _new_client()
        return self._clients[os.getpid()]

    def key(self, path: str) -> dict[str, str]:
        return {"Bucket": self._name, "Key": self._prefix + path}

    def open(self, path: str) -> BinaryIO | None:
        with self.translate_errors(expected=_ABSENT):
            return io.BufferedReader(_Download(self, self.client.get_object(**self.key(path))["Body"]))
        return None

    @contextmanager
    def stage(self) -> Iterator["StagedObject"]:
        with tempfile.SpooledTemporaryFile(PART_BYTES) as file:
            yield StagedObject(self, file)

    def create(self, path: str, data: bytes) -> bool:
        with self.translate_errors(expected=_TAKEN):
            self.client.put_object(**self.key(path), Body=data, IfNoneMatch="*")
            return True
        return False

    def touch(self, path: str) -> bool:
        if self._modified(path) is None:
            return False
        with self.translate_errors():
            self.client.put_object(**self.key(f"used/{path}"), Body=b"")
        deadline = time.monotonic() + 5
        while self._being_deleted(path):
            if time.monotonic() > deadline:
                raise Unavailable(f"`verbfleet gc` is deciding about {path} in {self.location}; try again")
            time.sleep(0.05)
        return self._modified(path) is not None

    def list(self, folder: str) -> Iterator[FileInfo]:
        with self.translate_errors():
            pages = self.client.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self._name, Prefix=f"{self._prefix}{folder}/"):
                for item in page.get("Contents", ()):
                    path = item["Key"].removeprefix(self._prefix)
                    yield FileInfo(path, item["Size"], item["LastModified"].timestamp())

    def delete(self, path: str) -> None:
        with self.translate_errors(expected=_ABSENT):
            self.client.delete_object(**self.key(path))

    def delete_unused(self, path: str, cutoff: float) -> bool:
        if not self.create(f"doomed/{path}", b""):
            if not self._being_deleted(path):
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

    def _being_deleted(self, path: str) -> bool:
        return (self._modified(f"doomed/{path}") or 0) > time.time() - ABANDONED_SECONDS

    def _modified(self, path: str) -> float | None:
        with self.translate_errors(expected=_ABSENT):
            return float(self.client.head_object(**self.key(path))["LastModified"].timestamp())
        return None

    @contextmanager
    def translate_errors(self, expected: tuple[str, ...] = ()) -> Iterator[None]:
        """An S3 error with one of the `expected` codes only ends the block."""
        try:
            yield
        except (BotoCoreError, ClientError, OSError) as error:
            if not (isinstance(error, ClientError) and error.response["Error"].get("Code") in expected):
                raise Unavailable(f"the blob store {self.location} cannot be used: {error}") from None


def _new_client() -> Any:
    # boto3's default checksums are refused by many other vendors, and each blob has a digest anyway.
    names = ("request_checksum_calculation", "response_checksum_validation")
    checksums = Config(**{name: os.environ.get(f"AWS_{name.upper()}") or "when_required" for name in names})
    # boto3 itself reads only AWS_DEFAULT_REGION.
    session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
    try:
        return session.client("s3", config=_CLIENT.merge(checksums))
    except ValueError as error:
        raise Misconfigured(
            f"S3 cannot be used: {error}. AWS_ENDPOINT_URL must start with https:// or http://, "
            "and AWS_REGION must name a region"
        ) from None


class StagedObject:
    def __init__(self, bucket: Bucket, file: IO[bytes]) -> None:
        self._bucket = bucket
        self._file = file

    def write(self, data: bytes) -> None:
        with self._bucket.translate_errors():
            self._file.write(data)

    def publish(self, path: str, *, durable: bool) -> None:
        with self._bucket.translate_errors():
            self._file.seek(0)
            self._bucket.client.upload_fileobj(self._file, **self._bucket.key(path), Config=_UPLOAD)


class _Download(io.RawIOBase):
    """A response body that raises `Unavailable` when a read fails."""

    def __init__(self, bucket: Bucket, body: IO[bytes]) -> None:
        self._bucket = bucket
        self._body = body

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with self._bucket.translate_errors():
            chunk = self._body.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def readall(self) -> bytes:
        with self._bucket.translate_errors():
            return self._body.read()

    def close(self) -> None:
        self._body.close()
        super().close()
