"""Nouns and blobs: what requests name by pin."""

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from verbfleet.errors import NotFound
from verbfleet.interfaces.api.bodies import spooled
from verbfleet.interfaces.api.dependencies import Service, authenticator_of, json_of
from verbfleet.interfaces.api.openapi import BYTES, content, takes
from verbfleet.interfaces.api.replies import download
from verbfleet.jobs.service import upload_limit
from verbfleet.schemas.base import Pin
from verbfleet.schemas.job import Report

router = APIRouter(prefix="/v1", tags=["nouns and blobs"])

OCTETS = "application/octet-stream"


class Stored(Report):
    pin: Pin


@router.post("/nouns", status_code=201, openapi_extra=takes({}))
async def put_noun(request: Request, response: Response, service: Service) -> Stored:
    """Store a JSON document, such as a recipe. Its pin can then stand for it in any request field."""
    pin = await run_in_threadpool(service.put_noun, await json_of(request))
    response.headers["Location"] = f"/v1/nouns/{pin}"
    return Stored(pin=pin)


@router.get("/nouns/{pin}")
def get_noun(pin: str, service: Service) -> Response:
    """The document as canonical JSON, whose SHA-256 is its pin."""
    return Response(service.noun(pin), media_type="application/json")


@router.post("/blobs", status_code=201, openapi_extra=takes(BYTES, OCTETS))
async def upload_blob(
    request: Request, response: Response, service: Service, dataset: bool = False
) -> Stored:
    """Store the body as a file. Among a run's inputs, `{"$blob": pin}` then stands for it.

    With `dataset`, the limit is that of a file that a SQL step reads.
    """
    async with spooled(request, *upload_limit(authenticator_of(request).fleet.settings, dataset)) as file:
        pin = await run_in_threadpool(service.upload, file, dataset=dataset)
    response.headers["Location"] = f"/v1/blobs/{pin}"
    return Stored(pin=pin)


@router.head("/blobs/{pin}", response_class=Response)
def has_blob(pin: str, service: Service) -> None:
    """Succeeds if the file with this SHA-256 need not be uploaded again."""
    if not service.keep_blob(pin):
        raise NotFound("there is no such blob")


@router.get("/blobs/{pin}", response_class=Response, responses={200: content(BYTES, OCTETS)})
def download_blob(pin: str, service: Service) -> Response:
    return download(service.blob(pin), pin.removeprefix("sha256:"), OCTETS)
