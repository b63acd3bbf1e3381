"""Reading request bodies. One past its limit is refused as soon as that is known."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO, cast

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.requests import Request

from verbfleet.errors import Refusal, TooLarge, Unavailable
from verbfleet.interfaces.api.problems import Malformed, WrongMediaType
from verbfleet.schemas.canonical import parse_json

SPOOL_BYTES = 1 << 20
PARSE_AT_ONCE_BYTES = 16 << 10


async def read_body(request: Request, limit: int) -> bytes:
    remedy = "(VERBFLEET_MAX_REQUEST_BYTES); upload large inputs as blobs"
    return b"".join([chunk async for chunk in _chunks(request, limit, remedy)])


async def parse_body(body: bytes) -> Any:
    if not body:
        raise Malformed("the body is empty; send JSON")
    try:
        if len(body) <= PARSE_AT_ONCE_BYTES:
            return parse_json(body, "the body")
        return await run_in_threadpool(parse_json, body, "the body")
    except TooLarge:
        raise
    except Refusal as refusal:
        raise Malformed(refusal.message) from None


@asynccontextmanager
async def spooled(request: Request, limit: int, setting: str) -> AsyncIterator[BinaryIO]:
    """The body as a temporary file, so that a slow sender holds no thread."""
    with SpooledTemporaryFile(SPOOL_BYTES) as file:
        spool = UploadFile(cast(BinaryIO, file))
        try:
            async for chunk in _chunks(request, limit, f"({setting})"):
                await spool.write(chunk)
            await spool.seek(0)
        except OSError as error:
            raise Unavailable(
                f"cannot hold an upload in the temporary folder: {error.strerror}", code="disk_unavailable"
            ) from None
        yield spool.file


async def _chunks(request: Request, limit: int, remedy: str) -> AsyncIterator[bytes]:
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise WrongMediaType("send the content itself as the body, not a form: curl --data-binary @FILE")
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise WrongMediaType("Content-Encoding is not supported; a gzipped file can be uploaded as it is")
    too_large = TooLarge(f"the body is larger than the limit of {limit:,} bytes {remedy}")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    size = 0
    async for chunk in request.stream():
        size += len(chunk)
        if size > limit:
            raise too_large
        yield chunk
