"""verbfleet with no broker: against its peers, and against itself on ten times the rows."""

import math
import re
import sys
from pathlib import Path
from typing import Any

from benchmarks.report import Report
from benchmarks.turns import Contender, take_turns

CACHING_PEERS = ("joblib", "hamilton", "dagster", "prefect")
MILLION = 1_000_000
ROUNDS = {
    "verbfleet": (101, 9),
    "pandas": (101, 9),
    "joblib": (101, 9),
    "hamilton": (101, 3),
    "dagster": (9, 9),
    "prefect": (9, 3),
}
"""On seven rows, and on a million."""
_NUMBER = re.compile(r"(\d+\.?\d*(?:e-?\d+)?)")


def require_agreement(name: str, theirs: list[str], ours: list[str]) -> None:
    """The same words, and numbers within a millionth: pandas rounds ties its own way."""
    for their_report, our_report in zip(theirs, ours, strict=False):
        left, right = _NUMBER.split(their_report), _NUMBER.split(our_report)
        numbers = zip(map(float, left[1::2]), map(float, right[1::2]), strict=False)
        if left[::2] != right[::2] or not all(math.isclose(*n, rel_tol=1e-6, abs_tol=2e-6) for n in numbers):
            sys.exit(f"{name} gave another report:\n{their_report}\nverbfleet gave:\n{our_report}")


def against_peers(report: Report, peers_python: str, data: Path) -> None:
    small: dict[str, Any] = {}
    large: dict[str, Any] = {}
    pythons = dict.fromkeys(ROUNDS, peers_python) | {"verbfleet": sys.executable}
    for size, (found, rows) in enumerate([(small, 7), (large, MILLION)]):
        # Prefect goes alone, because its server is busy even between its turns.
        for names in ([name for name in ROUNDS if name != "prefect"], ["prefect"]):
            contenders = [Contender(pythons[name], name, data, rows, ROUNDS[name][size]) for name in names]
            found.update(zip(names, take_turns(contenders), strict=True))
        for name, figures in found.items():
            require_agreement(name, figures["reports"], found["verbfleet"]["reports"])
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
    sizes = (MILLION, 10 * MILLION)
    contenders = [Contender(sys.executable, "verbfleet", data, rows, 5) for rows in sizes]
    found = dict(zip(sizes, take_turns(contenders), strict=True))
    headers = ["Rows", "Cold", "Again", "Step 8 changed", "Stored", "Peak memory"]
    report.table(headers, ([f"{rows:,}", *_large_figures(figures)] for rows, figures in found.items()))
    report.at_most("10M cold over 1M cold", found[10 * MILLION]["cold"] / found[MILLION]["cold"], 12)
