"""The precision of the nodes beyond the pack's 18: significant digits, and integers past 2^53."""

import polars as pl

from verbfleet.data.records.columns import column_of, quoted
from verbfleet.data.records.rounding import SMALL_VALUE, r6, rounded
from verbfleet.data.records.series import divided, largest_magnitude, recomputed, repeated
from verbfleet.data.records.spelling import as_text
from verbfleet.data.records.values import LARGEST_EXACT_INTEGER, Records, json_column
from verbfleet.data.steps import note

SIGNIFICANT_DIGITS = 15
EXACT_POWERS = [float(10**exponent) for exponent in range(23)]
"""Dividing by one of these gives the float nearest to the decimal."""
LEAST_EXPONENT, GREATEST_EXPONENT = -8, 15
LARGEST_EXACT_TERM = 1e28
"""Billions of these still add up within 128 bits."""


def decimal_places(values: pl.Series) -> pl.Series:
    """How many decimals each float shows in its shortest spelling."""
    places = repeated(0, len(values))
    if largest_magnitude(values) < 1e9:
        # Prices and counts are settled by arithmetic, which is ten times faster than spelling them.
        for power in EXACT_POWERS[:7]:
            needs_more = (divided((values * power).round(), power) != values).fill_null(False)
            if not needs_more.any():
                return places
            places += needs_more.cast(pl.Int64)
    texts = values.cast(pl.String)
    mantissa, exponent = texts.str.split_exact("e", 1).struct.unnest()
    shown = mantissa.str.strip_suffix(".0")
    fraction = shown.str.len_bytes().cast(pl.Int64) - shown.str.find(".", literal=True).cast(pl.Int64) - 1
    return (fraction.fill_null(0) - exponent.cast(pl.Int64).fill_null(0)).clip(0)


def significant(values: pl.Series, places: pl.Series | None = None) -> pl.Series:
    """Finite floats at 15 significant digits, or whole if they have more before the point.

    A sum has no more decimals than its terms, so given their `places` it is rounded there instead:
    1000000.1 - 1000000 is 0.1 and not 0.0999999999767169.
    """
    sizes = values.abs()
    decades = pl.Series([float(f"1e{e}") for e in range(LEAST_EXPONENT, GREATEST_EXPONENT + 1)])
    exponents = decades.search_sorted(sizes.fill_null(1.0), side="right").cast(pl.Int64) + (
        LEAST_EXPONENT - 1
    )
    decimals = (SIGNIFICANT_DIGITS - 1 - exponents).clip(0)
    if places is not None:
        holds_cents = (places <= 6) & (sizes < 2.0**52 / pl.Series(EXACT_POWERS).gather(places.clip(0, 6)))
        decimals = places.zip_with(((places < decimals) | holds_cents).fill_null(False), decimals)
    powers = pl.Series(EXACT_POWERS).gather(decimals.clip(0, len(EXACT_POWERS) - 1))
    scaled = values * powers
    result = scaled.round() / powers
    is_tiny = (decimals >= len(EXACT_POWERS)) & (sizes > 0.0)

    def exact(position: int) -> float:
        value = values[position]
        return (
            float(f"{value:.{SIGNIFICANT_DIGITS}g}")
            if is_tiny[position]
            else round(value, decimals[position])
        )

    result = recomputed(result, is_tiny | (scaled - scaled.floor() == 0.5), exact)
    return result.set((result == 0.0).fill_null(False), 0.0)


def rounded_figure(number: float) -> float:
    """For a mean, quantile or rate: six decimals, or six significant digits below 0.001."""
    return r6(number) if abs(number) >= SMALL_VALUE else float(f"{number:.6g}") + 0.0


def rounded_figures(values: pl.Series) -> pl.Series:
    small = (values.abs() < SMALL_VALUE).fill_null(False)
    return recomputed(
        rounded(values.set(small, 0.0)), small, lambda position: rounded_figure(values[position])
    )


def rate_of(part: float, whole: float) -> float:
    """The rounded ratio, or 0.0 if `whole` is 0."""
    return rounded_figure(part / whole) if whole else 0.0


def exact_integers(rows: Records, name: str, numbers: pl.Series) -> pl.Series | None:
    """The column as 128-bit integers, if every cell is written as one. `numbers` is it as floats."""
    column = column_of(rows, name)
    if column.dtype == pl.Int64:
        return column.cast(pl.Int128)
    if column.dtype == pl.Float64 or largest_magnitude(numbers.drop_nans()) > LARGEST_EXACT_TERM:
        return None
    integers = as_text(column).str.strip_chars().cast(pl.Int128, strict=False)
    if integers.count() == numbers.is_not_nan().sum():
        return integers
    if largest_magnitude(integers) > LARGEST_EXACT_INTEGER:
        note(f"{quoted(name)} holds fractions beside integers past 2^53, so their last digits were rounded.")
    return None


def comparable(rows: Records, name: str, numbers: pl.Series) -> pl.Series:
    """The floats, or the exact integers where floats would make some of them equal."""
    if largest_magnitude(numbers) >= LARGEST_EXACT_INTEGER:
        integers = exact_integers(rows, name, numbers)
        return numbers if integers is None else integers
    return numbers


def integer_column(integers: pl.Series) -> pl.Series:
    small = integers.cast(pl.Int64, strict=False)
    if small.null_count() == integers.null_count():
        return small
    return json_column(integers.cast(pl.String).fill_null("null"))
