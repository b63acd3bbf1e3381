"""Figures per group. Sums are exact, so no result depends on how Polars splits the work."""

from collections.abc import Mapping, Sequence

import polars as pl

from verbfleet.runtime.sums import exact_layers, sum_of_layers


def per_group(
    keys: Sequence[pl.Series], measures: Mapping[str, tuple[pl.Series, str]]
) -> dict[str, pl.Series]:
    """Each measure's value per group, the groups in order of first appearance.

    A measure is a column and `sum`, or the name of a Polars aggregation. Nulls form a group. The result also
    holds `first`, the position of the group's first row, and `rows`, its size.
    """
    columns = {f"key {index}": key for index, key in enumerate(keys)}
    key_names = list(columns)
    aggregations = [pl.col("first").min(), pl.len().cast(pl.Int64).alias("rows")]
    layer_names: dict[str, list[str]] = {}
    for name, (values, method) in measures.items():
        layers = exact_layers(values) if method == "sum" else [values]
        layer_names[name] = [f"{name} {index}" for index in range(len(layers))]
        columns.update(zip(layer_names[name], layers, strict=True))
        aggregations += [getattr(pl.col(layer), method)() for layer in layer_names[name]]
    frame = pl.DataFrame(columns).with_row_index("first").lazy()
    groups = frame.group_by(key_names).agg(aggregations).sort("first").collect(engine="in-memory")
    figures = {
        name: sum_of_layers([groups[layer] for layer in layers]) for name, layers in layer_names.items()
    }
    return {"first": groups["first"], "rows": groups["rows"], **figures}
