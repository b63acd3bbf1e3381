"""Throughput through a real Redis and PostgreSQL."""

import itertools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from sqlalchemy import text

from benchmarks.bare import TABLES, Bare
from benchmarks.bench import Bench
from benchmarks.contenders.with_verbfleet import triage_request
from benchmarks.data import BIAS, write_events, write_owners
from tests.support.fleet import RealFleet
from tests.support.servers import Postgres
from verbfleet import Client, Job

BURST, ROUNDS, IN_TURN = 500, 3, 200
COLD_JOBS, COLD_ROWS = 8, 100_000


class DurablePostgres(Postgres):
    """Unlike the tests' server, it syncs each commit to disk."""

    def command(self) -> list[str]:
        return [*super().command(), "--fsync=on", "--shared_buffers=128MB"]


@dataclass(frozen=True)
class Way:
    submit: Callable[[], Any]
    wait: Callable[[Any], Any]
    wait_all: Callable[[list[Any]], Any]

    def rate(self, burst: int) -> float:
        started = time.perf_counter()
        self.wait_all([self.submit() for _ in range(burst)])
        return burst / (time.perf_counter() - started)

    def latencies_ms(self) -> list[str]:
        times = []
        for _ in range(IN_TURN):
            started = time.perf_counter()
            self.wait(self.submit())
            times.append((time.perf_counter() - started) * 1000)
        percentiles = statistics.quantiles(times, n=100)
        return [f"{percentiles[49]:.1f} ms", f"{percentiles[98]:.1f} ms"]


def cpu_seconds(pid: int) -> float:
    root = psutil.Process(pid)
    return sum(sum(process.cpu_times()[:4]) for process in [root, *root.children(recursive=True)])


@contextmanager
def fleet_on(postgres: Postgres, folder: Path, **settings: Any) -> Iterator[tuple[RealFleet, Client]]:
    with RealFleet(folder, database_url=postgres.new_database(), **settings) as fleet:
        fleet.store.database.migrate()
        with Client(**fleet.settings.model_dump(include={"home", "broker_url", "database_url"})) as client:
            yield fleet, client


def finished(client: Client, job: Any) -> Job:
    if not (found := client.wait(job, timeout=300)).succeeded:
        sys.exit(f"a job did not succeed: {found.error}")
    return found


def cached_jobs(bench: Bench, postgres: Postgres) -> None:
    report, data, burst = bench.report, bench.scratch, bench.size(BURST)
    request = triage_request(write_events(data, 7, 0).read_text(), write_owners(data).read_text(), BIAS)
    with fleet_on(postgres, data / "cached") as (fleet, client):
        worker = fleet.start_worker(concurrency=2)
        bare = Bare(fleet.redis.url, fleet.settings.database_url)
        with bare.engine.begin() as connection:
            connection.execute(text(TABLES))
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(
            [sys.executable, "-m", "benchmarks.bare"], env=fleet.env, **quiet
        ) as bare_worker:
            try:
                ours = Way(
                    lambda: client.submit("run-recipe", request),
                    lambda job: finished(client, job),
                    lambda jobs: [finished(client, job) for job in jobs],
                )
                theirs = Way(
                    lambda: bare.submit(request),
                    lambda result: result.get(300),
                    lambda results: [result.get(300) for result in results],
                )
                ways = {"verbfleet": ours, "Bare Celery": theirs}
                for way in ways.values():
                    way.wait_all([way.submit() for _ in range(50)])
                rates = [[way.rate(burst) for way in ways.values()] for _ in bench.rounds(ROUNDS)]
                medians = [statistics.median(column) for column in zip(*rates, strict=True)]
                rows = [
                    [name, f"{rate:.0f}", *ways[name].latencies_ms()]
                    for name, rate in zip(ways, medians, strict=True)
                ]
            finally:
                bare_worker.terminate()
        report.table(["", "Cached jobs a second", "p50", "p99"], rows)
        report.at_least("Cached jobs a second over bare Celery's", medians[0] / medians[1], 0.6)

        parts = {
            "worker": worker.process.pid,
            "PostgreSQL": postgres.process.pid,
            "Redis": fleet.redis.process.pid,
        }
        before = {name: cpu_seconds(pid) for name, pid in parts.items()}
        ours.rate(burst)
        costs = [f"{(cpu_seconds(pid) - before[name]) / burst * 1000:.2f} ms" for name, pid in parts.items()]
        report.table(
            ["CPU per job", *parts], [["Cached", *costs], ["Cold, 7 rows", *_cold_costs(client, data, parts)]]
        )


def _cold_costs(client: Client, data: Path, parts: dict[str, int]) -> list[str]:
    owners = write_owners(data).read_text()
    requests = [
        triage_request(write_events(data, 7, seed).read_text(), owners, BIAS) for seed in range(1, 101)
    ]
    before = {name: cpu_seconds(pid) for name, pid in parts.items()}
    for job in [client.submit("run-recipe", request) for request in requests]:
        finished(client, job)
    return [
        f"{(cpu_seconds(pid) - before[name]) / len(requests) * 1000:.2f} ms" for name, pid in parts.items()
    ]


@contextmanager
def starting_on(cores: Iterable[int]) -> Iterator[None]:
    """Processes that start meanwhile stay on these cores."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def adding_a_worker(bench: Bench, postgres: Postgres) -> None:
    """Cold jobs a second on one worker and on two, each held to a core.

    One queue has one worker and the other both, so that their rounds can alternate.
    """
    cores, rows = sorted(os.sched_getaffinity(0)), bench.size(COLD_ROWS)
    with fleet_on(postgres, bench.scratch / "cold", sandbox_threads=1) as (fleet, client):
        for core, queues in ((cores[0], ["one", "two"]), (cores[-1], ["two"])):
            with starting_on([core]):
                fleet.launch_worker(queues=queues)
        for worker in fleet.workers:
            worker.wait_ready()
        owners, seeds = client.upload(write_owners(bench.scratch)), itertools.count()

        def rate(queue: str) -> float:
            files = [client.upload(write_events(bench.data, rows, next(seeds))) for _ in range(COLD_JOBS)]
            requests = [
                {**triage_request(events, owners, BIAS), "meta": {"queue": queue}} for events in files
            ]
            started = time.perf_counter()
            for job in [client.submit("run-recipe", request) for request in requests]:
                finished(client, job)
            return COLD_JOBS / (time.perf_counter() - started)

        rate("two")  # Warms both.
        rounds = [(rate("one"), rate("two")) for _ in bench.rounds(ROUNDS)]
    one, two = map(statistics.median, zip(*rounds, strict=True))
    bench.report.table(
        ["Cold jobs a second", "One worker", "Two workers", "Gain"],
        [[f"Triage of {rows:,} rows", *(f"{figure:.2f}" for figure in (one, two, two / one))]],
    )
    bench.report.at_least("Cold jobs: two workers over one", two / one, 1.6)


def through_a_fleet(bench: Bench) -> None:
    with DurablePostgres() as postgres:
        cached_jobs(bench, postgres)
        adding_a_worker(bench, postgres)
