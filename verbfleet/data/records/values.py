"""Records are JSON objects, held by column."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

JSON_CELLS = pl.Struct({"json": pl.String})
"""Marks a column that holds each cell's canonical JSON text. A null text is an absent key."""

MIXED_NUMBERS = pl.Struct({"number": pl.Float64, "whole": pl.Boolean})
"""A column of integers and floats, which is too common to hold as JSON text. `whole` marks the integers."""

ABSENT: Any = object()
NATIVE_TYPES: dict[type, pl.DataType] = {
    bool: pl.Boolean(),
    int: pl.Int64(),
    float: pl.Float64(),
    str: pl.String(),
}
COLUMN_TYPES = (*NATIVE_TYPES.values(), JSON_CELLS, MIXED_NUMBERS)
LARGEST_EXACT_INTEGER = 2**53

json_text = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False
).encode


class Records(NamedTuple):
    """Never changed in place.

    A node passes on the very Series of each column it leaves alone, which is how the cache knows not to
    store it again. Names live in the dict alone: Polars would read some (`*`, `^a$`) as patterns.
    """

    columns: dict[str, pl.Series]
    height: int
    collisions: Mapping[str, str] = {}
    """Columns in which typing made different cells equal, each with an example such as `3.1 and 3.10`."""


def json_column(texts: pl.Series) -> pl.Series:
    return texts.alias("json").to_frame().to_struct("")


def mixed_column(numbers: pl.Series, whole: pl.Series) -> pl.Series:
    return pl.DataFrame([numbers.alias("number"), whole.alias("whole")]).to_struct("")


def column_parts(column: pl.Series) -> list[pl.Series]:
    """The fields of a `JSON_CELLS` or `MIXED_NUMBERS` column."""
    return column.struct.unnest().get_columns()


def column_from_cells(cells: Sequence[Any]) -> pl.Series:
    """A native column where the cells share one JSON type, else one that keeps the type of each cell."""
    kinds = set(map(type, cells)) - {type(None)} or {str}
    if kinds == {int, float} and all(abs(c) <= LARGEST_EXACT_INTEGER for c in cells if type(c) is int):
        return mixed_column(pl.Series(cells, dtype=pl.Float64), pl.Series([type(c) is int for c in cells]))
    dtype = NATIVE_TYPES.get(kinds.pop()) if len(kinds) == 1 else None
    if dtype == pl.Int64 and any(cell is not None and not -(2**63) <= cell < 2**63 for cell in cells):
        dtype = None
    if dtype is not None:
        return pl.Series("", cells, dtype)
    return json_column(
        pl.Series([None if cell is ABSENT else json_text(cell) for cell in cells], dtype=pl.String)
    )


def column_cells(column: pl.Series) -> list[Any]:
    if column.dtype == JSON_CELLS:
        return [ABSENT if text is None else json.loads(text) for text in column_parts(column)[0]]
    if column.dtype == MIXED_NUMBERS:
        return [int(number) if whole else number for number, whole in zip(*column_parts(column), strict=True)]
    return column.to_list()


def records_from_rows(rows: Sequence[Mapping[str, Any]]) -> Records:
    names = dict.fromkeys(name for row in rows for name in row)
    return Records(
        {name: column_from_cells([row.get(name, ABSENT) for row in rows]) for name in names}, len(rows)
    )


def records_to_rows(records: Records) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{} for _ in range(records.height)]
    for name, column in records.columns.items():
        for row, cell in zip(rows, column_cells(column), strict=True):
            if cell is not ABSENT:
                row[name] = cell
    return rows
