"""One process each: verbfleet against its peers, and against itself on ten times the rows."""

import contextlib
import json
import math
import os
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from benchmarks.data import write_events
from benchmarks.report import Report

CACHING_PEERS = ("joblib", "hamilton", "dagster", "prefect")
MILLION = 1_000_000
PEER_SETTINGS = {
    "HAMILTON_TELEMETRY_ENABLED": "false",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_LOGGING_LEVEL": "ERROR",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
    "DO_NOT_TRACK": "1",
}
_NUMBER = re.compile(r"(\d+\.?\d*(?:e-?\d+)?)")


def contend(python: str, name: str, data: Path, rows: int, rounds: int) -> dict[str, Any]:
    """Adds `peak`: the most resident memory that the tool's processes held together."""
    for seed in range(rounds):
        write_events(data, rows, seed)
    print(f"{name}, {rows:,} rows…", file=sys.stderr, flush=True)
    command = [python, "-m", "benchmarks.contend", name, str(data), str(rows), str(rounds)]
    with tempfile.TemporaryFile() as output:
        process, peak = psutil.Popen(command, stdout=output, env=os.environ | PEER_SETTINGS), 0
        family, listed_at = [], 0.0
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                if time.monotonic() > listed_at + 1:  # Listing processes is slow enough to disturb them.
                    family, listed_at = [process, *process.children(recursive=True)], time.monotonic()
                peak = max(peak, sum(member.memory_info().rss for member in family if member.is_running()))
            time.sleep(0.02)
        if process.returncode:
            sys.exit(f"{name} failed")
        output.seek(0)
        lines = (line for line in output.read().splitlines() if line.startswith(b'{"cold"'))
        return {**json.loads(next(lines)), "peak": peak}


def require_agreement(name: str, theirs: list[str], ours: list[str]) -> None:
    """The same words, and numbers within a millionth: pandas rounds ties its own way."""
    for their_report, our_report in zip(theirs, ours, strict=False):
        left, right = _NUMBER.split(their_report), _NUMBER.split(our_report)
        numbers = zip(map(float, left[1::2]), map(float, right[1::2]), strict=False)
        if left[::2] != right[::2] or not all(math.isclose(*n, rel_tol=1e-6, abs_tol=2e-6) for n in numbers):
            sys.exit(f"{name} gave another report:\n{their_report}\nverbfleet gave:\n{our_report}")


def against_peers(report: Report, peers_python: str, data: Path) -> None:
    small, large = {}, {}
    for name in ("verbfleet", "pandas", *CACHING_PEERS):
        python = sys.executable if name == "verbfleet" else peers_python
        small[name] = contend(python, name, data, 7, 9 if name in ("dagster", "prefect") else 41)
        large[name] = contend(python, name, data, MILLION, 3 if name in ("hamilton", "prefect") else 5)
        for found in (small, large):
            require_agreement(name, found[name]["reports"], found["verbfleet"]["reports"])
    headers = [
        "7 rows cold",
        "7 rows again",
        "1M cold",
        "1M again",
        "1M, step 8 changed",
        "Stored",
        "Peak memory",
    ]
    report.table(["", *headers], ([name, *_figures(small[name], large[name])] for name in small))

    def lead(found: dict[str, Any], case: str) -> float:
        return float(min(found[name][case] for name in CACHING_PEERS) / found["verbfleet"][case])

    report.at_least("1M cold: times faster than the fastest caching peer", lead(large, "cold"), 1.3)
    report.at_least("1M again: likewise", lead(large, "again"), 5)
    report.at_least("1M again: than plain pandas", large["pandas"]["again"] / large["verbfleet"]["again"], 5)
    report.at_least("1M, step 8 changed: than the fastest caching peer", lead(large, "changed"), 1.3)
    report.at_most("1M: stored bytes over the smallest peer's", 1 / lead(large, "stored"), 0.25)
    report.at_most("1M: peak memory in GiB", large["verbfleet"]["peak"] / 2**30, 1.5)
    report.at_least("7 rows cold: times faster than the fastest caching peer", lead(small, "cold"), 1.3)
    report.at_least("7 rows again: likewise", lead(small, "again"), 1)


def _figures(small: dict[str, Any], large: dict[str, Any]) -> list[str]:
    return [*(f"{small[case] * 1000:.1f} ms" for case in ("cold", "again")), *_large_figures(large)]


def _large_figures(found: dict[str, Any]) -> list[str]:
    seconds = (f"{found[case]:.3g} s" for case in ("cold", "again", "changed"))
    return [*seconds, f"{found['stored'] / 1e6:,.0f} MB", f"{found['peak'] / 2**30:.2f} GiB"]


def at_scale(report: Report, data: Path) -> None:
    found = {rows: contend(sys.executable, "verbfleet", data, rows, 3) for rows in (MILLION, 10 * MILLION)}
    headers = ["Rows", "Cold", "Again", "Step 8 changed", "Stored", "Peak memory"]
    report.table(headers, ([f"{rows:,}", *_large_figures(figures)] for rows, figures in found.items()))
    report.at_most("10M cold over 1M cold", found[10 * MILLION]["cold"] / found[MILLION]["cold"], 12)
