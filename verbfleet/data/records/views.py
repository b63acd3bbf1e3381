"""The ways that nodes read a column: as numbers and as keys. `spelling.as_text` is the third."""

import json
import math
import re
from typing import Any

import polars as pl

from verbfleet.data.records.cells import MISSING_MARKERS
from verbfleet.data.records.columns import column_of, counted, find_column, quoted
from verbfleet.data.records.series import count_true, first_row, map_distinct, recomputed
from verbfleet.data.records.spelling import as_text, float_texts, text_of_json
from verbfleet.data.records.values import JSON_CELLS, MIXED_NUMBERS, Records, column_parts
from verbfleet.data.steps import StepFailure, note

SPELLED_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
LONGEST_MARKER = max(map(len, MISSING_MARKERS))
LARGEST_INT64 = 2.0**63


def as_numbers(rows: Records, name: str) -> pl.Series:
    """The column as floats, with null for what is missing. A cell that is no number fails the step."""
    column = column_of(rows, name)
    numbers = numbers_or_nan(column)
    if column.dtype in (pl.String, JSON_CELLS) and (unreadable := numbers.is_nan()).any():
        row = first_row(unreadable)
        cell = as_text(column.slice(row - 1, 1)).item()
        raise StepFailure(
            f"column {quoted(find_column(rows, name))} holds {quoted(cell)} in row {row}, which is not a "
            "number; correct the cell, or filter such rows out first"
        )
    return numbers


def numbers_or_nan(column: pl.Series) -> pl.Series:
    """Null for what is missing, and NaN for what is no number."""
    if column.dtype == MIXED_NUMBERS:
        return column_parts(column)[0]
    if column.dtype not in (pl.String, JSON_CELLS):
        return column.cast(pl.Float64)
    is_json = column.dtype == JSON_CELLS
    texts = column_parts(column)[0] if is_json else column
    numbers = texts.cast(pl.Float64, strict=False)
    plain = numbers.is_finite().fill_null(False)
    others = map_distinct(texts.set(plain, None), number_of_json if is_json else number_of_text, pl.Float64)
    return numbers.zip_with(plain, others)


def number_of_text(text: str) -> float | None:
    text = text.strip()
    if text.lower() in MISSING_MARKERS:
        return None
    return float(text) if SPELLED_NUMBER.fullmatch(text) and math.isfinite(float(text)) else math.nan


def number_of_json(text: str) -> float | None:
    if text in ("true", "false"):
        return float(text == "true")
    return number_of_text(text_of_json(text) or "")


def as_keys(rows: Records, name: str) -> pl.Series:
    """The column as text in which `1`, `1.0` and `"1"` are equal. Notes what could make the keys mislead."""
    name = find_column(rows, name)
    column = column_of(rows, name)
    keys = key_texts(column)
    if name in rows.collisions:
        note(
            f"Key column {quoted(name)} was read as numbers, which made {rows.collisions[name]} one key. "
            "To keep them apart, read it as text."
        )
    if column.dtype in (pl.String, JSON_CELLS):
        note_markers(keys, name, "a key like any other")
    return keys


def key_texts(column: pl.Series) -> pl.Series:
    if column.dtype == JSON_CELLS:
        return map_distinct(column_parts(column)[0], key_of_json, pl.String)
    if column.dtype not in (pl.Float64, MIXED_NUMBERS):
        return as_text(column)
    numbers = numbers_or_nan(column)
    integers = numbers.cast(pl.Int64, strict=False).cast(pl.String)
    keys = integers.zip_with(numbers == numbers.floor(), float_texts(numbers))
    return recomputed(keys, numbers.abs() >= LARGEST_INT64, lambda position: str(int(numbers[position])))


def key_of_json(text: str) -> str | None:
    cell = json.loads(text)
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else text_of_json(text)


def note_markers(keys: pl.Series, name: str, use: str) -> None:
    short = keys.filter(keys.str.len_bytes() <= LONGEST_MARKER)
    if markers := sorted(key for key in short.unique().to_list() if key.lower() in MISSING_MARKERS):
        count = count_true(short.is_in(markers))
        note(
            f"Column {quoted(name)} holds {', '.join(map(quoted, markers))} in {counted(count, 'row')}. "
            f"That may mean a missing value, but was taken as {use}."
        )


def stats_with_missing(stats: dict[str, Any], missing_count: int) -> dict[str, Any]:
    return {**stats, "missing_count": missing_count} if missing_count else stats
