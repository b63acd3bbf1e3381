"""Splitting rows into those that pass a test and those that do not."""

from collections.abc import Callable
from typing import Any

import polars as pl

from verbfleet.data.nodes.declare import SelfTest, node
from verbfleet.data.ports import Outputs
from verbfleet.data.records.columns import column_of, counted, quoted, split_rows
from verbfleet.data.records.conditions import (
    COMPARISONS,
    compared,
    contains_text,
    is_among,
    is_blank,
    is_in_range,
    matches_pattern,
)
from verbfleet.data.records.lookups import lookalikes
from verbfleet.data.records.precision import comparable, rate_of
from verbfleet.data.records.rounding import share_of
from verbfleet.data.records.series import count_true, repeated
from verbfleet.data.records.spelling import as_text
from verbfleet.data.records.values import Records
from verbfleet.data.records.views import as_numbers, stats_with_missing
from verbfleet.data.steps import note
from verbfleet.schemas.contract import Param, Port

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
EXCLUDE_PARAM = Param("exclude", "bool", "Swap the sides, so that the rows that match are rejected.", False)
IGNORE_CASE_PARAM = Param("ignore_case", "bool", "Take upper and lower case as equal.", False)


def gate_self_test(name: str, passing: Any, failing: Any, **params: Any) -> SelfTest:
    """Two rows whose column `x` holds these cells."""
    stats = {"total_count": 2, "passed_count": 1, "rejected_count": 1, "pass_rate": 0.5}
    expected = {"passed": [{"x": passing}], "rejected": [{"x": failing}], "gate_stats": stats}
    return SelfTest(name, {"rows": [{"x": failing}, {"x": passing}]}, expected, params)


