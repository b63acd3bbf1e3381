"""Figures per group. Sums are exact, so no result depends on how Polars splits the work."""

from collections.abc import Callable, Mapping, Sequence

import polars as pl

from verbfleet.data.records.series import divided
from verbfleet.data.records.sums import exact_layers, sum_of_layers

GROUP_AGGREGATIONS: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    "first": pl.Expr.first,
    "sum": pl.Expr.sum,
    "min": pl.Expr.min,
    "max": pl.Expr.max,
    "count": lambda values: values.count().cast(pl.Int64),
    "distinct": lambda values: values.drop_nulls().n_unique().cast(pl.Int64),
    "sorted": lambda values: values.drop_nulls().sort(),
}


def per_group(
    keys: Sequence[pl.Series], measures: Mapping[str, tuple[pl.Series, str]]
) -> dict[str, pl.Series]:
    """Each measure's value per group, the groups in order of first appearance.

    A measure is a column and one of `GROUP_AGGREGATIONS`. Null keys form a group. The result also holds
    `first`, the position of the group's first row, and `rows`, its size.
    """
    columns = {f"key {index}": key for index, key in enumerate(keys)}
    key_names = list(columns)
    aggregations = [pl.col("first").min(), pl.len().cast(pl.Int64).alias("rows")]
    layer_names: dict[str, list[str]] = {}
    for name, (values, method) in measures.items():
        layers = exact_layers(values) if method == "sum" and values.dtype.is_float() else [values]
        layer_names[name] = [f"value {len(columns) + index}" for index in range(len(layers))]
        columns.update(zip(layer_names[name], layers, strict=True))
        aggregations += [GROUP_AGGREGATIONS[method](pl.col(layer)) for layer in layer_names[name]]
    frame = pl.DataFrame(columns).with_row_index("first").lazy()
    groups = frame.group_by(key_names).agg(aggregations).sort("first").collect(engine="in-memory")
    figures = {
        name: sum_of_layers([groups[layer] for layer in layers]) for name, layers in layer_names.items()
    }
    return {"first": groups["first"], "rows": groups["rows"], **figures}


def group_quantiles(ordered: pl.Series, fraction: float) -> pl.Series:
    """`quantile_of` each sorted list, or null for an empty one."""
    position = (ordered.list.len().cast(pl.Float64) - 1.0) * fraction
    below, above = (
        ordered.list.get(rank.cast(pl.Int64), null_on_oob=True)
        for rank in (position.floor(), position.ceil())
    )
    quantiles = below + (position - position.floor()) * (above - below)
    is_noise = (quantiles.abs() < (above - below) * 1e-13) & (below < 0.0) & (above > 0.0)
    return quantiles.set((is_noise & quantiles.is_finite()).fill_null(False), 0.0)


def group_medians(ordered: pl.Series) -> pl.Series:
    """`median_of` each sorted list, or null for an empty one."""
    sizes = ordered.list.len().cast(pl.Int64)
    below, above = (ordered.list.get(rank, null_on_oob=True) for rank in ((sizes - 1) // 2, sizes // 2))
    return divided(below + above, 2.0)
