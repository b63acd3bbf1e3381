"""The ways that nodes read a column: as numbers and as keys. `spelling.as_text` is the third."""

import json
import math
import re
from typing import Any

import polars as pl

from verbfleet.data.records.amounts import (
    AMBIGUOUS_PATTERN,
    Amounts,
    NumberMarks,
    likeliest_decimal,
    split_amounts,
)
from verbfleet.data.records.cells import MISSING_MARKERS, is_missing_marker, visible_text
from verbfleet.data.records.columns import column_of, counted, find_column, quoted
from verbfleet.data.records.series import count_true, first_row, map_distinct, recomputed
from verbfleet.data.records.spelling import as_text, float_texts, text_of_json
from verbfleet.data.records.values import JSON_CELLS, MIXED_NUMBERS, Records, column_parts
from verbfleet.data.steps import StepFailure, note

DATE_OR_TIME = (
    r"[0-9]{1,4}([-/.])[0-9]{1,2}\1[0-9]{2,4}\b|[0-9]+:[0-5][0-9]|[0-9]{1,2}[- ][A-Za-z]{3,9}[- ][0-9]"
)
LONGEST_MARKER = max(map(len, MISSING_MARKERS))
LARGEST_INT64 = 2.0**63


def as_numbers(rows: Records, name: str) -> pl.Series:
    """The column as floats, with null for what is missing. A cell that is no number fails the step."""
    column, name = column_of(rows, name), find_column(rows, name)
    numbers = numbers_or_nan(column, name)
    if column.dtype in (pl.String, JSON_CELLS) and (unreadable := numbers.is_nan()).any():
        row = first_row(unreadable)
        cell = as_text(column.slice(row - 1, 1)).item()
        raise StepFailure(
            f"column {quoted(name)} holds {quoted(cell)} in row {row}, which {_why_no_number(cell)}"
        )
    return numbers


def _why_no_number(cell: str) -> str:
    if re.match(DATE_OR_TIME, cell):
        return "is a date or time; use `filter.by_date`, `date.bucket` or `shape.sort`, or a SQL step"
    if not numbers_or_nan(pl.Series([cell])).is_nan().any():
        return (
            "does not fit the decimal mark of the other cells; correct it, or set `decimal_mark` where the "
            "file is read"
        )
    return "is not a number; correct the cell, or filter such rows out first"


def numbers_or_nan(column: pl.Series, name: str | None = None) -> pl.Series:
    """Null for what is missing, and NaN for what is no number.

    Given the column's name, this also refuses mixed currencies and notes a decimal mark that it assumed.
    """
    if column.dtype == MIXED_NUMBERS:
        return column_parts(column)[0]
    if column.dtype not in (pl.String, JSON_CELLS):
        return column.cast(pl.Float64)
    if column.dtype == pl.String:
        return _numbers_of_texts(column, name)
    cells = column_parts(column)[0]
    is_text = cells.str.starts_with('"').fill_null(False)
    numbers = cells.replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False)
    unreadable = ~numbers.is_finite().fill_null(False) & (cells != "null").fill_null(False)
    texts = map_distinct(cells.set(~is_text, None), text_of_json, pl.String)
    return _numbers_of_texts(texts, name).zip_with(is_text, numbers.set(unreadable, math.nan))


def _numbers_of_texts(texts: pl.Series, name: str | None) -> pl.Series:
    numbers = texts.cast(pl.Float64, strict=False)
    if numbers.null_count() == texts.null_count() and numbers.is_finite().all():
        return numbers
    texts = texts.str.strip_chars()
    texts = texts.set(is_missing_marker(texts), None)
    numbers, doubt = texts.cast(pl.Float64, strict=False), None
    if numbers.null_count() > texts.null_count():
        marks, amounts = NumberMarks(), split_amounts(texts)
        decimals = likeliest_decimal(amounts, marks)
        if decimals == [","] and not _shows_decimal_commas(amounts):
            decimals = ["."]
        written = amounts.spelled(marks, decimals[0]).cast(pl.Float64, strict=False)
        # Under a decimal comma, `1.200` is 1200 and `1.5` is no number.
        plain = (
            numbers if decimals[0] == "." else numbers.set(texts.str.contains("[.]").fill_null(False), None)
        )
        numbers = written.fill_null(plain)
        if name is not None and numbers.null_count() == texts.null_count():
            _require_one_unit(name, texts, amounts)
            if len(decimals) > 1 or decimals == [","]:
                doubt = texts.str.contains(AMBIGUOUS_PATTERN if len(decimals) > 1 else "[.,]").arg_true()
    if name is not None and doubt is not None and len(doubt):
        cell, number = texts[doubt[0]], numbers[doubt[0]]
        note(f"In {quoted(name)}, read {quoted(cell)} as {number:.15g}, and the other cells likewise.")
    return numbers.set(~numbers.is_finite().fill_null(False) & texts.is_not_null(), math.nan)


def _shows_decimal_commas(amounts: Amounts) -> bool:
    """A lone `1,5` among integers may be a list or a slip."""
    commas = amounts.digits.str.contains("[.,]")
    return (commas & (amounts.unit != "")).any() or count_true(commas) * 2 > commas.count()


def _require_one_unit(name: str, texts: pl.Series, amounts: Amounts) -> None:
    if clash := amounts.clashing_units():
        usual, odd = clash
        mixed = "percentages with other numbers" if "%" in texts[usual] + texts[odd] else "currencies"
        raise StepFailure(
            f"column {quoted(name)} mixes {mixed}: row {odd + 1} holds {quoted(texts[odd])}, but row "
            f"{usual + 1} holds {quoted(texts[usual])}; convert them to one unit, or filter the rows first"
        )


def as_keys(rows: Records, name: str) -> pl.Series:
    """The column as text in which `1`, `1.0` and `"1"` are equal, and so are cells that look the same."""
    keys = as_written_keys(rows, name)
    if column_of(rows, name).dtype not in (pl.String, JSON_CELLS):
        return keys
    visible = visible_text(keys)
    if visible is not keys and (changed := visible != keys).any():
        note(
            f"Keys in {quoted(name)} were compared as they look: {keys.filter(changed)[0][:60]!a} has an "
            "invisible character, or an accent apart from its letter."
        )
    return visible


def as_written_keys(rows: Records, name: str) -> pl.Series:
    """The keys with their text untouched. Notes what could make them mislead."""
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
