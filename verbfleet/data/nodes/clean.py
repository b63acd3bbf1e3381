"""Repairing rows: duplicates, gaps and outliers."""

import polars as pl

from verbfleet.data.nodes.declare import SelfTest, node
from verbfleet.data.ports import Outputs
from verbfleet.data.records.columns import choose_cells, column_of, find_column, keep_rows, with_column
from verbfleet.data.records.lookups import is_repeat
from verbfleet.data.records.rounding import r6, rounded
from verbfleet.data.records.series import count_true, drop_nulls, is_present, repeated
from verbfleet.data.records.sums import exact_sum, median_of, quantile_of
from verbfleet.data.records.values import Records
from verbfleet.data.records.views import as_keys, as_numbers
from verbfleet.schemas.contract import Param, Port


@node(
    "clean.dedupe_by_key",
    inputs=[Port("rows", "records", "Rows in which a key may repeat.")],
    outputs=[
        Port("rows", "records", "One row for each key."),
        Port("dedupe_stats", "metrics", "`input_count`, `unique_count` and `duplicates_removed`."),
    ],
    params=[
        Param("key_field", "str", "The column that identifies a row.", required=True, format="column"),
        Param("keep", "str", "Which row of each key stays.", "first", choices=("first", "last")),
    ],
    tests=[
        SelfTest(
            "keeps the last row of a key where it stood, and every null key",
            {"rows": [{"id": 1}, {"id": None}, {"id": "1"}, {"id": None}, {"id": "01"}]},
            {
                "rows": [{"id": None}, {"id": "1"}, {"id": None}, {"id": "01"}],
                "dedupe_stats": {"input_count": 5, "unique_count": 4, "duplicates_removed": 1},
            },
            {"key_field": "id", "keep": "last"},
        )
    ],
)
def dedupe_by_key(rows: Records, *, key_field: str, keep: str) -> Outputs:
    """Keep one row for each key.

    The row that stays keeps its place. Rows with a null key all stay.
    """
    unique = keep_rows(rows, ~is_repeat(as_keys(rows, key_field), keep))
    stats = {
        "input_count": rows.height,
        "unique_count": unique.height,
        "duplicates_removed": rows.height - unique.height,
    }
    return {"rows": unique, "dedupe_stats": stats}


@node(
    "clean.impute_numeric",
    inputs=[Port("rows", "records", "Rows with gaps in numeric columns.")],
    outputs=[
        Port("rows", "records", "The rows with the gaps filled."),
        Port("impute_stats", "metrics", "`imputed_cells` and `field_count`."),
    ],
    params=[
        Param("fields", "str_list", "The columns to fill.", required=True, format="column"),
        Param(
            "strategy", "str", "Where the fill comes from.", "median", choices=("median", "mean", "constant")
        ),
        Param("fill_value", "float", "The fill for `constant`, and for a column with no values.", 0),
    ],
    tests=[
        SelfTest(
            "fills with a float and leaves the integers",
            {"rows": [{"n": 1}, {"n": None}, {"n": 3}]},
            {
                "rows": [{"n": 1}, {"n": 2.0}, {"n": 3}],
                "impute_stats": {"imputed_cells": 1, "field_count": 1},
            },
            {"fields": ["n"]},
        )
    ],
)
def impute_numeric(rows: Records, *, fields: list[str], strategy: str, fill_value: float) -> Outputs:
    """Fill missing numbers with the column's median, its mean or a constant.

    The fill is a float, rounded to six decimals. Other cells keep their type, so `1` may stand beside `2.0`.
    """
    imputed = 0
    for field in fields:
        numbers = as_numbers(rows, field)
        if numbers.has_nulls():
            fill = repeated(r6(fill_for(numbers, strategy, fill_value)), rows.height)
            filled = choose_cells(numbers.is_null(), fill, column_of(rows, field))
            rows = with_column(rows, find_column(rows, field), filled)._replace(collisions=rows.collisions)
            imputed += numbers.null_count()
    return {"rows": rows, "impute_stats": {"imputed_cells": imputed, "field_count": len(fields)}}


def fill_for(numbers: pl.Series, strategy: str, constant: float) -> float:
    count = len(numbers) - numbers.null_count()
    if strategy == "constant" or not count:
        return constant
    return median_of(drop_nulls(numbers)) if strategy == "median" else exact_sum(numbers) / count


@node(
    "clean.winsorize_outliers",
    inputs=[Port("rows", "records", "Rows with a numeric column.")],
    outputs=[
        Port("rows", "records", "The rows with that column clamped."),
        Port("clamp_stats", "metrics", "`clamped_count`, `lower_bound` and `upper_bound`."),
    ],
    params=[
        Param("field", "str", "The column to clamp.", required=True, format="column"),
        Param("lower_q", "float", "The quantile that is the lower bound.", 0.05, min_value=0, max_value=0.49),
        Param("upper_q", "float", "The quantile that is the upper bound.", 0.95, min_value=0.51, max_value=1),
    ],
    tests=[
        SelfTest(
            "clamps a spike to an interpolated bound",
            {"rows": [{"n": 1}, {"n": 2}, {"n": None}, {"n": 102}]},
            {
                "rows": [{"n": 1.0}, {"n": 2.0}, {"n": None}, {"n": 52.0}],
                "clamp_stats": {"clamped_count": 1, "lower_bound": 1.0, "upper_bound": 52.0},
            },
            {"field": "n", "lower_q": 0, "upper_q": 0.75},
        )
    ],
)
def winsorize_outliers(rows: Records, *, field: str, lower_q: float, upper_q: float) -> Outputs:
    """Clamp a numeric column between two of its own quantiles.

    Quantiles are interpolated between the nearest ranks; with no values both bounds are 0.0. Every present
    cell becomes a float rounded to six decimals. Missing cells stay as they are.
    """
    numbers = as_numbers(rows, field)
    values = drop_nulls(numbers)
    lower, upper = (r6(quantile_of(values, q)) if len(values) else 0.0 for q in (lower_q, upper_q))
    numbers = rounded(numbers)
    clamped = choose_cells(is_present(numbers), numbers.clip(lower, upper), column_of(rows, field))
    stats = {
        "clamped_count": count_true((numbers < lower) | (numbers > upper)),
        "lower_bound": lower,
        "upper_bound": upper,
    }
    return {"rows": with_column(rows, find_column(rows, field), clamped), "clamp_stats": stats}
