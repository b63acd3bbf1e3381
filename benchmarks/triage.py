"""The bundled triage recipe, a chain of records nodes, beside the same steps in plain pandas."""

import math
import re
import sys

from benchmarks.bench import Bench
from benchmarks.data import BIAS, CHANGED_BIAS, write_events, write_owners
from benchmarks.report import duration, mebibytes
from benchmarks.turns import contenders

CASES = {"Cold": BIAS, "Again": BIAS, "Step 8 changed": CHANGED_BIAS}
NUMBER = re.compile(r"(\d+\.?\d*(?:e-?\d+)?)")


def beside_pandas(bench: Bench) -> None:
    """Each round has a file that neither tool has seen."""
    rows = bench.size(1_000_000)
    warm_up, *files = (write_events(bench.data, rows, seed) for seed in range(len(bench.rounds(5)) + 1))
    with contenders(bench, "verbfleet", "pandas") as tools:
        for tool in tools:
            tool.start("Triage", write_owners(bench.scratch))
            tool.call("run", warm_up, BIAS)
        for events in files:
            for case, bias in CASES.items():
                require_agreement(*(tool.time(case, events, bias) for tool in tools))
    bench.report.table(
        [f"Triage of {rows:,} rows", *CASES, "Peak memory"],
        (
            [tool.name, *(duration(tool.median(case)) for case in CASES), mebibytes(tool.peak)]
            for tool in tools
        ),
    )
    over = {case: tools[0].median(case) / tools[1].median(case) for case in CASES}
    bench.report.at_most("Triage, cold: time over pandas'", over["Cold"], 1.5)
    bench.report.at_least("Triage, step 8 changed: times faster than pandas", 1 / over["Step 8 changed"], 2)


def require_agreement(ours: str, theirs: str) -> None:
    """The same words, and numbers within a millionth: pandas rounds ties its own way."""
    left, right = NUMBER.split(ours), NUMBER.split(theirs)
    numbers = zip(map(float, left[1::2]), map(float, right[1::2]), strict=False)
    if left[::2] != right[::2] or not all(math.isclose(*n, rel_tol=1e-6, abs_tol=2e-6) for n in numbers):
        sys.exit(f"pandas gave another report:\n{theirs}\nverbfleet gave:\n{ours}")
