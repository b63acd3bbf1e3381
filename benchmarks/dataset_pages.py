"""How long the console's pages take over HTTP for a dataset of ten million rows."""

import time
from pathlib import Path

import duckdb

from benchmarks.report import Report
from tests.support.api import ServeProcess
from tests.support.console import settled
from tests.support.datasets import sql
from tests.support.fleet import environment
from tests.support.recipes import recipe
from verbfleet.jobs.fleet import Fleet
from verbfleet.settings import Settings

ROWS = 10_000_000
ORDERS = f"""
select n as id, date '2020-01-01' + (hash(n) % 1500)::int as day, to_timestamp(1.6e9 + n * 7) as seen,
    ['north', 'south', 'east', 'west'][1 + (hash(n + 1) % 4)::int] as region,
    'c' || hash(n + 2) % 1000000 as customer, (hash(n + 3) % 20)::int as quantity,
    (hash(n + 4) % 100000 / 100)::decimal(18, 2) as price, hash(n + 5) % 1000003 / 1000003 as score
from range({ROWS}) t(n)
"""


def dataset_pages(report: Report, folder: Path) -> None:
    home, file = folder / "dataset-pages", folder / "orders.parquet"
    duckdb.execute(f"copy ({ORDERS}) to '{file}'")
    with Fleet(Settings(home=home)) as fleet, file.open("rb") as stream:
        service = fleet.service()
        inputs = {"orders": {"$blob": service.upload(stream, dataset=True), "format": "parquet"}}
        job = settled(service, "run-recipe", {"recipe": recipe(sql("q", "from orders")), "inputs": inputs})
    run = f"/console/jobs/{job.id}"
    rows, columns = f"{run}/outputs/q.rows", f"{run}/outputs/q.rows/columns"
    with ServeProcess(environment(home=home), home / "serve.log") as server, server.http() as http:

        def seconds(path: str, expected: str) -> float:
            """Until the page says what is expected, asking as often as it takes."""
            started = time.perf_counter()
            while expected not in http.get(path).raise_for_status().text:
                assert time.perf_counter() - started < 60, path
            return time.perf_counter() - started

        pages = {
            "The run": seconds(run, "10,000,000 rows"),
            "The first rows, with a sandbox to start": seconds(rows, "Rows 1–100"),  # noqa: RUF001
            "The last rows": seconds(f"{rows}?page=100000", "9999999"),
            "The columns and their types": seconds(columns, "DECIMAL(18,2)"),
        }
        figures = pages["The columns and their types"] + seconds(columns, "9999999")
        pages["The columns' profiles, once made"] = seconds(columns, "9999999")
    took = pages | {"Until the profiles first appear": figures}
    report.table(
        [f"With {ROWS:,} rows of 8 columns", ""], ([k, f"{s * 1000:,.0f} ms"] for k, s in took.items())
    )
    report.at_most("Seconds for a dataset's slowest page", max(pages.values()), 1.5)
