import argparse
import os
import platform
import sys
import tempfile
from pathlib import Path

import psutil

from benchmarks.fleet import through_a_fleet
from benchmarks.peers import against_peers, at_scale
from benchmarks.report import Report
from benchmarks.sql import against_duckdb, in_little_memory
from benchmarks.startup import start_up
from benchmarks.workflows import steps_beside_dbos, waiting_jobs


def main() -> None:
    parts = ("sql", "sql-memory", "peers", "fleet", "scale", "steps", "waiting", "startup")
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("--peers", default=sys.executable, help="the Python that has the peers installed")
    parser.add_argument("--only", choices=parts, action="append", help="run just this part")
    arguments = parser.parse_args()
    if given := [name for name in os.environ if name.startswith("VERBFLEET_")]:
        sys.exit(f"The benchmark measures the defaults; unset {', '.join(given)}.")
    memory = f"{psutil.virtual_memory().total / 2**30:.0f} GiB"
    print(f"{os.cpu_count()} cores, {memory}, {platform.machine()}, Python {platform.python_version()}\n")
    report, wanted = Report(), arguments.only or parts
    with tempfile.TemporaryDirectory() as folder:
        if "sql" in wanted:
            against_duckdb(report, Path(folder))
        if "sql-memory" in wanted:
            in_little_memory(report, Path(folder))
        if "peers" in wanted:
            against_peers(report, arguments.peers, Path(folder))
        if "fleet" in wanted:
            through_a_fleet(report, Path(folder))
        if "scale" in wanted:
            at_scale(report, Path(folder))
        if "steps" in wanted:
            steps_beside_dbos(report, arguments.peers, Path(folder))
        if "waiting" in wanted:
            waiting_jobs(report, Path(folder))
    if "startup" in wanted:
        start_up(report)
    report.close()


main()
