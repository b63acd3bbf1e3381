"""Heavy partitions on two real workers."""

import io
import time

import pytest

from tests.support.datasets import sql
from tests.support.fleet import RealFleet
from tests.support.recipes import recipe
from tests.support.servers import Postgres, eventually, shared
from verbfleet.verbs.common.fan_out import shares

SLOW = "select n, (select count(*) from range(40000000) t(i) where hash(i + n) % 2 < 2) as m from events"
STEPS = [{**sql("slow", SLOW), "each": "events"}, sql("total", "select sum(n) as n, sum(m) as m from slow")]


@pytest.fixture
def fleet(tmp_path):
    with RealFleet(tmp_path, database_url=shared(Postgres).new_database(), lease_seconds=2) as found:
        found.start_workers(2)
        yield found


def test_heavy_partitions_use_both_workers_and_a_killed_one_loses_only_its_own(fleet):
    files = [{"$blob": fleet.service.upload(io.BytesIO(f"n\n{n}\n".encode()))} for n in range(1, 17)]
    job = fleet.service.submit(
        "run-recipe", {"recipe": recipe(*STEPS), "inputs": {"events": {"$blobs": files}}}
    )

    def children():
        return fleet.service.jobs(parent_id=job.id).jobs

    def is_midway():
        running = (child for child in children() if (child.worker, child.state) == ("worker-1", "running"))
        return any(
            child.progress and child.progress.label.startswith("slow:") and child.progress.done
            for child in running
        )

    eventually(is_midway, seconds=60)
    time.sleep(0.2)  # A finished partition is cached in the background.
    fleet.workers[0].kill()
    job = fleet.settled(job)
    assert job.details["heads"]["total.rows"] == [{"n": 136, "m": 640_000_000}]
    assert job.steps[0].partitions.to_json() == {"run": 16, "reused": 0}
    assert job.steps[0].computed_by == "worker-1, worker-2"
    assert all(child.succeeded for child in children())
    assert sum(child.attempt - 1 for child in children()) <= 1
    assert all("worker-1" in child.steps[0].computed_by for child in children() if child.attempt > 1)


@pytest.mark.parametrize(
    ("count", "seconds_each", "sizes"),
    [(23, 0.5, [6, 6, 3, 3, 2, 2, 1]), (3, 60, [1, 1, 1]), (100, 0.01, [30, 30, 30, 10])],
)
def test_children_get_fewer_partitions_towards_the_end(count, seconds_each, sizes):
    found = list(shares(range(count), seconds_each, slots=2))
    assert list(map(len, found)) == sizes
    assert [file for share in found for file in share] == list(range(count))
