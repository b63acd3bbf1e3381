"""One run over heavy partitions, on one worker and on two, each held to a core."""

import itertools
import os
import statistics
import time

from benchmarks.answers import expected, require_same
from benchmarks.bench import Bench
from benchmarks.contenders.with_verbfleet import recipe_of
from benchmarks.data import requests_log
from benchmarks.fleet import DurablePostgres, finished, fleet_on, starting_on
from benchmarks.report import duration

FILES, ROWS = 24, 300_000
UNUSUAL = """
    select service, count(*) as n from (
        select service, amount, quantile_disc(amount, 0.9) over recent as usual from events
        window recent as (partition by day, service order by event_id rows 200 preceding))
    where amount > usual group by service"""


def on_two_workers(bench: Bench) -> None:
    """One queue has one worker and the other both, so that their rounds can alternate."""
    if len(cores := sorted(os.sched_getaffinity(0))) < 2:
        bench.report.note("Two workers need two cores, so this part is left out.")
        return
    days = [requests_log(bench.data, bench.size(ROWS), first_day=n, suffix="parquet") for n in range(FILES)]
    right = expected(bench.data, {"events": days[0].with_name("2*.parquet")}, {"total": UNUSUAL})
    numbers = itertools.count()
    with (
        DurablePostgres() as postgres,
        fleet_on(postgres, bench.scratch, sandbox_threads=1) as (fleet, client),
    ):
        for core, queues in zip(cores, (["one", "two"], ["two", "other"]), strict=False):
            with starting_on([core]):
                fleet.launch_worker(queues=queues)
        for worker in fleet.workers:
            worker.wait_ready()
        files = client.upload(days[0].parent)["$blobs"]

        def run(queue: str, some: int = FILES) -> float:
            # A column that differs in each run keeps the partitions from being found in the cache.
            number = next(numbers)
            total = f"select service, sum(n) from unusual where run = {number} group by all"
            recipe = recipe_of({"unusual": f"select *, {number} as run from ({UNUSUAL})", "total": total})
            recipe["steps"][0]["each"] = "events"
            request = {
                "recipe": recipe,
                "inputs": {"events": {"$blobs": files[:some]}},
                "meta": {"queue": queue},
            }
            started = time.perf_counter()
            job = finished(client, client.submit("run-recipe", request))
            seconds = time.perf_counter() - started
            if some == FILES:
                require_same("verbfleet", {"total": client.to_polars(job, "total.rows").rows()}, right)
            return seconds

        run("one", 2), run("other", 2)  # Warms each worker.
        rounds = [(run("one"), run("two")) for _ in bench.rounds(3)]
    one, two = map(statistics.median, zip(*rounds, strict=True))
    bench.report.table(
        ["Heavy partitions", "One worker", "Two workers", "Gain"],
        [[f"{FILES} files of {bench.size(ROWS):,} rows", duration(one), duration(two), f"{one / two:.2f}"]],
    )
    bench.report.at_least("Heavy partitions: two workers over one", one / two, 1.8)
