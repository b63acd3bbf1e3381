"""Splitting rows into those that pass a test and those that do not."""

import operator

import polars as pl

from verbfleet.nodes.declare import SelfTest, node
from verbfleet.runtime.columns import split_rows
from verbfleet.runtime.ports import Outputs
from verbfleet.runtime.records import Records
from verbfleet.runtime.rounding import share_of
from verbfleet.runtime.views import as_numbers, stats_with_missing
from verbfleet.schemas.contract import Param, Port

EQUAL_WITHIN = 1e-9
ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}

GATE_INPUTS = [Port("rows", "records", "The rows to test.")]
GATE_OUTPUTS = [
    Port("passed", "records", "The rows that pass."),
    Port("rejected", "records", "All other rows."),
    Port(
        "gate_stats",
        "metrics",
        "`total_count`, `passed_count`, `rejected_count`, `pass_rate`, and `missing_count` if above zero.",
    ),
]


def gate_outputs(rows: Records, passes: pl.Series) -> Outputs:
    """A null in `passes` is a row with a missing value."""
    passed, rejected = split_rows(rows, passes)
    stats = {
        "total_count": rows.height,
        "passed_count": passed.height,
        "rejected_count": rejected.height,
        "pass_rate": share_of(passed.height, rows.height),
    }
    return {
        "passed": passed,
        "rejected": rejected,
        "gate_stats": stats_with_missing(stats, passes.null_count()),
    }


@node(
    "filter.threshold_gate",
    inputs=GATE_INPUTS,
    outputs=GATE_OUTPUTS,
    params=[
        Param("field", "str", "The numeric column to test.", required=True, format="column"),
        Param("op", "str", "How a passing value compares.", "gte", choices=("gt", "gte", "lt", "lte", "eq")),
        Param("threshold", "float", "The number to compare with.", 0.5),
    ],
    tests=[
        SelfTest(
            "rejects low and missing values",
            {"rows": [{"n": 0.5}, {"n": 0.4}, {"n": None}]},
            {
                "passed": [{"n": 0.5}],
                "rejected": [{"n": 0.4}, {"n": None}],
                "gate_stats": {
                    "total_count": 3,
                    "passed_count": 1,
                    "rejected_count": 2,
                    "pass_rate": 0.333333,
                    "missing_count": 1,
                },
            },
            {"field": "n"},
        )
    ],
)
def threshold_gate(rows: Records, *, field: str, op: str, threshold: float) -> Outputs:
    """Split rows by comparing a numeric column with a threshold.

    `eq` means within 1e-9. A row with a missing value is rejected.
    """
    numbers = as_numbers(rows, field)
    passes = (numbers - threshold).abs() <= EQUAL_WITHIN if op == "eq" else ORDERINGS[op](numbers, threshold)
    return gate_outputs(rows, passes)
