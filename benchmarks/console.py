"""How long the console's pages take over HTTP when one scope has 100,000 jobs."""

import re
import statistics
import time
from pathlib import Path

import httpx
from sqlalchemy import String, case, cast, insert, literal, select, text

from benchmarks.fleet import DurablePostgres
from benchmarks.report import Report
from tests.support.api import ServeProcess
from tests.support.console import SALES, report_recipe, settled
from tests.support.fleet import environment
from verbfleet.jobs.fleet import Fleet
from verbfleet.settings import Settings
from verbfleet.store.database.connection import Database
from verbfleet.store.database.tables.jobs import jobs

JOBS, ROUNDS = 100_000, 3
PAGES = {
    "The list": ("/", 30),
    "Failed: 10 jobs": ("/?state=failed", 10),
    "A search that finds many": ("/?q=sales+region", 30),
    "A search that finds only the oldest": ("/?q=zurich", 1),
    "A search by short id": ("/?q={short_id}", 1),
    "A label that only the oldest has": ("/?label=team%3Dops", 1),
    "A sender with no job": ("/?by=nobody", 0),
    "A day with no job": ("/?since=2001-01-01&until=2001-01-01", 0),
    "The inbox": ("/inbox", 1),
    "A run, by its short id": ("/jobs/{short_id}", 0),
}
"""Each with its address, and how many jobs it must list."""


def console_pages(report: Report, folder: Path) -> None:
    with DurablePostgres() as postgres:
        databases = {"SQLite": None, "PostgreSQL": postgres.new_database()}
        took = {name: _time_pages(folder / f"console-{name}", url) for name, url in databases.items()}
    rows = ([page, *(f"{each[page] * 1000:.0f} ms" for each in took.values())] for page in PAGES)
    report.table([f"With {JOBS:,} jobs", *took], rows)
    report.at_most("Seconds for the slowest page", max(max(each.values()) for each in took.values()), 0.5)


def _time_pages(home: Path, database_url: str | None) -> dict[str, float]:
    with Fleet(Settings(home=home, database_url=database_url)) as fleet:
        service, database = fleet.service(actor="analyst"), fleet.store.database
        request = {"recipe": report_recipe("Zürich"), "inputs": {"raw_csv": SALES}}
        oldest = settled(service, "run-recipe", request | {"meta": {"labels": {"team": "ops"}}})
        settled(service, "compose-recipe", {"goal": "Count the orders"})
        _copy(database, settled(service, "run-recipe", request | {"recipe": report_recipe()}).id)
        env = environment(home=home, database_url=database_url)
        with ServeProcess(env, home / "serve.log", database=database) as server, server.http() as http:
            token = server.token("owner", "default")
            key = re.findall(r'name="form_key" value="(\w+)"', http.get("/console/sign-in").text)[0]
            http.post("/console/sign-in", data={"form_key": key, "token": token})
            return {
                name: _seconds(http, "/console" + path.format(short_id=oldest.id[:8]), count)
                for name, (path, count) in PAGES.items()
            }


def _copy(database: Database, job_id: str) -> None:
    """Copies of a real run's row, with its request and findings. One in 10,000 was blocked."""
    numbers = select(literal(1).label("n")).cte("numbers", recursive=True)
    numbers = numbers.union_all(select(numbers.c.n + 1).where(numbers.c.n < JOBS))
    values = {column.name: column for column in jobs.c if column.name != "seq"} | {
        "id": cast(10_000_000 + numbers.c.n * 887, String) + "-0000-4000-8000-000000000000",
        "outcome": case((numbers.c.n % 10_000 == 1, "blocked"), else_=jobs.c.outcome),
        "labels": '{"copy":"' + cast(numbers.c.n, String) + '"}',
    }
    copies = select(*values.values()).select_from(jobs.join(numbers, jobs.c.id == job_id))
    with database.transaction() as connection:
        connection.execute(insert(jobs).from_select(list(values), copies))
    if not database.is_sqlite:
        database.run(text("VACUUM ANALYZE jobs"))


def _seconds(http: httpx.Client, path: str, listed: int) -> float:
    http.get(path)
    times = []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        response = http.get(path)
        times.append(time.perf_counter() - began)
        assert (response.status_code, response.text.count('id="job-')) == (200, listed), path
    return statistics.median(times)
