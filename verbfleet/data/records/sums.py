"""Exactly rounded sums, and quantiles. Neither depends on row order, chunks or threads."""

import math
from typing import Any

import polars as pl

from verbfleet.data.records.rounding import LARGEST_SUMMAND, require_at_most
from verbfleet.data.records.series import fill_nulls, largest_magnitude


def exact_layers(values: pl.Series, most_terms: int | None = None) -> list[pl.Series]:
    """Columns that add up to the values, each so coarse that its cells sum without error in any order.

    This is the error-free extraction of Rump, Ogita and Oishi. Ordinary data needs one to three layers, and
    fewer if no sum takes more than `most_terms` cells.
    """
    require_at_most(values, LARGEST_SUMMAND, "sum")
    layers: list[pl.Series] = []
    while size := largest_magnitude(values):
        shift = math.ldexp(1.0, math.frexp(size)[1] + (most_terms or len(values)).bit_length() + 1)
        layers.append((values + shift) - shift)
        values = values - layers[-1]
    return layers or [values]


def exact_sum(values: pl.Series) -> float:
    """What `math.fsum` gives."""
    return math.fsum(layer.sum() for layer in exact_layers(values))


def sum_of_layers(layers: list[pl.Series]) -> pl.Series:
    """Row by row, the exactly rounded sum of the subtotals of `exact_layers`."""
    if len(layers) > 2:
        return pl.Series(map(math.fsum, zip(*layers, strict=True)), dtype=pl.Float64)
    return layers[0] + layers[1] if len(layers) == 2 else layers[0]


def ranked_values(values: pl.Series, *ranks: int) -> list[float]:
    """The values at these positions if they were sorted. Selecting them is ten times faster than sorting."""
    found: Any = values.quantile([rank / max(len(values) - 1, 1) for rank in ranks], "nearest")
    return list(map(float, found))


def quantile_of(values: pl.Series, fraction: float) -> float:
    """Interpolated between the two nearest ranks. The values hold no null."""
    position = fraction * (len(values) - 1)
    rank = math.floor(position)
    below, above = ranked_values(values, rank, math.ceil(position))
    return below if rank == position else below + (position - rank) * (above - below)


def median_of(values: pl.Series) -> float:
    below, above = ranked_values(values, (len(values) - 1) // 2, len(values) // 2)
    return above if len(values) % 2 else (below + above) / 2


def row_sums(columns: list[pl.Series]) -> pl.Series:
    """Row by row, what `math.fsum` gives. Null where a cell is."""
    if len(columns) <= 2:
        return sum_of_layers(columns)
    for column in columns:
        require_at_most(column, LARGEST_SUMMAND, "sum")
    height = len(columns[0])
    subtotals = []
    for layer in exact_layers(pl.concat(columns), len(columns)):
        parts = [layer.slice(index * height, height) for index in range(len(columns))]
        subtotals.append(sum(parts[1:], parts[0]))
    return sum_of_layers([fill_nulls(part, 0.0) for part in subtotals]).set(subtotals[0].is_null(), None)
