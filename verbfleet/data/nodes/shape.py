"""Arranging records: the order of rows, how many, and which columns under which names."""

from decimal import Decimal

import polars as pl

from verbfleet.data.nodes.declare import SelfTest, node
from verbfleet.data.ports import Outputs
from verbfleet.data.records.cells import visible_text
from verbfleet.data.records.columns import (
    column_of,
    find_column,
    named_columns,
    quoted,
    slice_rows,
    take_rows,
)
from verbfleet.data.records.series import count_true, first_row, largest_magnitude
from verbfleet.data.records.spelling import as_text
from verbfleet.data.records.values import LARGEST_EXACT_INTEGER, Records
from verbfleet.data.records.views import numbers_or_nan
from verbfleet.data.steps import StepFailure, note
from verbfleet.schemas.contract import Param, Port

SHAPE_INPUTS = [Port("rows", "records", "The rows to arrange.")]
MOST_ROWS_TAKEN = 1_000_000_000


@node(
    "shape.sort",
    inputs=SHAPE_INPUTS,
    outputs=[Port("rows", "records", "The rows in order.")],
    params=[
        Param(
            "fields",
            "str_list",
            "The columns to sort by; later ones break ties.",
            required=True,
            format="column",
        ),
        Param(
            "order",
            "str_list",
            "A direction for each column, or one for all.",
            ["asc"],
            choices=("asc", "desc"),
            one_per="fields",
        ),
        Param(
            "limit", "int", "Keep only this many of the first rows.", min_value=0, max_value=MOST_ROWS_TAKEN
        ),
    ],
    tests=[
        SelfTest(
            "takes the top rows, with ties in their old order and null last",
            {"rows": [{"n": None}, {"n": 9}, {"n": 10, "first": True}, {"n": 10}]},
            {"rows": [{"n": 10, "first": True}, {"n": 10}, {"n": 9}]},
            {"fields": ["n"], "order": ["desc"], "limit": 3},
        )
    ],
)
def sort_rows(rows: Records, *, fields: list[str], order: list[str], limit: int | None) -> Outputs:
    """Sort rows by one or more columns, and optionally keep only the first few.

    A column in which every present cell is a number sorts by value; any other sorts as text, by code point,
    so `Z` comes before `a`. Missing cells come last in both directions, and ties keep their order. Put dates
    through `date.parse` first unless they are in ISO 8601.
    """
    if not fields:
        raise StepFailure("fields is empty; name a column to sort by, or use shape.limit")
    keys = pl.DataFrame({f"key {index}": sort_key(rows, field) for index, field in enumerate(fields)})
    descending = [direction == "desc" for direction in order or ["asc"]]
    ordered = keys.with_row_index("position").sort(
        keys.columns,
        descending=descending if len(descending) > 1 else descending[0],
        nulls_last=True,
        maintain_order=True,
    )
    return {"rows": take_rows(rows, ordered["position"].slice(0, limit))}


def sort_key(rows: Records, field: str) -> pl.Series:
    column = column_of(rows, field)
    if column.dtype in (pl.Int64, pl.Float64):
        return column
    numbers = numbers_or_nan(column, field)
    words = numbers.is_nan()
    if not words.any() and numbers.null_count() < len(numbers):
        return numbers if largest_magnitude(numbers) < LARGEST_EXACT_INTEGER else exact_ranks(column, numbers)
    texts = as_text(column)
    if count_true(~words) >= max(count_true(words), 1):
        row = first_row(words)
        note(
            f"Sorted {quoted(field)} as text, so 10 comes before 9: row {row} holds {quoted(texts[row - 1])}."
        )
    return visible_text(texts)


def exact_ranks(column: pl.Series, numbers: pl.Series) -> pl.Series:
    """Ranks by exact value, since long identifiers that differ in their last digits are equal as floats."""
    whole = as_text(column).str.extract(r"^\s*([+-]?[0-9]+)\s*$")
    exact = [
        number if digits is None else Decimal(digits) for digits, number in zip(whole, numbers, strict=True)
    ]
    ranks = {value: rank for rank, value in enumerate(sorted(set(exact) - {None}))}
    return pl.Series(map(ranks.get, exact), dtype=pl.Int64)


