"""Figures per group of rows."""

from decimal import Decimal
from typing import Any

import polars as pl

from verbfleet.data.nodes.declare import SelfTest, node
from verbfleet.data.ports import Outputs
from verbfleet.data.records.columns import column_of, named_columns, quoted, take_rows
from verbfleet.data.records.groups import group_medians, group_quantiles, per_group
from verbfleet.data.records.lookups import lookalikes
from verbfleet.data.records.precision import (
    decimal_places,
    exact_integers,
    integer_column,
    rounded_figures,
    significant,
)
from verbfleet.data.records.rounding import FLOAT_EPSILON, SMALL_VALUE, r6, require_finite
from verbfleet.data.records.series import fill_nulls, largest_magnitude, repeated
from verbfleet.data.records.values import LARGEST_EXACT_INTEGER, Records, records_to_rows
from verbfleet.data.records.views import as_keys, as_numbers, key_texts, stats_with_missing
from verbfleet.data.steps import StepFailure, note
from verbfleet.schemas.contract import Param, Port

NULL_GROUP = "unassigned"
MEASURES = {
    "sum": "Columns to sum, as `<column>_sum`.",
    "mean": "Columns to average, as `<column>_mean`.",
    "median": "Columns to take the median of, as `<column>_median`.",
    "min": "Columns to take the least of, as `<column>_min`.",
    "max": "Columns to take the greatest of, as `<column>_max`.",
    "distinct": "Columns in which to count different values, as `<column>_distinct`.",
    "quantile": "Columns to take `quantiles` of, as `<column>_p95` and so on.",
}
MEASURE_PARAMS = [
    *(
        Param(f"{measure}_fields", "str_list", text, [], format="column")
        for measure, text in MEASURES.items()
    ),
    Param("quantiles", "str", "Fractions from 0 to 1, separated by commas.", "0.95", format="numbers"),
]


@node(
    "agg.group_summary",
    inputs=[Port("rows", "records", "The rows to summarise.")],
    outputs=[
        Port("summary_table", "table", "`group`, `count`, `sum`, `mean` and `max` for each group."),
        Port("agg_stats", "metrics", "`group_count`, `total_rows`, and `missing_count` if above zero."),
    ],
    params=[
        Param("group_field", "str", "The column to group by.", required=True, format="column"),
        Param("value_field", "str", "The numeric column to summarise.", required=True, format="column"),
    ],
    tests=[
        SelfTest(
            "sums exactly and puts a group with no values last",
            {"rows": [{"k": None, "v": None}, {"k": 7, "v": 1e16}, {"k": 7, "v": 1.0}, {"k": 7, "v": -1e16}]},
            {
                "summary_table": {
                    "columns": ["group", "count", "sum", "mean", "max"],
                    "rows": [
                        {"group": "7", "count": 3, "sum": 1.0, "mean": 0.333333, "max": 1e16},
                        {"group": "unassigned", "count": 1, "sum": None, "mean": None, "max": None},
                    ],
                },
                "agg_stats": {"group_count": 2, "total_rows": 4, "missing_count": 1},
            },
            {"group_field": "k", "value_field": "v"},
        )
    ],
)
def group_summary(rows: Records, *, group_field: str, value_field: str) -> Outputs:
    """Make a table of one column's count, sum, mean and maximum for each group.

    `count` counts rows; the others are over the values that are present, and null if none is. A null key is
    the group `unassigned`. Groups are sorted by mean, highest first, then by name. To go on working with the
    result, or to group by several columns, use `agg.group_by`.
    """
    keys, numbers = as_keys(rows, group_field), as_numbers(rows, value_field)
    if keys.has_nulls() and (keys == NULL_GROUP).any():
        note(f"Rows with no {quoted(group_field)} were counted with those in which it is {NULL_GROUP!r}.")
    keys = fill_nulls(keys, NULL_GROUP)
    measures = {
        "group": (fill_nulls(key_texts(column_of(rows, group_field)), NULL_GROUP), "first"),
        "values": (numbers, "count"),
        "sum": (numbers, "sum"),
        "max": (numbers, "max"),
    }
    groups = per_group([keys], measures)
    note_split_groups(groups["group"], group_field)
    table = [
        {
            "group": group,
            "count": count,
            "sum": r6(total, abs(largest) * values * FLOAT_EPSILON) if values else None,
            "mean": r6(total / values, abs(largest) * FLOAT_EPSILON) if values else None,
            "max": r6(largest) if values else None,
        }
        for count, group, values, total, largest in zip(
            *(groups[name] for name in ("rows", *measures)), strict=True
        )
    ]
    table.sort(key=lambda row: (row["mean"] is None, -(row["mean"] or 0.0), row["group"]))
    stats = stats_with_missing({"group_count": len(table), "total_rows": rows.height}, numbers.null_count())
    return {
        "summary_table": {"columns": ["group", "count", "sum", "mean", "max"], "rows": table},
        "agg_stats": stats,
    }


