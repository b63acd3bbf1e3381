"""Drains a backlog of real jobs, and watches the workers' memory, the queue and Redis's keys."""

import time

from sqlalchemy import select

from tests.support.fleet import RealFleet
from tests.support.servers import eventually
from tests.support.workload import audit, count, known_runs
from verbfleet.broker.app import UNACKED_KEY
from verbfleet.broker.publisher import own_list
from verbfleet.store.database.jobs import IS_OPEN
from verbfleet.store.database.tables.events import events
from verbfleet.store.database.tables.jobs import jobs

FLEET_KEYS = ("_kombu.binding", "verbfleet:fleet-id")
"""A fleet has these however many jobs it runs."""


def megabytes(workers):
    """Resident memory of each worker's main process, slots and sandboxes together."""
    return sum(process.memory_info().rss for worker in workers for process in worker.family()) / 2**20


def soak(folder, *, database_url, total, workers, lease_seconds, sizes=(), say=lambda _: None):
    """Raises if a job is started twice or a key has no expiry, else returns figures."""
    runs = known_runs(folder, sizes)
    with RealFleet(folder, database_url=database_url, lease_seconds=lease_seconds) as fleet:
        fleet.store.database.migrate()
        expected = {}
        for number in range(total):
            request, digest = runs[number % len(runs)]
            # A scope of its own makes a job miss the cache, and so fill it.
            scope = f"cold-{number}" if number % 21 == 0 else "default"
            expected[fleet.fleet.service(scope).submit("run-recipe", request).id] = digest
        started, redis = fleet.start_workers(workers), fleet.redis.client()
        began, memory = time.monotonic(), []
        for tenth in range(1, 11):
            left = total - total * tenth // 10
            while (still_open := count(fleet.store, IS_OPEN)) > left:
                assert all(worker.process.poll() is None for worker in started), "a worker died"
                assert time.monotonic() < began + 120 + total / 5, f"{still_open} jobs never ended"
                time.sleep(0.25)
            memory.append(round(megabytes(started)))
            say(f"{time.monotonic() - began:6.1f} s  {total - still_open:6} ended  {memory[-1]} MB")
        seconds = time.monotonic() - began

        audit(fleet.store, expected)
        assert count(fleet.store, jobs.c.attempt != 1) == 0, "a job was claimed twice"
        lines = [record for worker in started for record in worker.records()]
        assert sorted(line["job_id"] for line in lines if line["message"] == "job started") == sorted(
            expected
        )
        eventually(
            lambda: not fleet.store.database.run(select(events).where(events.c.due_at.is_not(None)).limit(1)),
            "every result to be published",
        )
        eventually(lambda: not redis.exists(own_list("verbfleet"), UNACKED_KEY), "the queue to empty")
        keys = [key.decode() for key in redis.scan_iter(count=1000)]
        lasting = [key for key in keys if not key.startswith(FLEET_KEYS) and redis.ttl(key) == -1]
        assert lasting == [], f"these keys have no expiry: {lasting[:5]}"
        calls = redis.info("commandstats")
        resent = sum(calls.get(f"cmdstat_{end}push", {}).get("calls", 0) for end in "lr") - total
        assert resent <= max(20, total // 100), f"the sweepers flooded the queue with {resent} messages"
        return {
            "jobs": total,
            "jobs per second": round(total / seconds, 1),
            "messages sent again": resent,
            "Redis keys": len(keys),
            "MB after each tenth": memory,
        }
