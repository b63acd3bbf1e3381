"""The command line as a whole process, beside release 0.1.0's."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.report import duration

RUN = "run tabular-anomaly-triage"
COMMANDS = {"A cached run of seven rows": RUN, "`verbfleet --help`": "--help"}


def whole_process(bench: Bench) -> None:
    programs = {"This release": Path(sys.executable).with_name("verbfleet")}
    if bench.release_command:
        programs["0.1.0"] = bench.release_command
    else:
        bench.report.note("Release 0.1.0 (commit 31f9486) is not installed, so it is left out.")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

    def say(release: str, words: str) -> str:
        (folder := bench.scratch / release).mkdir(exist_ok=True)
        command = [programs[release], *words.split()]
        done = subprocess.run(
            command, cwd=folder, env=environment, check=True, capture_output=True, text=True
        )
        return done.stdout

    for release in programs:
        say(release, RUN)  # Fills the cache. A run on the samples fails unless it gives the published digest.
        if not all(step["status"] == "reused" for step in json.loads(say(release, f"{RUN} --json"))["steps"]):
            sys.exit(f"{release}: the second run was not cached")
    times = defaultdict(list)
    for _ in bench.rounds(7):
        for words in COMMANDS.values():
            for release in programs:
                started = time.perf_counter()
                said = say(release, words)
                times[words, release].append(time.perf_counter() - started)
                if words == RUN and "commerce-core" not in said:
                    sys.exit(f"{release} showed no report:\n{said}")
    took = {key: statistics.median(found) for key, found in times.items()}
    rows = ([name, *(duration(took[words, each]) for each in programs)] for name, words in COMMANDS.items())
    bench.report.table(["Whole process", *programs], rows)
    if bench.release_command:
        bench.report.at_most(
            "A cached run: time over 0.1.0's", took[RUN, "This release"] / took[RUN, "0.1.0"], 0.6
        )
