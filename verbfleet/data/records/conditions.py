"""Tests on each cell, shared by filters, flags and data-quality rules. Null where a cell is missing."""

import math
import operator
import re
from collections.abc import Callable
from typing import Any

import polars as pl

from verbfleet.data.records.cells import NUMBER_PATTERN
from verbfleet.data.records.columns import column_of, is_null_or_absent
from verbfleet.data.records.series import fill_nulls, map_distinct
from verbfleet.data.records.spelling import as_text
from verbfleet.data.records.values import JSON_CELLS, Records, column_parts
from verbfleet.data.records.views import key_of_json, key_texts, note_markers
from verbfleet.data.steps import StepFailure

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
    keys, wanted = key_texts(column), pl.Series(values, dtype=pl.String)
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


def is_in_range(
    numbers: pl.Series, low: float | None, high: float | None, include_high: bool = True
) -> pl.Series:
    """NaN, which stands for a cell that is no number, is in no range."""
    if low is None and high is None:
        raise StepFailure("set min_value, max_value or both")
    if low is not None and high is not None and low > high:
        raise StepFailure(f"min_value ({low!r}) is above max_value ({high!r})")
    top = math.inf if high is None else high
    below = numbers <= top if include_high else numbers < top
    return below if low is None else below & (numbers >= low)


def matches_pattern(rows: Records, name: str, pattern: str, *, whole: bool) -> pl.Series:
    """In Python's dialect, the one that the compiler checks and `text.regex_extract` uses."""
    compiled = re.compile(pattern)
    match = compiled.fullmatch if whole else compiled.search
    return map_distinct(as_text(column_of(rows, name)), lambda text: match(text) is not None, pl.Boolean)


def is_blank(rows: Records, name: str) -> pl.Series:
    """True where a cell is null, absent, or text of only white space. Never null itself."""
    column = column_of(rows, name)
    if column.dtype not in (pl.String, JSON_CELLS):
        return is_null_or_absent(column)
    texts = as_text(column)
    blank = fill_nulls(texts.str.strip_chars() == "", True)
    note_markers(texts.filter(~blank), name, "text")
    return blank
