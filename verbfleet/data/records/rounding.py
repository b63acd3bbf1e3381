"""Rounding to six decimals, with exactly the result of Python's `round`. See also `precision`."""

import math
from collections.abc import Callable

import polars as pl

from verbfleet.data.records.series import divided, first_row, largest_magnitude, recomputed
from verbfleet.data.steps import StepFailure, note

ROUNDING_SHIFT = 1.5 * 2.0**52
"""Adding and then subtracting this rounds to a whole number, and turns -0.0 into 0.0."""
LARGEST_SCALABLE = 2.0**51 / 1e6
COARSER_THAN_SIX_DECIMALS = 2.0**33
FLOAT_EPSILON = 2.0**-52
LARGEST_SUMMAND = 1e290
LARGEST_SQUARABLE = 1e140
SMALL_VALUE = 0.001
"""Below this, six decimals leave under four significant digits."""
DIGITS_LOST_NOTE = (
    "This node rounds to six decimals, which left a value below 0.001 with under four significant digits. "
    "Scale the values up first, or use `feature.arithmetic`, `agg.group_by` or a SQL step."
)


def r6(number: float, noise: float = 0.0) -> float:
    """`noise` bounds the error in the number. Losing only that much earns no note."""
    if not math.isfinite(number):
        raise StepFailure("a result is too large for a number; scale the values down")
    result = round(float(number), 6) + 0.0
    if abs(result) < SMALL_VALUE and abs(result - number) > noise + abs(number) * 1e-9:
        note(DIGITS_LOST_NOTE)
    return result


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
    small = (nearest < 1000.0) & (nearest > -1000.0)
    if small.any() and (small & (distance.abs() > scaled.abs() * 1e-9 + error * 1e6)).any():
        note(DIGITS_LOST_NOTE)
    doubtful = (distance <= margin) | (distance >= margin * -1.0)
    return recomputed(divided(nearest, 1e6), doubtful, lambda position: r6(exact(position), math.inf))
