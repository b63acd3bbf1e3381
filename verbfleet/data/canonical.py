"""The canonical JSON of a port's value, in parts of bounded size."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from verbfleet.data.records.columns import slice_rows
from verbfleet.data.records.spelling import is_spelled_with_exponent, json_texts, needs_json_escapes
from verbfleet.data.records.values import JSON_CELLS, Records, json_text
from verbfleet.data.threads import computed_ahead

FEWEST_ROWS_PER_PART, MOST_ROWS_PER_PART = 100, 50_000
CELLS_PER_PART = 320_000
"""A few megabytes: Polars has a fixed cost for each part, and a reader of one page must parse a whole one."""


def render_parts(value: Any, port_type: str) -> Iterator[tuple[int, bytes]]:
    """Row counts and JSON, byte for byte what Python's `json` would write.

    Records and series come as consecutive slices, each a complete array. Other values come whole, with 0
    rows.
    """
    if port_type not in ("records", "series"):
        yield 0, json_text(value).encode()
        return
    height = value.height if port_type == "records" else len(value)
    width = len(value.columns) if port_type == "records" else 1
    step = max(FEWEST_ROWS_PER_PART, min(MOST_ROWS_PER_PART, CELLS_PER_PART // max(width, 1)))

    def render(start: int) -> tuple[int, bytes]:
        is_series = port_type == "series"
        items = (
            json_texts(value.slice(start, step))
            if is_series
            else json_objects(slice_rows(value, start, step))
        )
        return len(items), b"[%b]" % items.str.join(",").cast(pl.Binary).item()

    yield from computed_ahead(render, range(0, max(height, 1), step))


def json_objects(rows: Records) -> pl.Series:
    """Each row's canonical JSON."""
    columns = [(json_text(name), rows.columns[name]) for name in sorted(rows.columns)]
    if not columns:
        return pl.repeat("{}", rows.height, eager=True)
    if any(column.dtype == JSON_CELLS and json_texts(column).has_nulls() for _, column in columns):
        # An absent key makes its member null, and so leaves it out.
        members = [pl.lit(f"{key}:") + pl.lit(json_texts(column)) for key, column in columns]
        return pl.select("{" + pl.concat_str(members, separator=",", ignore_nulls=True) + "}").to_series()
    members_format, cells = [], []
    for key, column in columns:
        placeholder, values = formattable(column)
        members_format.append(key.replace("{", "{{").replace("}", "}}") + ":" + placeholder)
        cells.append(pl.lit(values))
    return pl.select(pl.format("{{" + ",".join(members_format) + "}}", *cells)).to_series()


def formattable(column: pl.Series) -> tuple[str, pl.Series]:
    """A placeholder and the values that `pl.format` turns into the column's JSON, with few copies."""
    if not column.has_nulls():
        if column.dtype == pl.String and not needs_json_escapes(column):
            return '"{}"', column
        if column.dtype == pl.Int64 or (
            column.dtype == pl.Float64 and not is_spelled_with_exponent(column).any()
        ):
            return "{}", column
    return "{}", json_texts(column)
