"""Data-quality rules. Each finds the offending rows, and then blocks the run, drops them or warns."""

from typing import Any

import polars as pl

from verbfleet.data.nodes.declare import SelfTest, node
from verbfleet.data.nodes.filter import IGNORE_CASE_PARAM
from verbfleet.data.ports import Outputs
from verbfleet.data.records.columns import (
    column_of,
    counted,
    has_no_data,
    keep_rows,
    listed,
    quoted,
    with_column,
)
from verbfleet.data.records.conditions import is_among, is_blank, is_in_range, matches_pattern
from verbfleet.data.records.lookups import combined_keys, is_repeat
from verbfleet.data.records.precision import comparable, rate_of
from verbfleet.data.records.series import fill_nulls, repeated
from verbfleet.data.records.spelling import as_text
from verbfleet.data.records.values import Records
from verbfleet.data.records.views import as_keys, numbers_or_nan
from verbfleet.data.steps import GateFailure, StepFailure, note
from verbfleet.schemas.contract import Param, Port

MOST_OFFENDERS_SHOWN = 5

RULE_INPUTS = [Port("rows", "records", "The rows to check.")]
RULE_OUTPUTS = [
    Port("rows", "records", "All the rows, or with `drop` those that keep the rule."),
    Port(
        "offending",
        "records",
        "The rows that break the rule, each with its `row_number` in this step's input.",
    ),
    Port(
        "rule_report", "metrics", "`total_count`, `violation_count`, `violation_rate` and `passed` (1 or 0)."
    ),
]
RULE_FIELD_PARAM = Param("field", "str", "The column to check.", required=True, format="column")
VERDICT_PARAMS = [
    Param(
        "max_rate",
        "float",
        "The share of rows that may offend while the rule still passes.",
        0,
        min_value=0,
        max_value=1,
    ),
    Param(
        "on_violation",
        "str",
        "Above `max_rate`, `fail` blocks the run and `warn` leaves a note. `drop` removes all offenders.",
        "fail",
        choices=("fail", "warn", "drop"),
    ),
]


class RuleBroken(GateFailure):
    def __init__(self, message: str, fault: str, offends: pl.Series) -> None:
        super().__init__(message)
        self.fault, self.offends = fault, offends


def rule_self_test(name: str, good: Any, bad: Any, **params: Any) -> SelfTest:
    """Two rows whose column `x` holds these cells, of which the second is dropped."""
    report = {"total_count": 2, "violation_count": 1, "violation_rate": 0.5, "passed": 0}
    expected = {"rows": [{"x": good}], "offending": [{"x": bad, "row_number": 2}], "rule_report": report}
    return SelfTest(name, {"rows": [{"x": good}, {"x": bad}]}, expected, {**params, "on_violation": "drop"})


def rule_outputs(
    rows: Records, fields: list[str], offends: pl.Series, fault: str, max_rate: float, on_violation: str
) -> Outputs:
    """`fault` says what is wrong with an offending row. A null in `offends` is no offence."""
    if has_no_data(rows) and on_violation == "fail":
        raise GateFailure(f"there is no data at all: no rows, and no column {listed(fields)} to check")
    offends = fill_nulls(offends, False)
    offending = with_column(keep_rows(rows, offends), "row_number", offends.arg_true().cast(pl.Int64) + 1)
    examples = [
        (position + 1, [as_text(column_of(rows, field).slice(position, 1)).item() for field in fields])
        for position in offends.arg_true().head(MOST_OFFENDERS_SHOWN)
    ]
    try:
        report = verdict(fault, offending.height, rows.height, examples, max_rate, on_violation)
    except GateFailure as failure:
        raise RuleBroken(str(failure), fault, offends) from None
    kept = keep_rows(rows, ~offends) if on_violation == "drop" else rows
    return {"rows": kept, "offending": offending, "rule_report": report}


def verdict(
    fault: str,
    count: int,
    total: int,
    examples: list[tuple[int, list[str | None]]],
    max_rate: float,
    on_violation: str,
) -> dict[str, Any]:
    """The rule's report, unless it fails the run. `examples` are the numbers and cells of offending rows."""
    if not total:
        note("There are no rows to check. `min_rows` of `validate.schema_contract` requires some.")
    passed = not count or count / total <= max_rate
    if count and (not passed or on_violation == "drop"):
        allowed = f" (max_rate is {max_rate:g})" if max_rate else ""
        shown = (
            f"row {n} ({', '.join('null' if c is None else quoted(c) for c in cells)})"
            for n, cells in examples
        )
        more = f" and {count - len(examples):,} more" if count > len(examples) else ""
        message = f"{fault} in {count:,} of {counted(total, 'row')}{allowed}: {', '.join(shown)}{more}"
        if on_violation == "fail":
            raise GateFailure(f"{message}. Set on_violation to warn or drop to get them all as `offending`")
        note(f"{message}. They were {'dropped' if on_violation == 'drop' else 'kept'}.")
    return {
        "total_count": total,
        "violation_count": count,
        "violation_rate": rate_of(count, total),
        "passed": int(passed),
    }


