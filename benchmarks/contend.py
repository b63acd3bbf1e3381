"""Times one tool in this process, and prints what it measured as JSON."""

import importlib
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.data import BIAS, CHANGED_BIAS, write_events, write_owners

CASES = {"cold": BIAS, "again": BIAS, "changed": CHANGED_BIAS}


def stored_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def measure(name: str, data: Path, rows: int, rounds: int) -> dict[str, Any]:
    """Each round has data that the tool has never seen, so it starts cold without anything being cleared."""
    owners = write_owners(data)
    seconds: dict[str, list[float]] = {case: [] for case in CASES}
    reports, stored = [], None
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        triage = importlib.import_module(f"benchmarks.contenders.with_{name}").start(Path(folder))
        for seed in range(1000, 1003):
            for bias in CASES.values():
                triage(write_events(data, 500, seed), owners, bias)
        before = stored_bytes(Path(folder))
        for seed in range(rounds):
            events = write_events(data, rows, seed)
            for case, bias in CASES.items():
                started = time.perf_counter()
                reports.append(triage(events, owners, bias))
                seconds[case].append(time.perf_counter() - started)
            stored = stored_bytes(Path(folder)) - before if stored is None else stored
    medians = {case: statistics.median(times) for case, times in seconds.items()}
    return {**medians, "stored": stored, "reports": reports}


if __name__ == "__main__":
    print("\n" + json.dumps(measure(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))))