def gate_outputs(
    rows: Records, passes: pl.Series, exclude: bool = False, rate: Callable[[float, float], float] = rate_of
) -> Outputs:
    """A null in `passes` is a row with a missing value, which matches nothing."""
    passed, rejected = split_rows(rows, passes)[:: -1 if exclude else 1]
    stats = {
        "total_count": rows.height,
        "passed_count": passed.height,
        "rejected_count": rejected.height,
        "pass_rate": rate(passed.height, rows.height),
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
        Param("op", "str", "How a passing value compares.", "gte", choices=tuple(COMPARISONS)),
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
    numbers = comparable(rows, field, as_numbers(rows, field))
    return gate_outputs(rows, compared(numbers, op, threshold), rate=share_of)


@node(
    "filter.by_value",
    inputs=GATE_INPUTS,
    outputs=GATE_OUTPUTS,
    params=[
        Param("field", "str", "The column to test.", required=True, format="column"),
        Param("values", "str_list", "The values that match.", required=True),
        IGNORE_CASE_PARAM,
        EXCLUDE_PARAM,
    ],
    tests=[
        gate_self_test("keeps the listed values", "paid", "Paid", field="x", values=["paid", "sent"]),
        gate_self_test(
            "excludes a number however it is spelled", 2, 1.5, field="x", values=["1.50"], exclude=True
        ),
    ],
)
def by_value(rows: Records, *, field: str, values: list[str], ignore_case: bool, exclude: bool) -> Outputs:
    """Keep the rows in which a column holds one of the listed values.

    Cells are compared as keys, so `"1"` matches `1` and `1.0`, but not the text `01`. A null matches nothing.
    If other rows would match but for their letter case, a note says so.
    """
    matches = is_among(rows, field, values, ignore_case)
    if not ignore_case and (near := count_true(is_among(rows, field, values, True) & ~matches)):
        note(
            f"In {counted(near, 'row')}, {quoted(field)} differs from a listed value only in letter case, "
            "and did not match. See ignore_case."
        )
    elif not ignore_case and (
        pair := lookalikes(
            as_text(column_of(rows, field)).filter(~matches), pl.Series(values, dtype=pl.String)
        )
    ):
        note(f"In {quoted(field)}, {pair} look alike but are spelled differently, so they did not match.")
    return gate_outputs(rows, matches, exclude)


@node(
    "filter.by_range",
    inputs=GATE_INPUTS,
    outputs=GATE_OUTPUTS,
    params=[
        Param("field", "str", "The numeric column to test.", required=True, format="column"),
        Param("min_value", "float", "The lowest value that matches."),
        Param("max_value", "float", "The highest value that matches."),
        Param("include_max", "bool", "Turn off to leave `max_value` itself out.", True, advanced=True),
        EXCLUDE_PARAM,
    ],
    tests=[
        gate_self_test("includes both ends", 599, 600, field="x", min_value=500, max_value=599),
        gate_self_test(
            "can leave the top out", 0, 10, field="x", min_value=0, max_value=10, include_max=False
        ),
    ],
)
def by_range(
    rows: Records,
    *,
    field: str,
    min_value: float | None,
    max_value: float | None,
    include_max: bool,
    exclude: bool,
) -> Outputs:
    """Keep the rows in which a number lies between two bounds.

    Give either bound or both. A missing value is in no range.
    """
    numbers = comparable(rows, field, as_numbers(rows, field))
    return gate_outputs(rows, is_in_range(numbers, min_value, max_value, include_max), exclude)


@node(
    "filter.by_text",
    inputs=GATE_INPUTS,
    outputs=GATE_OUTPUTS,
    params=[
        Param("field", "str", "The column to test.", required=True, format="column"),
        Param("text", "str", "The text to look for, taken literally.", required=True),
        Param(
            "op", "str", "Where it must stand.", "contains", choices=("contains", "starts_with", "ends_with")
        ),
        IGNORE_CASE_PARAM,
        EXCLUDE_PARAM,
    ],
    tests=[
        gate_self_test("takes the text literally", "a.b", "axb", field="x", text="."),
        gate_self_test(
            "looks at the start",
            "/API/a",
            "/v/api",
            field="x",
            text="/api",
            op="starts_with",
            ignore_case=True,
        ),
    ],
)
def by_text(rows: Records, *, field: str, text: str, op: str, ignore_case: bool, exclude: bool) -> Outputs:
    """Keep the rows in which a column contains, starts with or ends with a text.

    A number is searched as it is spelled in JSON. A null matches nothing.
    """
    return gate_outputs(rows, contains_text(rows, field, text, op, ignore_case), exclude)


@node(
    "filter.by_pattern",
    inputs=GATE_INPUTS,
    outputs=GATE_OUTPUTS,
    params=[
        Param("field", "str", "The column to test.", required=True, format="column"),
        Param("pattern", "str", "A regular expression, in Python's dialect.", required=True, format="regex"),
        EXCLUDE_PARAM,
    ],
    tests=[gate_self_test("searches anywhere", "see INC-12", "see INC-", field="x", pattern=r"INC-\d+")],
)
def by_pattern(rows: Records, *, field: str, pattern: str, exclude: bool) -> Outputs:
    """Keep the rows in which a column matches a regular expression.

    The match may be anywhere in the cell: anchor it with `^` and `$`, and start with `(?i)` to ignore letter
    case. A null matches nothing. `filter.by_text` is faster where it will do.
    """
    return gate_outputs(rows, matches_pattern(rows, field, pattern, whole=False), exclude)


@node(
    "filter.not_null",
    inputs=GATE_INPUTS,
    outputs=GATE_OUTPUTS,
    params=[
        Param(
            "fields", "str_list", "The columns that must all hold a value.", required=True, format="column"
        ),
        EXCLUDE_PARAM,
    ],
    tests=[
        gate_self_test("takes zero as a value", 0, None, fields=["x"]),
        gate_self_test("finds blank text if asked", " ", "a", fields=["x"], exclude=True),
    ],
)
def not_null(rows: Records, *, fields: list[str], exclude: bool) -> Outputs:
    """Keep the rows that hold a value in every listed column.

    A null, an absent key and blank text are no value. Text such as `NA` is one, and earns a note.
    """
    complete = repeated(True, rows.height)
    for field in fields:
        complete &= ~is_blank(rows, field)
    return gate_outputs(rows, complete, exclude)