@node(
    "validate.null_rate",
    inputs=RULE_INPUTS,
    outputs=RULE_OUTPUTS,
    params=[
        Param(
            "fields", "str_list", "The columns that must all hold a value.", required=True, format="column"
        ),
        *VERDICT_PARAMS,
    ],
    tests=[rule_self_test("takes zero as a value", 0, None, fields=["x"])],
)
def null_rate_rule(rows: Records, *, fields: list[str], max_rate: float, on_violation: str) -> Outputs:
    """Require values in some columns, in all rows or all but a share of them.

    A row offends if any listed column is null, absent or blank text. The other rules pass over missing cells,
    so use this one beside them.
    """
    offends = repeated(False, rows.height)
    for field in fields:
        offends |= is_blank(rows, field)
    fault = f"{'one of ' if len(fields) > 1 else ''}{listed(fields)} has no value"
    return rule_outputs(rows, fields, offends, fault, max_rate, on_violation)


@node(
    "validate.range",
    inputs=RULE_INPUTS,
    outputs=RULE_OUTPUTS,
    params=[
        RULE_FIELD_PARAM,
        Param("min_value", "float", "The lowest value allowed."),
        Param("max_value", "float", "The highest value allowed."),
        *VERDICT_PARAMS,
    ],
    tests=[
        rule_self_test("allows the bound itself", 0, -1, field="x", min_value=0),
        rule_self_test("reports a word, but not a missing cell", None, "ten", field="x", min_value=0),
    ],
)
def range_rule(
    rows: Records,
    *,
    field: str,
    min_value: float | None,
    max_value: float | None,
    max_rate: float,
    on_violation: str,
) -> Outputs:
    """Require a column's numbers to lie between two bounds.

    Give either bound or both. A cell that is no number offends; a missing one does not.
    """
    numbers = numbers_or_nan(column_of(rows, field), field)
    offends = ~is_in_range(comparable(rows, field, numbers), min_value, max_value) | numbers.is_nan()
    bounds = [
        f"{word} {bound:.15g}"
        for word, bound in (("from", min_value), ("up to", max_value))
        if bound is not None
    ]
    return rule_outputs(
        rows, [field], offends, f"{quoted(field)} is not a number {' '.join(bounds)}", max_rate, on_violation
    )


@node(
    "validate.unique",
    inputs=RULE_INPUTS,
    outputs=RULE_OUTPUTS,
    params=[
        Param(
            "fields", "str_list", "The columns that together identify a row.", required=True, format="column"
        ),
        *VERDICT_PARAMS,
    ],
    tests=[rule_self_test("reports the repeat, not the first", 1, "1", fields=["x"])],
)
def unique_rule(rows: Records, *, fields: list[str], max_rate: float, on_violation: str) -> Outputs:
    """Require that no two rows share a key of one or more columns.

    Each row of a key but the first offends, so `drop` deduplicates. A key with a null in it equals nothing.
    """
    if not fields:
        raise StepFailure("fields is empty; name the columns that identify a row")
    offends = is_repeat(combined_keys([as_keys(rows, field) for field in fields]))
    return rule_outputs(rows, fields, offends, f"the key {listed(fields)} repeats", max_rate, on_violation)


@node(
    "validate.allowed_values",
    inputs=RULE_INPUTS,
    outputs=RULE_OUTPUTS,
    params=[
        RULE_FIELD_PARAM,
        Param("values", "str_list", "The values allowed.", required=True),
        IGNORE_CASE_PARAM,
        *VERDICT_PARAMS,
    ],
    tests=[rule_self_test("reports another spelling", "paid", "Paid", field="x", values=["paid", "sent"])],
)
def allowed_values_rule(
    rows: Records, *, field: str, values: list[str], ignore_case: bool, max_rate: float, on_violation: str
) -> Outputs:
    """Require a column to hold only the listed values.

    Cells are compared as in `filter.by_value`. A null does not offend.
    """
    offends = ~is_among(rows, field, values, ignore_case)
    return rule_outputs(
        rows, [field], offends, f"{quoted(field)} is none of {listed(values)}", max_rate, on_violation
    )


@node(
    "validate.pattern",
    inputs=RULE_INPUTS,
    outputs=RULE_OUTPUTS,
    params=[
        RULE_FIELD_PARAM,
        Param("pattern", "str", "A regular expression, in Python's dialect.", required=True, format="regex"),
        *VERDICT_PARAMS,
    ],
    tests=[rule_self_test("matches the whole cell", "A-12", "A-12x", field="x", pattern=r"[A-Z]-\d+")],
)
def pattern_rule(rows: Records, *, field: str, pattern: str, max_rate: float, on_violation: str) -> Outputs:
    """Require each cell of a column to match a regular expression, from its start to its end.

    A number is matched as it is spelled in JSON. A null does not offend.
    """
    offends = ~matches_pattern(rows, field, pattern, whole=True)
    return rule_outputs(
        rows, [field], offends, f"{quoted(field)} does not match the pattern", max_rate, on_violation
    )
