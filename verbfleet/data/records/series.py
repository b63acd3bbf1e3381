"""Small operations on a Series.

Most Series methods plan a Polars expression, about 0.15 ms each. These helpers skip that where they can:
without them and `POLARS_FROM_CHARS`, a cold job on seven rows took 1.2 to 1.3 times as long.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import polars as pl

from verbfleet.data.records.values import NATIVE_TYPES


def repeated(value: bool | int | float | str, length: int) -> pl.Series:
    return single_cell(value).new_from_index(0, length)


@lru_cache(maxsize=32, typed=True)
def single_cell(value: bool | int | float | str) -> pl.Series:
    # The cache takes -0.0 for 0.0, so the sign is dropped rather than left to whichever came first.
    return pl.Series("", [value + 0.0 if isinstance(value, float) else value], NATIVE_TYPES[type(value)])


def nulls(dtype: pl.DataType | type[pl.DataType], length: int) -> pl.Series:
    return pl.Series("", [None], dtype).new_from_index(0, length)


def fill_nulls(values: pl.Series, fallback: bool | int | float | str) -> pl.Series:
    return values.fill_null(fallback) if values.null_count() else values


def drop_nulls(values: pl.Series) -> pl.Series:
    return values.drop_nulls() if values.null_count() else values


def is_present(values: pl.Series) -> pl.Series:
    return values.is_not_null() if values.null_count() else repeated(True, len(values))


def count_true(mask: pl.Series) -> int:
    return int(mask.sum())


def first_row(mask: pl.Series) -> int:
    """The number of the first row that the mask marks, counted from 1 as in messages."""
    return int(mask.arg_true()[0]) + 1


def divided(values: pl.Series, divisor: float) -> pl.Series:
    """True division. Given a scalar, Polars would multiply by its reciprocal."""
    return values / repeated(divisor, len(values))


def largest_magnitude(values: pl.Series) -> Any:
    low: Any = values.min()
    high: Any = values.max()
    return 0.0 if low is None else max(-low, high)


def recomputed(values: pl.Series, mask: pl.Series, compute: Callable[[int], Any]) -> pl.Series:
    """The values, with those that the mask marks computed anew in Python from their position."""
    if not mask.any():
        return values
    positions = mask.arg_true()
    return values.clone().scatter(positions, pl.Series(map(compute, positions), dtype=values.dtype))


def map_distinct(values: pl.Series, convert: Callable[[Any], Any], dtype: type[pl.DataType]) -> pl.Series:
    """Convert each distinct value once, in Python. Nulls stay null."""
    distinct = drop_nulls(values).unique(maintain_order=True)
    if distinct.is_empty():
        return nulls(dtype, len(values))
    converted = pl.Series(map(convert, distinct), dtype=dtype)
    return values.replace_strict(distinct, converted, default=None, return_dtype=dtype)