@node(
    "shape.limit",
    inputs=SHAPE_INPUTS,
    outputs=[Port("rows", "records", "The rows that were taken.")],
    params=[
        Param(
            "limit", "int", "The most rows to take.", required=True, min_value=0, max_value=MOST_ROWS_TAKEN
        ),
        Param("skip", "int", "How many rows to pass over first.", 0, min_value=0, max_value=MOST_ROWS_TAKEN),
    ],
    tests=[
        SelfTest(
            "stops at the end", {"rows": [{"n": 1}, {"n": 2}]}, {"rows": [{"n": 2}]}, {"limit": 5, "skip": 1}
        )
    ],
)
def limit_rows(rows: Records, *, limit: int, skip: int) -> Outputs:
    """Take the first rows, as they stand."""
    return {"rows": slice_rows(rows, skip, limit)}


@node(
    "shape.select",
    inputs=SHAPE_INPUTS,
    outputs=[Port("rows", "records", "The rows with only the chosen columns.")],
    params=[
        Param("fields", "str_list", "The columns to keep, in order.", required=True, format="column"),
        Param("exclude", "bool", "Drop these columns and keep the others.", False),
    ],
    tests=[
        SelfTest(
            "spells a name as the recipe does",
            {"rows": [{"ID": 1, "b": 2}]},
            {"rows": [{"id": 1}]},
            {"fields": ["id"]},
        ),
        SelfTest(
            "drops columns",
            {"rows": [{"a": 1, "b": 2}]},
            {"rows": [{"b": 2}]},
            {"fields": ["a"], "exclude": True},
        ),
    ],
)
def select_columns(rows: Records, *, fields: list[str], exclude: bool) -> Outputs:
    """Keep the listed columns, or drop them.

    Kept columns are named as `fields` spells them.
    """
    pairs = [(find_column(rows, field), field) for field in fields]
    if exclude:
        dropped = dict(pairs)
        if rows.columns and (nested := [name for name in dropped if name not in rows.columns]):
            raise StepFailure(
                f"{quoted(nested[0])} lies inside a column, and only whole columns can be dropped"
            )
        pairs = [(name, name) for name in rows.columns if name not in dropped]
    return {"rows": under_names(rows, pairs)}


@node(
    "shape.rename",
    inputs=SHAPE_INPUTS,
    outputs=[Port("rows", "records", "The rows with the columns renamed.")],
    params=[
        Param("fields", "str_list", "The columns to rename.", required=True, format="column"),
        Param(
            "new_names",
            "str_list",
            "A new name for each.",
            required=True,
            format="new_column",
            one_per="fields",
        ),
    ],
    tests=[
        SelfTest(
            "can swap two names",
            {"rows": [{"a": 1, "b": 2, "c": 3}]},
            {"rows": [{"b": 1, "a": 2, "c": 3}]},
            {"fields": ["a", "b"], "new_names": ["b", "a"]},
        )
    ],
)
def rename_columns(rows: Records, *, fields: list[str], new_names: list[str]) -> Outputs:
    """Give columns new names.

    Columns keep their places. A name that another column goes on using fails the step.
    """
    olds = [find_column(rows, field) for field in fields]
    if not len(set(olds)) == len(olds) == len(new_names):
        raise StepFailure("fields must name each column once, and new_names must hold a name for each")
    names = {name: name for name in rows.columns} | dict(zip(olds, new_names, strict=True))
    return {"rows": under_names(rows, list(names.items()))}


def under_names(rows: Records, pairs: list[tuple[str, str]]) -> Records:
    """These columns, given by their old and new names."""
    columns = named_columns((new, column_of(rows, old)) for old, new in pairs)
    return Records(
        columns, rows.height, {new: rows.collisions[old] for old, new in pairs if old in rows.collisions}
    )
