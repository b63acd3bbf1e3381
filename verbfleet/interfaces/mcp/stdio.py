"""Serving one agent over standard input and output, with its own machine's files at hand."""

import math
import time
from collections.abc import Iterable
from typing import Any

from anyio import CapacityLimiter, to_thread
from mcp.server.stdio import stdio_server

from verbfleet.interfaces.client.transport import Transport
from verbfleet.interfaces.mcp.base import Access
from verbfleet.interfaces.mcp.files import SaveOutput, UploadFile
from verbfleet.interfaces.mcp.queries import DescribeFile
from verbfleet.interfaces.mcp.server import create_server
from verbfleet.schemas.job import Job
from verbfleet.workflow.verb import Verb

SLICE_SECONDS = 1
"""A thread cannot be interrupted, so this is how long a cancelled call lingers."""


async def serve_stdio(transport: Transport, verbs: Iterable[Verb[Any]]) -> None:
    """Until standard input closes. Meanwhile the SDK sends whatever else is printed to standard error."""
    waiters = CapacityLimiter(math.inf)

    async def wait(job: Job, seconds: float) -> Job:
        deadline = time.monotonic() + seconds
        while not job.settled and (left := deadline - time.monotonic()) > 0:
            job = await to_thread.run_sync(transport.wait, job.id, min(left, SLICE_SECONDS), limiter=waiters)
        return job

    server = create_server(
        verbs, lambda _: Access(transport, wait), more_tools=[DescribeFile, UploadFile, SaveOutput]
    )
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
