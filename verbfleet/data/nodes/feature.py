"""New numeric columns from old."""

import math
from collections.abc import Sequence

import polars as pl

from verbfleet.data.nodes.declare import SelfTest, node
from verbfleet.data.ports import Outputs
from verbfleet.data.records.columns import counted, quoted, with_column
from verbfleet.data.records.rounding import (
    FLOAT_EPSILON,
    LARGEST_SQUARABLE,
    r6,
    require_at_most,
    require_finite,
    rounded,
    rounded_estimates,
)
from verbfleet.data.records.series import count_true, drop_nulls, is_present, recomputed, repeated
from verbfleet.data.records.values import Records
from verbfleet.data.records.views import as_numbers
from verbfleet.data.steps import note
from verbfleet.schemas.contract import Param, Port

FLAT_DEVIATION = 1e-9
ZSCORES_PER_BLOCK = 65_536


@node(
    "feature.ratio_column",
    inputs=[Port("rows", "records", "Rows with two numeric columns.")],
    outputs=[
        Port("rows", "records", "The rows with the ratio added."),
        Port("values", "series", "The ratios that are not null, in row order."),
    ],
    params=[
        Param("numerator", "str", "The column to divide.", required=True, format="column"),
        Param("denominator", "str", "The column to divide by.", required=True, format="column"),
        Param("output_field", "str", "The name of the new column.", "ratio", format="new_column"),
        Param(
            "epsilon",
            "float",
            "A denominator this close to zero counts as zero.",
            1e-9,
            min_value=1e-12,
            max_value=1,
            advanced=True,
        ),
        Param(
            "null_if_zero",
            "bool",
            "Give null for a zero denominator, instead of dividing by `epsilon`.",
            False,
        ),
    ],
    tests=[
        SelfTest(
            "divides by epsilon in the place of zero",
            {"rows": [{"a": 1, "b": 3}, {"a": 2, "b": 0}, {"a": None, "b": 1}]},
            {
                "rows": [
                    {"a": 1, "b": 3, "ratio": 0.333333},
                    {"a": 2, "b": 0, "ratio": 4.0},
                    {"a": None, "b": 1, "ratio": None},
                ],
                "values": [0.333333, 4.0],
            },
            {"numerator": "a", "denominator": "b", "epsilon": 0.5},
        ),
        SelfTest(
            "gives null for a zero denominator if asked",
            {"rows": [{"a": 2, "b": 0}]},
            {"rows": [{"a": 2, "b": 0, "ratio": None}], "values": []},
            {"numerator": "a", "denominator": "b", "null_if_zero": True},
        ),
    ],
)
def ratio_column(
    rows: Records, *, numerator: str, denominator: str, output_field: str, epsilon: float, null_if_zero: bool
) -> Outputs:
    """Add a column that divides one column by another.

    The ratio is rounded to six decimals, and null where either side is missing. A denominator of magnitude at
    most `epsilon` is replaced by `epsilon`, which makes the ratio huge, so a note counts those rows. Set
    `null_if_zero` to get null there instead.
    """
    dividends, divisors = as_numbers(rows, numerator), as_numbers(rows, denominator)
    zero = (divisors <= epsilon) & (divisors >= -epsilon) & is_present(dividends)
    if zero.any():
        divisors = divisors.set(zero, None if null_if_zero else epsilon)
        if not null_if_zero:
            note(
                f"{quoted(denominator)} is zero in {counted(count_true(zero), 'row')}, so "
                f"{epsilon!r} was used and the ratio may be huge. Set null_if_zero to get null instead."
            )
    ratios = dividends / divisors
    require_finite(ratios, "the ratio")
    ratios = rounded(ratios)
    return {"rows": with_column(rows, output_field, ratios), "values": drop_nulls(ratios)}


@node(
    "feature.rolling_zscore",
    inputs=[Port("rows", "records", "Rows in the order of time.")],
    outputs=[
        Port("rows", "records", "The rows with the score added."),
        Port("zscores", "series", "The scores that are not null, in row order."),
    ],
    params=[
        Param("field", "str", "The column to score.", required=True, format="column"),
        Param("output_field", "str", "The name of the new column.", "zscore", format="new_column"),
        Param("window", "int", "How many values a window holds.", 5, min_value=2, max_value=500),
    ],
    tests=[
        SelfTest(
            "skips a gap and forgets a spike",
            {"rows": [{"v": 7e9}, {"v": 1.0}, {"v": None}, {"v": 1.0}]},
            {
                "rows": [
                    {"v": 7e9, "zscore": 0.0},
                    {"v": 1.0, "zscore": -1.0},
                    {"v": None, "zscore": None},
                    {"v": 1.0, "zscore": 0.0},
                ],
                "zscores": [0.0, -1.0, 0.0],
            },
            {"field": "v", "window": 2},
        )
    ],
)
def rolling_zscore(rows: Records, *, field: str, output_field: str, window: int) -> Outputs:
    """Add a column that says how far each value lies from the latest ones, in standard deviations.

    The window holds the last `window` present values, this one included, and fewer at the start. The score is
    (value - mean) / population deviation, rounded to six decimals; 0.0 where the deviation is under 1e-9;
    null for a missing value.

    Because a value is part of its own window, the score never exceeds √(window - 1). That is 2 at the
    default, so a threshold of 3 needs a window of more than 10.
    """
    numbers = as_numbers(rows, field)
    require_at_most(numbers, LARGEST_SQUARABLE, "square")
    values = drop_nulls(numbers)
    opening = values.slice(0, window - 1).to_list()
    scores = pl.Series([r6(last_zscore(opening[: end + 1])) for end in range(len(opening))], dtype=pl.Float64)
    for start in range(0, len(values) - window + 1, ZSCORES_PER_BLOCK):
        scores.append(full_window_zscores(values.slice(start, ZSCORES_PER_BLOCK + window - 1), window))
    scores = scores.rechunk()
    column = (
        numbers.clone().scatter(is_present(numbers).arg_true(), scores) if numbers.has_nulls() else scores
    )
    return {"rows": with_column(rows, output_field, column), "zscores": scores}


def last_zscore(window: Sequence[float]) -> float:
    offsets = [value - window[-1] for value in window]
    mean = math.fsum(offsets) / len(offsets)
    deviation = math.sqrt(math.fsum((offset - mean) * (offset - mean) for offset in offsets) / len(offsets))
    return -mean / deviation if deviation >= FLAT_DEVIATION else 0.0


def full_window_zscores(values: pl.Series, window: int) -> pl.Series:
    """`last_zscore` of every full window. Each is summed anew: a spike spoils a running sum."""
    count = len(values) - window + 1
    last = values.slice(window - 1)
    total = squares = zeros = repeated(0.0, count)
    for start in range(window - 1):
        offsets = last - values.slice(start, count)
        total, squares = total + offsets, squares + offsets * offsets
    spread = (squares * float(window) - total * total).sqrt()
    flat = FLAT_DEVIATION * window

    def exact(start: int) -> float:
        return last_zscore(values.slice(start, window).to_list())

    estimates = recomputed(
        zeros.zip_with(spread < flat, total / spread),
        (spread > flat * 0.999999) & (spread < flat * 1.000001),
        exact,
    )
    # One offset is zero, so the subtraction above loses at most a factor of `window`.
    return rounded_estimates(estimates, 4 * window**2.5 * FLOAT_EPSILON, exact)
