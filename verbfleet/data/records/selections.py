"""Filtering that records each mask, so that the cache can store the mask instead of the filtered columns."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import polars as pl

from verbfleet.data.records.values import MIXED_NUMBERS, column_parts, mixed_column


class Selection(NamedTuple):
    result: pl.Series
    source: pl.Series
    mask: pl.Series


SELECTIONS: ContextVar[dict[int, Selection]] = ContextVar("selections")


def keep_cells(column: pl.Series, mask: pl.Series) -> pl.Series:
    if column.dtype == MIXED_NUMBERS:
        # Ten times faster than filtering the struct.
        result = mixed_column(*(part.filter(mask) for part in column_parts(column)))
    else:
        result = column.filter(mask)
    SELECTIONS.get({})[id(result)] = Selection(result, column, mask)
    return result


@contextmanager
def collecting_selections() -> Iterator[dict[int, Selection]]:
    """Each selection made meanwhile, by the id of its result."""
    selections: dict[int, Selection] = {}
    token = SELECTIONS.set(selections)
    try:
        yield selections
    finally:
        SELECTIONS.reset(token)
