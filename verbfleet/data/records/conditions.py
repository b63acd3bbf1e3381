"""Tests on each cell, shared by filters, flags and data-quality rules. Null where a cell is missing."""

import math
import operator
import re
from collections.abc import Callable
from typing import Any

import polars as pl

from verbfleet.data.records.cells import (
    COMBINING_MARKS,
    INVISIBLE_CHARACTERS,
    NUMBER_PATTERN,
    composed_accents,
    visible_text,
)
from verbfleet.data.records.columns import column_of, is_null_or_absent, quoted
from verbfleet.data.records.patterns import cell_matcher
from verbfleet.data.records.series import fill_nulls, first_row, map_distinct
from verbfleet.data.records.spelling import as_text
from verbfleet.data.records.values import JSON_CELLS, Records, column_parts
from verbfleet.data.records.views import key_of_json, key_texts, note_markers
from verbfleet.data.steps import StepFailure, note

EQUAL_WITHIN = 1e-9
COMPARISONS: dict[str, Callable[[Any, float], Any]] = {
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
    "eq": lambda value, threshold: abs(value - threshold) <= EQUAL_WITHIN,
}
"""Each takes a number, or a Series of them."""


def is_among(rows: Records, name: str, values: list[str], ignore_case: bool) -> pl.Series:
    """Cells are compared as keys, and a number also equals any plain spelling of it, such as `1.50`."""
    column = column_of(rows, name)
    keys, wanted = visible_text(key_texts(column)), visible_text(pl.Series(values, dtype=pl.String))
    if ignore_case or column.dtype == pl.Boolean:
        keys, wanted = keys.str.to_lowercase(), wanted.str.to_lowercase()
    found = keys.is_in(wanted.implode())
    if column.dtype == pl.String:
        return found
    numbers = [
        value for value in values if re.fullmatch(NUMBER_PATTERN, value) and math.isfinite(float(value))
    ]
    spellings = [key_of_json(repr(float(number))) for number in numbers if not number.lstrip("-").isdigit()]
    respelled = keys.is_in(pl.Series(spellings, dtype=pl.String).implode())
    if column.dtype == JSON_CELLS:
        respelled &= ~column_parts(column)[0].str.starts_with('"')
    return found | respelled


def compared(numbers: pl.Series, op: str, bound: float) -> pl.Series:
    """One of `COMPARISONS`, exact for a column of `precision.comparable` integers."""
    limit: Any = float(bound)
    if numbers.dtype.is_integer():
        if op == "eq":
            return compared(numbers, "gte", bound) & compared(numbers, "lte", bound)
        bound = max(-(10**30), min(bound, 10**30))
        limit = pl.Series([math.floor(bound) if op in ("gt", "lte") else math.ceil(bound)], dtype=pl.Int128)
    result: pl.Series = COMPARISONS[op](numbers, limit)
    return result


def is_in_range(
    numbers: pl.Series, low: float | None, high: float | None, include_high: bool = True
) -> pl.Series:
    """NaN, which stands for a cell that is no number, is in no range."""
    if low is None and high is None:
        raise StepFailure("set min_value, max_value or both")
    if low is not None and high is not None and low > high:
        raise StepFailure(f"min_value ({low!r}) is above max_value ({high!r})")
    below = compared(numbers, "lte" if include_high else "lt", math.inf if high is None else high)
    return below if low is None else below & compared(numbers, "gte", low)


def contains_text(rows: Records, name: str, text: str, op: str, ignore_case: bool) -> pl.Series:
    """`op` is `contains`, `starts_with` or `ends_with`. An invisible character counts only if sought."""
    cleaned = composed_accents if re.search(f"[{INVISIBLE_CHARACTERS}]", text) else visible_text
    texts, wanted = cleaned(as_text(column_of(rows, name))), cleaned(pl.Series([text]))
    if ignore_case:
        texts, wanted = texts.str.to_lowercase(), wanted.str.to_lowercase()
    if op == "contains":
        return texts.str.contains(wanted.item(), literal=True)
    return texts.str.starts_with(wanted.item()) if op == "starts_with" else texts.str.ends_with(wanted.item())


def matches_pattern(rows: Records, name: str, pattern: str, *, whole: bool) -> pl.Series:
    """In Python's dialect, the one that the compiler checks and `text.regex_extract` uses."""
    texts = as_text(column_of(rows, name))
    if not re.search(rf"[{COMBINING_MARKS}]|\\u03[0-6]", pattern):
        texts = composed_accents(texts)
    matches = map_distinct(texts, cell_matcher(pattern, whole), pl.Boolean)
    if (hidden := texts.str.contains(f"[{INVISIBLE_CHARACTERS}]") & ~matches).any():
        row = first_row(hidden)
        note(f"In {quoted(name)}, {quoted(texts[row - 1])} holds an invisible character, and did not match.")
    return matches


def is_blank(rows: Records, name: str) -> pl.Series:
    """True where a cell is null, absent, or text of only white space. Never null itself."""
    column = column_of(rows, name)
    if column.dtype not in (pl.String, JSON_CELLS):
        return is_null_or_absent(column)
    texts = as_text(column)
    blank = fill_nulls(visible_text(texts).str.strip_chars() == "", True)
    note_markers(texts.filter(~blank), name, "text")
    return blank
