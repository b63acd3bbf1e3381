"""What a fleet is doing now, over all scopes. It is read from the database, so it needs no broker."""

import json

from pydantic import BaseModel
from sqlalchemy import func, select

from verbfleet.store.database.jobs import IS_OPEN
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.tables.receipts import receipts
from verbfleet.store.database.workers import this_release, version_of
from verbfleet.store.store import Store

RECENT_JOBS = 1000


class WorkerStatus(BaseModel):
    name: str
    version: str
    queues: list[str]
    concurrency: int
    running: int
    sandbox: str


class QueueStatus(BaseModel):
    name: str
    depth: int
    oldest_seconds: float | None
    """The age of its oldest queued job."""
    workers: int


class Reuse(BaseModel):
    """Over the runs among the newest jobs."""

    runs: int
    steps_run: int
    steps_reused: int
    hit_rate: float | None


class Unmet(BaseModel):
    """Queued jobs that no worker on their queue can take."""

    needs: str
    queue: str
    jobs: int


class Status(BaseModel):
    version: str
    """Of the release that reports this."""
    schema_revision: str | None
    workers: list[WorkerStatus]
    queues: list[QueueStatus]
    jobs: dict[str, int]
    """Open jobs by state."""
    cache: Reuse
    waiting_for: list[Unmet]


def fleet_status(store: Store) -> Status:
    query = select(jobs.c.state, jobs.c.worker, func.count().label("jobs")).where(IS_OPEN)
    groups = store.database.run(query.group_by(jobs.c.state, jobs.c.worker))
    running = {group.worker: group.jobs for group in groups if group.state == "running"}
    workers = [
        WorkerStatus(**vars(worker), version=version_of(worker.release), running=running.get(worker.name, 0))
        for worker in store.workers.alive()
    ]
    by_state = {
        state: sum(group.jobs for group in groups if group.state == state)
        for state in ("queued", "running", "waiting")
    }
    return Status(
        version=version_of(this_release()),
        schema_revision=store.database.revision(),
        workers=workers,
        queues=_queues(store, workers),
        jobs=by_state,
        cache=_reuse(store),
        waiting_for=_unmet(store),
    )


def _queues(store: Store, workers: list[WorkerStatus]) -> list[QueueStatus]:
    depths = {depth.queue: depth for depth in store.jobs.depths()}
    return [
        QueueStatus(
            name=name,
            depth=depths[name].jobs if name in depths else 0,
            oldest_seconds=round(depths[name].oldest_seconds, 1) if name in depths else None,
            workers=sum(name in worker.queues for worker in workers),
        )
        for name in sorted({*depths, *(queue for worker in workers for queue in worker.queues)})
    ]


def _unmet(store: Store) -> list[Unmet]:
    met = {
        (need, queue)
        for worker in store.workers.alive()
        for need in worker.provides
        for queue in worker.queues
    }
    query = select(jobs.c.needs, jobs.c.queue, func.count()).where(
        jobs.c.state == "queued", jobs.c.needs.is_not(None)
    )
    groups = store.database.run(query.group_by(jobs.c.needs, jobs.c.queue).order_by(jobs.c.needs))
    return [
        Unmet(needs=needs, queue=queue, jobs=count)
        for needs, queue, count in groups
        if (needs, queue) not in met
    ]


def _reuse(store: Store) -> Reuse:
    newest = select(jobs.c.id).order_by(jobs.c.seq.desc()).limit(RECENT_JOBS)
    rows = store.database.run(select(receipts.c.receipt).where(receipts.c.job_id.in_(newest)))
    runs = [json.loads(row.receipt) for row in rows]
    ran, reused = (sum(len(run[key]) for run in runs) for key in ("executed_steps", "memo_hits"))
    rate = round(reused / (ran + reused), 4) if ran + reused else None
    return Reuse(runs=len(runs), steps_run=ran, steps_reused=reused, hit_rate=rate)
