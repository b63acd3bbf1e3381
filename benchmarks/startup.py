"""How long the command line takes to start."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.report import Report


def start_up(report: Report) -> None:
    verbfleet = str(Path(sys.executable).with_name("verbfleet"))
    commands = {
        'python -c "import json"': [sys.executable, "-c", "import json"],
        "verbfleet --help": [verbfleet, "--help"],
        "verbfleet nodes": [verbfleet, "nodes"],
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([verbfleet, "verify"], cwd=folder, check=True, capture_output=True)  # Makes a home.
        for _ in range(21):
            for name, command in commands.items():
                started = time.perf_counter()
                subprocess.run(command, cwd=folder, check=True, capture_output=True)
                times[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(found) for name, found in times.items()}
    report.table(
        ["Command", "Starts in"], ([f"`{name}`", f"{s * 1000:.0f} ms"] for name, s in medians.items())
    )
    bare, *others = medians
    for name in others:
        report.at_most(f"`{name}` over the bare interpreter", medians[name] / medians[bare], 20)
