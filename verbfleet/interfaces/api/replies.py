"""Responses that several routes give."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import anyio
from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from verbfleet.errors import VerbfleetError
from verbfleet.interfaces.api.dependencies import waiters_of
from verbfleet.jobs.service import JobService
from verbfleet.schemas.job import Job

JOB_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"model": Job, "description": "The job has ended. Its `state` and `outcome` say how."},
    202: {"model": Job, "description": "The job is queued, running or waiting."},
}


async def accepted(request: Request, service: JobService, job: Job, seconds: float) -> Response:
    """For a job that this request made or changed."""
    job = await waited(request, service, job, seconds)
    location = {"Location": f"/v1/jobs/{job.id}"}
    return Response(job.model_dump_json(), 200 if job.ended else 202, location, "application/json")


async def waited(request: Request, service: JobService, job: Job, seconds: float) -> Job:
    """Wait for the job. If the caller hangs up or the database is down, return it as last read."""
    if job.settled or not seconds:
        return job
    async with anyio.create_task_group() as group:

        async def until_hung_up() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            group.cancel_scope.cancel()

        group.start_soon(until_hung_up)
        with suppress(VerbfleetError):
            job = await waiters_of(request).wait(service, job, seconds)
        group.cancel_scope.cancel()
    return job


def written_by(write: Callable[[Path], object]) -> Iterator[bytes]:
    with tempfile.TemporaryDirectory(prefix="verbfleet-") as folder:
        write(path := Path(folder) / "download")
        file = path.open("rb")
    with file:  # Its name is gone, so nothing stays behind if the caller hangs up.
        yield from iter(lambda: file.read(1 << 20), b"")


def download(chunks: Iterator[bytes], file_name: str, media_type: str) -> Response:
    """Never shown as a page. The first chunk is read now, while a fault can still become a problem."""
    safe_name = re.sub(r"[^A-Za-z0-9_.-]", "_", file_name)
    headers = {
        "Content-Disposition": f'attachment; filename="{safe_name}"',
        "Content-Security-Policy": "default-src 'none'; sandbox",
    }
    return StreamingResponse(chain([next(chunks, b"")], chunks), headers=headers, media_type=media_type)
