"""A prefix in an S3 bucket."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from typing import Any, BinaryIO

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, ParamValidationError

from verbfleet.connectors.addresses import S3Address, leads_into_the_fleet
from verbfleet.connectors.files.store import File, FileStore
from verbfleet.connectors.link import DENIED, SOURCE_NOT_FOUND, UNREACHABLE, Link
from verbfleet.connectors.staging import size_of

PART_BYTES = 16 << 20
MAX_PARTS = 10_000
CONFIG = Config(
    connect_timeout=10,
    read_timeout=60,
    retries={"mode": "standard", "total_max_attempts": 3},
    # boto3's default checksums are refused by many other vendors.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)


class BucketStore(FileStore):
    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._address = S3Address.of(link.connection.url)
        with self._errors():
            environment = tuple(sorted(item for item in os.environ.items() if item[0].startswith("AWS_")))
            self._client = _client(self._address, link.secret, os.getpid(), environment)

    def find(self, name: str) -> File | None:
        with self._errors():
            try:
                found = self._client.head_object(**self._key(name))
            except ClientError as error:
                # A HEAD reply has no body to give the reason, which the listing that follows does.
                if _status(error) in (400, 403, 404):
                    return None
                raise
        return File(name, found["ContentLength"], self._version(name, found["ETag"]))

    def walk(self, folder: str, start: str, depth: int | None) -> Iterator[File]:
        bucket, prefix = self._address[:2]
        asked = {"Bucket": bucket, "Prefix": prefix + f"{folder}/".lstrip("/") + start}
        asked |= {"Delimiter": "/"} if depth == 1 else {}
        with self._errors():
            for page in self._client.get_paginator("list_objects_v2").paginate(**asked):
                for found in page.get("Contents", ()):
                    if not (
                        found["Key"].endswith("/") or self.link.reach.is_own_object(bucket, found["Key"])
                    ):
                        name = found["Key"].removeprefix(prefix)
                        yield File(name, found["Size"], self._version(name, found["ETag"]))

    @contextmanager
    def open(self, file: File) -> Iterator[BinaryIO]:
        etag = (file.version or "").rpartition("\n")[2]
        asked = self._key(file.name) | {"IfMatch": etag}
        with self._errors(), closing(self._client.get_object(**asked)["Body"]) as body:
            yield body

    @contextmanager
    def staged(self, name: str, content: BinaryIO, key: str) -> Iterator[Callable[[], None]]:
        """A multipart upload, which nobody sees until it is completed."""
        client, parts = self._client, list[dict[str, Any]]()
        with self._errors():
            upload = self._key(name)
            upload["UploadId"] = client.create_multipart_upload(**upload)["UploadId"]

        def publish() -> None:
            with self._errors():
                client.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})
            upload.clear()

        try:
            size = max(PART_BYTES, size_of(content) // MAX_PARTS + 1)
            while (data := content.read(size)) or not parts:
                self.link.pulse()
                with self._errors():
                    sent = client.upload_part(**upload, PartNumber=len(parts) + 1, Body=data)
                parts.append({"PartNumber": len(parts) + 1, "ETag": sent["ETag"]})
            yield publish
        finally:
            if upload:
                with suppress(BotoCoreError, ClientError):
                    client.abort_multipart_upload(**upload)

    def _key(self, name: str) -> dict[str, str]:
        bucket, key = self._address.bucket, self._address.prefix + name
        if self.link.reach.is_own_object(bucket, key):
            raise leads_into_the_fleet(self.link.connection.name)
        return {"Bucket": bucket, "Key": key}

    def _version(self, name: str, etag: str) -> str:
        return f"{self._client.meta.endpoint_url}\n{self.link.connection.url}\n{name}\n{etag}"

    @contextmanager
    def _errors(self) -> Iterator[None]:
        link = self.link
        try:
            yield
        except ClientError as error:
            found = error.response["Error"]
            why = f"S3 answered {found.get('Code')}: {found.get('Message')}"
            if found.get("Code") == "NoSuchBucket":
                raise link.refusal(f"there is no bucket {self._address.bucket!r}", SOURCE_NOT_FOUND) from None
            if _status(error) in (301, 400, 401, 403) and found.get("Code") != "RequestTimeout":
                raise link.refusal(why, DENIED) from None
            raise link.failure(
                "a file changed while it was being read" if _status(error) == 412 else why
            ) from None
        except NoCredentialsError:
            why = (
                "it has no key, and the worker no AWS credentials; use s3://KEY_ID@bucket with --password-env"
            )
            raise link.refusal(why, DENIED) from None
        except (ParamValidationError, ValueError) as error:
            raise link.refusal(str(error)) from None
        except BotoCoreError as error:
            raise link.failure(str(error), UNREACHABLE) from None


@lru_cache(maxsize=8)
def _client(address: S3Address, secret: str | None, *_: object) -> Any:
    """One takes a tenth of a second to make. It does not survive a fork, or follow the environment."""
    region = address.region or os.environ.get("AWS_REGION") or None
    session = boto3.Session(address.key_id, secret, region_name=region)
    return session.client("s3", endpoint_url=address.endpoint, config=CONFIG)


def _status(error: ClientError) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])
