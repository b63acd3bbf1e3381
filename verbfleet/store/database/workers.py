"""Which workers are alive."""

import json
import re
from dataclasses import dataclass
from functools import cache

from sqlalchemy import case, delete, select

from verbfleet.schemas.packs import PackStatus
from verbfleet.store.database.connection import NOW, Database
from verbfleet.store.database.tables.workers import workers

FORGET_AFTER_SECONDS = 3600


@cache
def this_release() -> int:
    """The package's version as a number that SQL can compare: 1.2.3 is 1002003."""
    from importlib.metadata import version

    major, minor, patch = map(int, re.findall(r"\d+", version("verbfleet") + ".0.0")[:3])
    return major * 1_000_000 + minor * 1_000 + patch


def version_of(release: int) -> str:
    return f"{release // 1_000_000}.{release // 1_000 % 1_000}.{release % 1_000}"


@dataclass(frozen=True)
class WorkerInfo:
    id: str
    name: str
    queues: tuple[str, ...]
    concurrency: int
    release: int
    sandbox: str
    packs: tuple[PackStatus, ...] = ()
    node_sets: tuple[str, ...] = ()

    @property
    def provides(self) -> list[str]:
        """The `needs` of the jobs that it can run."""
        return [*(need for pack in self.packs for need in pack.provides), *self.node_sets]


class Workers:
    def __init__(self, database: Database) -> None:
        self._database = database

    def heartbeat(self, worker: WorkerInfo, lease_seconds: float) -> float:
        """Returns for how many seconds this worker's heartbeats have reached the database without a gap."""
        alive = {"seen_at": NOW, "alive_until": NOW + lease_seconds}
        # A shorter outage cannot have kept a healthy worker from renewing a lease in time.
        gap = workers.c.seen_at < NOW - lease_seconds * 0.7
        upsert = (
            self._database.insert(workers)
            .values(vars(worker) | {"queues": f" {' '.join(worker.queues)} "})
            .values(packs=json.dumps([pack.to_json() for pack in worker.packs]))
            .values(node_sets=" ".join(worker.node_sets))
            .values(started_at=NOW, steady_since=NOW, **alive)
            .on_conflict_do_update(
                index_elements=["id"],
                set_=alive | {"steady_since": case((gap, NOW), else_=workers.c.steady_since)},
            )
        )
        return float(self._database.run(upsert.returning(NOW - workers.c.steady_since))[0][0])

    def alive(self) -> list[WorkerInfo]:
        rows = self._database.run(select(workers).where(workers.c.alive_until > NOW).order_by(workers.c.name))
        return [
            WorkerInfo(
                row.id,
                row.name,
                tuple(row.queues.split()),
                row.concurrency,
                row.release,
                row.sandbox,
                tuple(map(PackStatus.model_validate, json.loads(row.packs or "[]"))),
                tuple((row.node_sets or "").split()),
            )
            for row in rows
        ]

    def remove(self, worker_id: str) -> None:
        self._database.run(delete(workers).where(workers.c.id == worker_id))

    def delete_dead(self) -> None:
        self._database.run(delete(workers).where(workers.c.alive_until < NOW - FORGET_AFTER_SECONDS))
