"""Queries derived from TPC-H: their time beside plain DuckDB, and their memory at two scales."""

import math
import statistics
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import duckdb
import psutil

from benchmarks.report import Report
from verbfleet import Client, Job

QUERIES = Path(__file__).parents[2] / "shared/data/tpch/queries"
ROUNDS = 3
LITTLE_MEMORY = 768 << 20
SORT = "select * from lineitem order by l_shipdate, l_partkey"


def against_duckdb(report: Report, folder: Path) -> None:
    if not (queries := _queries()):
        return
    tables = _generated(folder, 1)
    times: dict[str, list[float]] = {
        "Plain DuckDB": [],
        "verbfleet": [],
        "Uploading the files": [],
        "verbfleet, again": [],
    }
    for number in range(ROUNDS):
        started, plain = time.perf_counter(), duckdb.connect()
        for name, path in tables.items():
            plain.execute(f"create view {name} as from '{path}'")
        expected = {name: plain.execute(text).fetchall() for name, text in queries.items()}
        times["Plain DuckDB"].append(time.perf_counter() - started)
        plain.close()
        with Client(home=folder / f"home-{number}") as client:
            _run(client, {"warm": "select 1"}, {})
            started = time.perf_counter()
            inputs = {name: client.upload(path) for name, path in tables.items()}
            times["Uploading the files"].append(time.perf_counter() - started)
            for what in ("verbfleet", "verbfleet, again"):
                started = time.perf_counter()
                job = _run(client, queries, inputs)
                times[what].append(time.perf_counter() - started)
            for name, rows in expected.items():
                _require_same(name, client.to_polars(job, f"{name}.rows").rows(), rows)
    medians = {name: statistics.median(found) for name, found in times.items()}
    report.table(
        ["22 queries, scale 1", "Time"], ([name, f"{seconds:.2f} s"] for name, seconds in medians.items())
    )
    report.at_most("22 queries over plain DuckDB", medians["verbfleet"] / medians["Plain DuckDB"], 2)


def in_little_memory(report: Report, folder: Path, scales: tuple[int, ...] = (1, 10)) -> None:
    if not (queries := _queries()):
        return
    rows = []
    for scale in scales:
        tables = _generated(folder, scale)
        with Client(home=folder / f"little-{scale}", sandbox_memory_bytes=LITTLE_MEMORY) as client:
            inputs = {name: client.upload(path) for name, path in tables.items()}
            works = {
                "22 queries": (queries, inputs),
                "Sorting lineitem": ({"sort": SORT}, {"lineitem": inputs["lineitem"]}),
            }
            for what, work in works.items():
                started = time.perf_counter()
                with _Peak() as peak:
                    _run(client, *work)
                rows.append(
                    [what, str(scale), f"{time.perf_counter() - started:.1f} s", f"{peak.bytes >> 20} MiB"]
                )
    report.table(["In a sandbox of 768 MiB", "Scale", "Time", "Peak memory"], rows)


class _Peak(threading.Thread):
    """The most resident memory that any child process has had."""

    def __enter__(self) -> "_Peak":
        self.bytes, self._over = 0, threading.Event()
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self.join()

    def run(self) -> None:
        while not self._over.wait(0.05):
            with suppress(psutil.Error):
                self.bytes = max(
                    self.bytes, *(child.memory_info().rss for child in psutil.Process().children()), 0
                )


def _queries() -> dict[str, str]:
    queries = {path.stem: path.read_text() for path in sorted(QUERIES.glob("*.sql"))}
    if not queries:
        print("The TPC-H queries are not in ../shared/data/tpch/queries, so that part is left out.\n")
    return queries


def _generated(folder: Path, scale: int) -> dict[str, Path]:
    target = folder / f"tpch-{scale}"
    if not target.exists():
        program = Path(sys.executable).with_name("tpchgen-cli")
        subprocess.run(
            [program, "parquet", "-s", str(scale), "--output-dir", target], check=True, capture_output=True
        )
    return {path.stem: path for path in target.glob("*.parquet")}


def _run(client: Client, queries: dict[str, str], inputs: dict[str, object]) -> Job:
    steps = [{"step_id": name, "sql": text} for name, text in queries.items()]
    job = client.run(
        {"recipe_id": "queries", "title": "Queries", "goal": "Be timed.", "steps": steps}, inputs
    )
    if not job.succeeded or job.warnings:
        sys.exit(f"the queries did not run as they should: {job.error or job.warnings}")
    return job


def _require_same(name: str, ours: list[tuple[object, ...]], theirs: list[tuple[object, ...]]) -> None:
    """Rows that tie under a query's ORDER BY may stand in another order."""
    pairs = zip(*(sorted(rows, key=str) for rows in (ours, theirs)), strict=True)
    for a, b in (cells for rows in pairs for cells in zip(*rows, strict=True)):
        if a != b and not (isinstance(a, float) and isinstance(b, float) and math.isclose(a, b)):
            sys.exit(f"{name} gave {a!r} where plain DuckDB gave {b!r}")