def note_split_groups(keys: pl.Series, field: str) -> None:
    if pair := lookalikes(keys, keys):
        note(f"In {quoted(field)}, {pair} look alike but are spelled differently, so they are two groups.")


@node(
    "agg.group_by",
    inputs=[Port("rows", "records", "The rows to summarise.")],
    outputs=[
        Port("rows", "records", "A row for each group: its keys, `count`, and the measures asked for."),
        Port(
            "agg_stats",
            "metrics",
            "`group_count`, `total_rows`, and `missing_count` (of cells) if above zero.",
        ),
    ],
    params=[
        Param("group_fields", "str_list", "The columns to group by.", required=True, format="column"),
        *MEASURE_PARAMS,
    ],
    tests=[
        SelfTest(
            "measures each group over the values that are present",
            {"rows": [{"k": "a", "v": 1}, {"k": None, "v": None}, {"k": "a", "v": 4}, {"k": "a", "v": 4}]},
            {
                "rows": [
                    {"k": "a", "count": 3, "v_sum": 9.0, "v_median": 4.0, "v_distinct": 2, "v_p25": 2.5},
                    {"k": None, "count": 1, "v_sum": None, "v_median": None, "v_distinct": 0, "v_p25": None},
                ],
                "agg_stats": {"group_count": 2, "total_rows": 4, "missing_count": 1},
            },
            {
                "group_fields": ["k"],
                **{f"{measure}_fields": ["v"] for measure in ("sum", "median", "distinct", "quantile")},
                "quantiles": "0.25",
            },
        )
    ],
)
def group_by(rows: Records, *, group_fields: list[str], quantiles: str, **fields: list[str]) -> Outputs:
    """Group rows by one or more columns, into records of counts, sums, means, quantiles and more.

    Groups come in the order in which they first appear; null is a group of its own. `count` counts rows. The
    other measures skip missing cells, and are null where a group has no value. Sums, minima and maxima keep
    15 significant digits, and are exact for integers. Means and quantiles, which are interpolated, keep six
    decimals, or six significant digits below 0.001. Columns are named as the parameters spell them.
    """
    if not group_fields:
        raise StepFailure("group_fields is empty; use agg.totals to measure all rows together")
    keys = [as_keys(rows, field) for field in group_fields]
    firsts, measures, missing = measured_groups(rows, keys, quantiles, fields)
    for field, key in zip(group_fields, keys, strict=True):
        note_split_groups(key.gather(firsts), field)
    key_columns = named_columns((field, column_of(rows, field)) for field in group_fields)
    key_cells = take_rows(Records(key_columns, rows.height), firsts)
    groups = Records(named_columns([*key_cells.columns.items(), *measures]), len(firsts))
    stats = {"group_count": groups.height, "total_rows": rows.height}
    return {"rows": groups, "agg_stats": stats_with_missing(stats, missing)}


@node(
    "agg.totals",
    inputs=[Port("rows", "records", "The rows to summarise.")],
    outputs=[
        Port(
            "totals",
            "metrics",
            "`count`, the measures asked for, and `missing_count` (of cells) if above zero.",
        )
    ],
    params=MEASURE_PARAMS,
    tests=[
        SelfTest(
            "measures all rows together",
            {"rows": [{"v": 0.1}, {"v": 0.2}, {"v": 0.3}]},
            {"totals": {"count": 3, "v_mean": 0.2, "v_min": 0.1, "v_max": 0.3}},
            {"mean_fields": ["v"], "min_fields": ["v"], "max_fields": ["v"]},
        ),
        SelfTest(
            "gives null of no rows",
            {"rows": []},
            {"totals": {"count": 0, "v_sum": None, "v_distinct": 0}},
            {"sum_fields": ["v"], "distinct_fields": ["v"]},
        ),
    ],
)
def overall_totals(rows: Records, *, quantiles: str, **fields: list[str]) -> Outputs:
    """Measure all rows together, as metrics for a report's headline or an assertion.

    The measures and their names are those of `agg.group_by`.
    """
    firsts, measures, missing = measured_groups(rows, [repeated(True, rows.height)], quantiles, fields)
    columns = named_columns(measures)
    empty_totals: dict[str, Any] = {
        name: 0 if column.dtype == pl.Int64 else None for name, column in columns.items()
    }
    totals = records_to_rows(Records(columns, 1))[0] if len(firsts) else empty_totals
    return {"totals": stats_with_missing(totals, missing)}


