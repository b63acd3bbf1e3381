"""Times one tool in this process: a round for each file named on standard input, answered in JSON."""

import importlib
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.contenders import Triage
from benchmarks.data import BIAS, CHANGED_BIAS, write_events, write_owners

CASES = {"cold": BIAS, "again": BIAS, "changed": CHANGED_BIAS}


def stored_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def one_round(triage: Triage, events: Path, owners: Path, rest_seconds: float) -> dict[str, Any]:
    found: dict[str, Any] = {"reports": []}
    for case, bias in CASES.items():
        started = time.perf_counter()
        found["reports"].append(triage(events, owners, bias))
        found[case] = time.perf_counter() - started
        time.sleep(rest_seconds)
    return found


def main(name: str, data: Path) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    contender = importlib.import_module(f"benchmarks.contenders.with_{name}")
    owners, rest = write_owners(data), getattr(contender, "REST_SECONDS", 0)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        triage = contender.start(Path(folder))
        for seed in range(1000, 1003):
            one_round(triage, write_events(data, 500, seed), owners, rest)
        print("{}", file=answers, flush=True)
        for line in sys.stdin:
            before = stored_bytes(Path(folder))
            found = one_round(triage, Path(line.strip()), owners, rest)
            print(
                json.dumps({**found, "stored": stored_bytes(Path(folder)) - before}), file=answers, flush=True
            )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
