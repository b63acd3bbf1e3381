"""Rounding to six decimals, with exactly the result of Python's `round`."""

import math
from collections.abc import Callable

import polars as pl

from verbfleet.data.records.series import divided, first_row, largest_magnitude, recomputed
from verbfleet.data.steps import StepFailure

ROUNDING_SHIFT = 1.5 * 2.0**52
"""Adding and then subtracting this rounds to a whole number, and turns -0.0 into 0.0."""
LARGEST_SCALABLE = 2.0**51 / 1e6
COARSER_THAN_SIX_DECIMALS = 2.0**33
FLOAT_EPSILON = 2.0**-52
LARGEST_SUMMAND = 1e290
LARGEST_SQUARABLE = 1e140


def r6(number: float) -> float:
    if not math.isfinite(number):
        raise StepFailure("a result is too large for a number; scale the values down")
    return round(float(number), 6) + 0.0


def share_of(part: float, whole: float) -> float:
    """The rounded ratio, or 0.0 if `whole` is 0."""
    return r6(part / whole) if whole else 0.0


def require_finite(values: pl.Series, what: str) -> None:
    if math.isfinite(values.sum()):
        return
    overflowed = ~values.is_finite()
    if overflowed.any():
        raise StepFailure(
            f"{what} is too large for a number in row {first_row(overflowed)}; scale the values down"
        )


def require_at_most(values: pl.Series, limit: float, use: str) -> None:
    if largest_magnitude(values) > limit:
        row = first_row(values.abs() > limit)
        raise StepFailure(f"{values[row - 1]!r} is too large to {use}, in row {row}; scale the values down")


def rounded(values: pl.Series) -> pl.Series:
    """`r6` of each finite float."""
    if largest_magnitude(values) < LARGEST_SCALABLE:
        return rounded_estimates(values, 0.0, values.item)
    sizes = values.abs()
    large = sizes >= LARGEST_SCALABLE
    result = values.zip_with(large, rounded(values.set(large, None)))
    return recomputed(
        result, large & (sizes < COARSER_THAN_SIX_DECIMALS), lambda position: r6(values[position])
    )


def rounded_estimates(
    estimates: pl.Series, error: float | pl.Series, exact: Callable[[int], float]
) -> pl.Series:
    """`r6` of values under `LARGEST_SCALABLE` that are known to within `error`.

    A value so near a rounding tie that the error could tip it is recomputed by `exact`, from its position.
    So the result is the same even if the estimates vary with the order of a sum or the platform's `exp`.
    """
    scaled = estimates * 1e6
    nearest = (scaled + ROUNDING_SHIFT) - ROUNDING_SHIFT
    distance = scaled - nearest
    margin = error * 1e6 - 0.5
    doubtful = (distance <= margin) | (distance >= margin * -1.0)
    return recomputed(divided(nearest, 1e6), doubtful, lambda position: r6(exact(position)))
