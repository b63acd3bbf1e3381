"""`AsyncClient`: each method of `Client`, run on a thread."""

import math
import time
from collections.abc import Callable, Coroutine
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import anyio

from verbfleet.errors import Unavailable
from verbfleet.interfaces.client.client import Client
from verbfleet.schemas.job import Job

P = ParamSpec("P")
T = TypeVar("T")

FIRST_POLL_SECONDS = 0.01
MAX_POLL_SECONDS = 0.25


class _NeverWaits(Client):
    """Returns a job as it stands, so that no thread is held while it runs."""

    def wait(
        self, job: Job | str, *, timeout: float | None = None, watch: Callable[[Job], None] | None = None
    ) -> Job:
        # Not `job()`: with no broker, waiting is what makes this process run what is queued.
        return self._transport.wait(job.id if isinstance(job, Job) else job, 0.001)


def _threaded(
    method: Callable[Concatenate[Client, P], T],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await anyio.to_thread.run_sync(partial(method, self._client, *args, **kwargs))

    return call


def _waiting(
    method: Callable[Concatenate[Client, P], Job],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, Job]]:
    """For a method that submits and then waits."""
    submit = _threaded(method)

    @wraps(method)
    async def call(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> Job:
        timeout: Any = kwargs.get("timeout")
        return await self.wait(await submit(self, *args, **kwargs), timeout=timeout)

    return call


class AsyncClient:
    """`Client` for asyncio and Trio, with the same arguments. A wait holds no thread."""

    def __init__(self, *, actor: str | None = None, **settings: Any) -> None:
        self._client = _NeverWaits(actor=actor, **settings)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with anyio.CancelScope(shield=True):
            await self.close()

    async def wait(
        self, job: Job | str, *, timeout: float | None = None, watch: Callable[[Job], None] | None = None
    ) -> Job:
        """The job once it has ended or asks a question. Raises TimeoutError after `timeout` seconds."""
        if isinstance(job, Job) and job.ended:
            return job
        deadline, pause = time.monotonic() + (math.inf if timeout is None else timeout), FIRST_POLL_SECONDS
        read_at = time.monotonic()
        while True:
            try:
                found, read_at = await anyio.to_thread.run_sync(self._client.wait, job), time.monotonic()
            except Unavailable:  # Ridden out for two leases, as by `Client.wait`.
                if time.monotonic() > min(deadline, read_at + 2 * self._client._settings.lease_seconds):
                    raise
            else:
                if found.settled:
                    return found
                if time.monotonic() >= deadline:
                    raise TimeoutError(f"job {found.id} is still {found.state} after {timeout} seconds")
                if watch is not None:
                    watch(found)
            await anyio.sleep(max(min(pause, deadline - time.monotonic()), 0))
            pause = min(pause * 1.5, MAX_POLL_SECONDS)

    run = _waiting(Client.run)
    close = _threaded(Client.close)
    submit = _threaded(Client.submit)
    job = _threaded(Client.job)
    jobs = _threaded(Client.jobs)
    answer = _threaded(Client.answer)
    entries = _threaded(Client.entries)
    cancel = _threaded(Client.cancel)
    retry = _threaded(Client.retry)
    outputs = _threaded(Client.outputs)
    output = _threaded(Client.output)
    to_polars = _threaded(Client.to_polars)
    to_pandas = _threaded(Client.to_pandas)
    to_arrow = _threaded(Client.to_arrow)
    save_outputs = _threaded(Client.save_outputs)
    export_receipt = _threaded(Client.export_receipt)
    noun = _threaded(Client.noun)
    upload = _threaded(Client.upload)
    download = _threaded(Client.download)
    publish = _threaded(Client.publish)
    recipes = _threaded(Client.recipes)
    recipe = _threaded(Client.recipe)
    rollback = _threaded(Client.rollback)
    unpublish = _threaded(Client.unpublish)
    save_draft = _threaded(Client.save_draft)
    drafts = _threaded(Client.drafts)
    remove_draft = _threaded(Client.remove_draft)
    add_schedule = _threaded(Client.add_schedule)
    schedules = _threaded(Client.schedules)
    ticks = _threaded(Client.ticks)
    pause_schedule = _threaded(Client.pause_schedule)
    resume_schedule = _threaded(Client.resume_schedule)
    backfill = _threaded(Client.backfill)
    remove_schedule = _threaded(Client.remove_schedule)
    apply = _threaded(Client.apply)
    add_webhook = _threaded(Client.add_webhook)
    webhooks = _threaded(Client.webhooks)
    deliveries = _threaded(Client.deliveries)
    test_webhook = _threaded(Client.test_webhook)
    resend_to_webhook = _threaded(Client.resend_to_webhook)
    remove_webhook = _threaded(Client.remove_webhook)
    connections = _threaded(Client.connections)
    add_connection = _threaded(Client.add_connection)
    remove_connection = _threaded(Client.remove_connection)
    erase = _threaded(Client.erase)
    erase_scope = _threaded(Client.erase_scope)
