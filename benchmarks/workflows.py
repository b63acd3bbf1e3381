"""What a workflow's step costs beside DBOS's on the same PostgreSQL, and what waiting jobs cost."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.fleet import DurablePostgres, cpu_seconds, fleet_on
from tests.support.fleet import RealFleet
from tests.support.packs import register
from tests.support.servers import eventually
from tests.support.workload import count
from verbfleet import Client
from verbfleet.store.database.tables.jobs import jobs

SIZES = (1000, 10_000)
WAITING, IDLE_SECONDS = 10_000, 8


@contextmanager
def _fleet(folder: Path) -> Iterator[tuple[DurablePostgres, RealFleet, Client]]:
    with DurablePostgres() as postgres, fleet_on(postgres, folder) as (fleet, client):
        fleet.env["PYTHONPATH"] = register(folder / "packs", "bench", "benchmarks.contenders.with_flow:pack")
        fleet.start_worker(concurrency=2)
        yield postgres, fleet, client


def steps_beside_dbos(bench: Bench) -> None:
    report, (few, many) = bench.report, map(bench.size, SIZES)
    with _fleet(bench.scratch) as (postgres, _, client):
        command = [
            bench.peers_python,
            str(Path(__file__).with_name("contenders") / "with_dbos.py"),
            postgres.new_database(),
        ]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as dbos:

            def ours(steps: int) -> float:
                started = time.perf_counter()
                job = client.wait(client.submit("bench.count", {"count": steps}), timeout=600)
                assert job.result == {"count": steps}, job.error
                return time.perf_counter() - started

            def theirs(steps: int) -> float:
                print(steps, file=dbos.stdin, flush=True)
                return float(dbos.stdout.readline())

            ways = {"verbfleet": ours, "DBOS": theirs}
            for way in ways.values():
                way(50)
            rounds = [
                {(name, size): way(size) for size in (few, many) for name, way in ways.items()}
                for _ in bench.rounds(1)
            ]
    took = {key: statistics.median(each[key] for each in rounds) for key in rounds[0]}
    report.table(
        ["", *(f"{size:,} steps" for size in (few, many)), "A step"],
        (
            [
                name,
                *(f"{took[name, size]:.2f} s" for size in (few, many)),
                f"{took[name, many] / many * 1000:.2f} ms",
            ]
            for name in ways
        ),
    )
    report.at_most("A step's cost over DBOS's", took["verbfleet", many] / took["DBOS", many], 1)
    report.at_most("10,000 steps over 1,000", took["verbfleet", many] / took["verbfleet", few], 12)


def waiting_jobs(bench: Bench) -> None:
    report, total = bench.report, bench.size(WAITING)
    with _fleet(bench.scratch) as (postgres, fleet, client):
        parts = [fleet.workers[0].process.pid, postgres.process.pid, fleet.redis.process.pid]

        def load() -> list[float]:
            time.sleep(3)
            before = [cpu_seconds(pid) for pid in parts]
            time.sleep(IDLE_SECONDS)
            return [(cpu_seconds(pid) - was) / IDLE_SECONDS for pid, was in zip(parts, before, strict=True)]

        loads = {"None": load()}
        for number in range(total):
            client.submit("bench.wait", {"count": number})
        eventually(lambda: count(fleet.store, jobs.c.state == "waiting") == total, "the jobs to wait", 900)
        postgres.execute("CHECKPOINT")
        loads[f"{total:,}"] = load()
        slots = count(fleet.store, jobs.c.state == "running")
    rows = ([name, *(f"{share:.1%}" for share in shares)] for name, shares in loads.items())
    report.table(["Waiting jobs", "Worker's CPU", "PostgreSQL's", "Redis's"], rows)
    idle, waiting = map(sum, loads.values())
    report.at_most("Slots that 10,000 waiting jobs hold", slots, 0)
    report.at_most("Percent of a core that they add", (waiting - idle) * 100, 2)
