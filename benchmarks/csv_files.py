"""CSV files to a summary: one more day's file after a month of them, and one large file."""

import shutil
import sys
import time
from pathlib import Path

from benchmarks.answers import expected, require_same
from benchmarks.bench import Bench
from benchmarks.contenders import SUMMARY
from benchmarks.data import requests_log
from benchmarks.queries import ENGINES
from benchmarks.report import duration, mebibytes
from benchmarks.turns import contenders
from verbfleet.store.blobs.file_digests import SETTLED_SECONDS

DAYS, ROWS_A_DAY = 31, 322_581
LARGE_ROWS = 22_000_000


def one_more_day(bench: Bench) -> None:
    """Each round adds a day, and the middle round adds the 31st."""
    rounds = bench.rounds(5)[: DAYS // 2]
    before = DAYS - 1 - len(rounds) // 2
    days = [
        requests_log(bench.data, bench.size(ROWS_A_DAY), first_day=n) for n in range(before + len(rounds))
    ]
    (inbox := bench.scratch / "inbox").mkdir()
    with contenders(bench, "DuckDB", "verbfleet", "Polars", "dbt", "SQLMesh") as tools:
        for arrived in [days[:before], *([day] for day in days[before:])]:
            _arrive(arrived, inbox)
            case = "One more" if len(arrived) == 1 else "First"
            for tool in tools:
                if tool.name in ENGINES:
                    tool.start("Queries", {"events": inbox / "*.csv"})
                    tool.call("write", {"summary": SUMMARY})
                    tool.time(case)
                    continue
                if case == "First":
                    tool.start("Days", inbox)
                tool.time(case, arrived[-1].stem)
            right = tools[0].call("answers")
            for tool in tools[1:]:
                require_same(tool.name, tool.call("answers"), right)
    plain, ours, *others = tools
    rows = (
        [tool.name, duration(tool.median("First")), duration(tool.median("One more"))]
        for tool in (ours, plain, *others)
    )
    bench.report.table(["Daily CSV files", f"The first {before}", "With the 31st"], rows)
    lead = {tool.name: tool.median("One more") / ours.median("One more") for tool in tools}
    bench.report.at_least("A 31st file: times faster than DuckDB over all", lead["DuckDB"], 8)
    for peer in ("dbt", "SQLMesh"):
        bench.report.at_least(f"A 31st file: times faster than {peer}", lead[peer], 1)


def _arrive(files: list[Path], inbox: Path) -> None:
    for file in files:
        shutil.copy(file, inbox)
    time.sleep(SETTLED_SECONDS + 0.1)  # As yesterday's file would be, by the time that today's comes.


def one_large_file(bench: Bench) -> None:
    tables = {"events": requests_log(bench.data, bench.size(LARGE_ROWS), days=365)}
    queries = {"summary": SUMMARY}
    right = expected(bench.data, tables, queries)
    with contenders(bench, "verbfleet", *ENGINES) as tools:
        ours, plain, _ = tools
        for _ in bench.rounds(3):
            for tool in tools:
                tool.start("Queries", tables, *([{"sandbox_memory_bytes": "1GiB"}] if tool is ours else []))
                tool.call("write", queries)
                if tool.time("Cold") != 1:
                    sys.exit(f"{tool.name} did not run the query")
                require_same(tool.name, tool.call("answers"), right)
    bench.report.table(
        [f"A CSV file of {tables['events'].stat().st_size / 1e9:.2f} GB", "To a summary", "Peak memory"],
        ([tool.name, duration(tool.median("Cold")), mebibytes(tool.peak)] for tool in tools),
    )
    bench.report.at_most("A 1 GB file: time over DuckDB's", ours.median("Cold") / plain.median("Cold"), 2)
    bench.report.at_most("A 1 GB file: peak memory in GiB", ours.peak / 2**30, 1)