def measured_groups(
    rows: Records, keys: list[pl.Series], quantiles: str, fields: dict[str, list[str]]
) -> tuple[pl.Series, list[tuple[str, pl.Series]], int]:
    """The first row of each group, the named measures, and the number of missing cells that they skipped."""
    wanted = [
        (field, measure) for measure in MEASURES for field in dict.fromkeys(fields[f"{measure}_fields"])
    ]
    numeric = dict.fromkeys(field for field, measure in wanted if measure != "distinct")
    numbers = {field: as_numbers(rows, field) for field in numeric}
    needs = {f"{field} count": (values, "count") for field, values in numbers.items()}
    for field, measure in wanted:
        method = {"mean": "sum", "median": "sorted", "quantile": "sorted"}.get(measure, measure)
        values = as_keys(rows, field) if measure == "distinct" else numbers[field]
        needs[f"{field} {method}"] = (values, method)
        if method == "sum" and f"{field} places" not in needs:
            needs[f"{field} places"] = (decimal_places(values), "max")
        if measure in ("sum", "min", "max"):
            size = values.abs().sum() if measure == "sum" else largest_magnitude(values)
            if size >= LARGEST_EXACT_INTEGER and (exact := exact_integers(rows, field, values)) is not None:
                needs[f"{field} exact {measure}"] = (exact, measure)
    groups = per_group(keys, needs)
    measures = [("count", groups["rows"])]
    for field, measure in wanted:
        measures += [
            (f"{field}_{name}", c) for name, c in finished_measure(groups, field, measure, quantiles).items()
        ]
    return groups["first"], measures, sum(values.null_count() for values in numbers.values())


def finished_measure(
    groups: dict[str, pl.Series], field: str, measure: str, quantiles: str
) -> dict[str, pl.Series]:
    """The rounded columns of one measure, by the suffix of their names."""

    def figures(values: pl.Series, name: str) -> pl.Series:
        require_finite(values, f"the {name} of {quoted(field)}")
        return rounded_figures(values)

    if measure == "distinct":
        return {measure: groups[f"{field} distinct"]}
    if measure == "median":
        return {measure: figures(group_medians(groups[f"{field} sorted"]), measure)}
    if measure == "quantile":
        fractions = {percentile_name(float(text)): float(text) for text in quantiles.split(",")}
        return {
            name: figures(group_quantiles(groups[f"{field} sorted"], q), name)
            for name, q in fractions.items()
        }
    counts = groups[f"{field} count"]
    if (exact := groups.get(f"{field} exact {measure}")) is not None:
        return {measure: integer_column(exact.set(counts == 0, None))}
    if measure in ("min", "max"):
        values = groups[f"{field} {measure}"]
        return {measure: significant(values, decimal_places(values))}
    totals = groups[f"{field} sum"].set(counts == 0, None)
    sums = significant(totals, groups[f"{field} places"])
    if measure == "sum":
        return {measure: sums}
    # A small mean shows more decimals, so it starts from the sum that is free of the floats' noise.
    means, sizes = totals / counts.cast(pl.Float64), counts.cast(pl.Float64)
    return {measure: figures((sums / sizes).zip_with(means.abs() < SMALL_VALUE, means), measure)}


def percentile_name(fraction: float) -> str:
    if not 0 <= fraction <= 1:
        raise StepFailure(f"quantiles holds {fraction:g}, but takes fractions from 0 to 1, such as 0.95")
    return f"p{(Decimal(repr(abs(fraction))) * 100).normalize():f}".replace(".", "_")
