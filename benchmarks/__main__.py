import argparse
import os
import platform
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks import (
    connections,
    console,
    csv_files,
    dataset_pages,
    fleet,
    partitions,
    queries,
    startup,
    triage,
    workflows,
)
from benchmarks.bench import Bench
from benchmarks.report import Report

PARTS = {
    "queries": queries.beside_peers,
    "daily": csv_files.one_more_day,
    "large-csv": csv_files.one_large_file,
    "scale": queries.at_scale,
    "little-memory": queries.in_little_memory,
    "triage": triage.beside_pandas,
    "partitions": partitions.on_two_workers,
    "round-trip": connections.round_trip,
    "startup": startup.whole_process,
    "fleet": fleet.through_a_fleet,
    "steps": workflows.steps_beside_dbos,
    "waiting": workflows.waiting_jobs,
    "console": lambda bench: console.console_pages(bench.report, bench.scratch),
    "dataset-pages": lambda bench: dataset_pages.dataset_pages(bench.report, bench.scratch),
}
ON_REQUEST = {"little-memory-10": lambda bench: queries.in_little_memory(bench, scale=10)}
ALL = PARTS | ON_REQUEST


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("--only", choices=ALL, action="append", help="run just this part")
    parser.add_argument("--data", type=Path, help="keep generated inputs in this folder, for the next run")
    parser.add_argument("--rounds", type=int, help="of each measurement, in place of the few that it has")
    parser.add_argument("--small", action="store_true", help="try the benchmark itself, on little data")
    parser.add_argument("--peers", default=sys.executable, help="the Python that has the peers installed")
    parser.add_argument("--release", type=Path, help="the verbfleet command of release 0.1.0")
    return parser.parse_args()


def main() -> None:
    given = arguments()
    if settings := [name for name in os.environ if name.startswith("VERBFLEET_")]:
        sys.exit(f"The benchmark measures the defaults; unset {', '.join(settings)}.")
    report, failed = Report(), []
    memory = f"{psutil.virtual_memory().total / 2**30:.0f} GiB"
    report.note(f"{os.cpu_count()} cores, {memory}, {platform.machine()}, Python {platform.python_version()}")
    if given.small:
        report.note("With --small the sizes are not the ones named, and the figures mean nothing.")
    release = given.release.absolute() if given.release and given.release.exists() else None
    with tempfile.TemporaryDirectory() as passing:
        (data := (given.data or Path(passing)).absolute()).mkdir(parents=True, exist_ok=True)
        for name in given.only or PARTS:
            started = time.monotonic()
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
                try:
                    ALL[name](
                        Bench(report, data, Path(scratch), given.peers, release, given.small, given.rounds)
                    )
                except SystemExit as failure:  # A wrong answer voids its own part, and not the others.
                    report.note(f"The part `{name}` failed: {failure}")
                    failed.append(name)
            print(f"({name} took {time.monotonic() - started:.0f} s)\n", file=sys.stderr, flush=True)
    report.close()
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


main()
