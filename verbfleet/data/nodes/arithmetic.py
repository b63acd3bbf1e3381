"""Arithmetic on columns, and flags to count or average."""

import functools
import operator

import polars as pl

from verbfleet.data.nodes.declare import SelfTest, node
from verbfleet.data.ports import Outputs
from verbfleet.data.records.columns import counted, quoted, with_column
from verbfleet.data.records.conditions import is_among, is_in_range
from verbfleet.data.records.precision import (
    LARGEST_EXACT_TERM,
    comparable,
    decimal_places,
    exact_integers,
    integer_column,
    significant,
)
from verbfleet.data.records.rounding import require_finite
from verbfleet.data.records.series import count_true, largest_magnitude, repeated
from verbfleet.data.records.sums import row_sums
from verbfleet.data.records.values import LARGEST_EXACT_INTEGER, Records
from verbfleet.data.records.views import as_numbers
from verbfleet.data.steps import StepFailure, note
from verbfleet.schemas.contract import Param, Port


@node(
    "feature.arithmetic",
    inputs=[Port("rows", "records", "Rows with numeric columns.")],
    outputs=[Port("rows", "records", "The rows with the result added.")],
    params=[
        Param(
            "fields",
            "str_list",
            "The columns to combine, from left to right.",
            required=True,
            format="column",
        ),
        Param(
            "op",
            "str",
            "What stands between them.",
            required=True,
            choices=("add", "subtract", "multiply", "divide", "min", "max"),
        ),
        Param("output_field", "str", "The name of the new column.", required=True, format="new_column"),
        Param("constant", "float", "A number to use as one more operand, after the columns."),
        Param("constant_first", "bool", "Put the constant before the columns, as in 1 - discount.", False),
    ],
    tests=[
        SelfTest(
            "multiplies columns and a constant",
            {"rows": [{"n": 3, "price": 0.1}, {"n": None, "price": 2.0}]},
            {"rows": [{"n": 3, "price": 0.1, "gross": 0.36}, {"n": None, "price": 2.0, "gross": None}]},
            {"fields": ["n", "price"], "op": "multiply", "constant": 1.2, "output_field": "gross"},
        ),
        SelfTest(
            "gives null for a division by zero",
            {"rows": [{"n": 4}, {"n": 0}]},
            {"rows": [{"n": 0.25}, {"n": None}]},
            {"fields": ["n"], "op": "divide", "constant": 1, "constant_first": True, "output_field": "n"},
        ),
    ],
)
def arithmetic(
    rows: Records,
    *,
    fields: list[str],
    op: str,
    output_field: str,
    constant: float | None,
    constant_first: bool,
) -> Outputs:
    """Add the sum, difference, product, quotient, least or greatest of columns and a constant.

    There must be two operands or more. The result is a float of 15 significant digits, and null where an
    operand is missing. Integers past 2^53 are added, subtracted and compared exactly, and give integers. A
    division by zero gives null, with a note. Chain steps for a longer formula.
    """
    operands = [as_numbers(rows, field) for field in fields]
    place = 0 if constant_first else len(fields)
    if constant is not None:
        operands.insert(place, repeated(float(constant), rows.height))
    if len(operands) < 2:
        raise StepFailure(f"{op} needs two operands; list another column in fields, or set constant")
    if op not in ("multiply", "divide") and sum(map(largest_magnitude, operands)) >= LARGEST_EXACT_INTEGER:
        found = [exact_integers(rows, field, as_numbers(rows, field)) for field in fields]
        integers = [column for column in found if column is not None]
        if constant is not None and constant % 1 == 0 and abs(constant) <= LARGEST_EXACT_TERM:
            integers.insert(place, pl.Series([int(constant)], dtype=pl.Int128).new_from_index(0, rows.height))
        if len(integers) == len(operands):
            result = integer_column(combined_operands(op, integers[0], integers[1:]))
            return {"rows": with_column(rows, output_field, result)}
    first, *rest = operands
    if op == "divide":
        zero = functools.reduce(operator.or_, (divisor == 0.0 for divisor in rest))
        if zero.any():
            note(f"A zero divisor made {quoted(output_field)} null in {counted(count_true(zero), 'row')}.")
            first = first.set(zero, None)
    result = combined_operands(op, first, rest)
    require_finite(result, quoted(output_field))
    places = (
        None
        if op in ("multiply", "divide")
        else pl.select(pl.max_horizontal(map(decimal_places, operands))).to_series()
    )
    return {"rows": with_column(rows, output_field, significant(result, places))}


def combined_operands(op: str, first: pl.Series, rest: list[pl.Series]) -> pl.Series:
    if op in ("add", "subtract") and first.dtype.is_integer():
        return functools.reduce(operator.add if op == "add" else operator.sub, rest, first)
    if op in ("add", "subtract"):
        return row_sums([first, *(rest if op == "add" else (operand * -1.0 for operand in rest))])
    for operand in rest:
        if op in ("min", "max"):
            kept = first <= operand if op == "min" else first >= operand
            first = first.zip_with(kept, operand).set(kept.is_null(), None)
        else:
            first = first * operand if op == "multiply" else first / operand
    return first


@node(
    "feature.flag",
    inputs=[Port("rows", "records", "The rows to mark.")],
    outputs=[Port("rows", "records", "The rows with the flag added.")],
    params=[
        Param("field", "str", "The column to test.", required=True, format="column"),
        Param("output_field", "str", "The name of the new column.", required=True, format="new_column"),
        Param("values", "str_list", "The values that give 1.", []),
        Param("min_value", "float", "The lowest number that gives 1."),
        Param("max_value", "float", "The highest number that gives 1."),
        Param("ignore_case", "bool", "Take upper and lower case as equal in `values`.", False),
    ],
    tests=[
        SelfTest(
            "marks a range",
            {"rows": [{"status": 503}, {"status": 404}, {"status": None}]},
            {"rows": [{"status": 503, "bad": 1}, {"status": 404, "bad": 0}, {"status": None, "bad": None}]},
            {"field": "status", "min_value": 500, "max_value": 599, "output_field": "bad"},
        ),
        SelfTest(
            "marks listed values",
            {"rows": [{"left": "Yes"}, {"left": "no"}]},
            {"rows": [{"left": 1}, {"left": 0}]},
            {"field": "left", "values": ["yes"], "ignore_case": True, "output_field": "left"},
        ),
    ],
)
def flag_column(
    rows: Records,
    *,
    field: str,
    output_field: str,
    values: list[str],
    min_value: float | None,
    max_value: float | None,
    ignore_case: bool,
) -> Outputs:
    """Add a column that is 1 where a cell is in a range or among some values, and 0 elsewhere.

    Give either `values` or bounds, which match as in `filter.by_value` and `filter.by_range`. A missing cell
    gives null. The flag's sum is a count and its mean a rate, and it can serve as a label.
    """
    if bool(values) == (min_value is not None or max_value is not None):
        raise StepFailure("set either values, or min_value and max_value (one of them will do)")
    if values:
        flags = is_among(rows, field, values, ignore_case)
    else:
        flags = is_in_range(comparable(rows, field, as_numbers(rows, field)), min_value, max_value)
    return {"rows": with_column(rows, output_field, flags.cast(pl.Int64))}
