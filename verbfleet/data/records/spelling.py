"""Any column as text, spelled as Python's `json` would spell each cell."""

import json

import polars as pl

from verbfleet.data.records.series import fill_nulls, map_distinct
from verbfleet.data.records.values import JSON_CELLS, MIXED_NUMBERS, column_parts, json_text

CHARACTER_ESCAPES = {char: json_text(char)[1:-1] for char in ('"', "\\", *map(chr, range(32)))}


def needs_json_escapes(texts: pl.Series) -> bool:
    return texts.str.contains_any(list(CHARACTER_ESCAPES)).any()


def is_spelled_with_exponent(floats: pl.Series) -> pl.Series:
    """Outside this range Polars and Python spell a float differently."""
    tiny = (floats < 1e-4) & (floats > -1e-4) & (floats != 0.0)
    return tiny | (floats >= 1e16) | (floats <= -1e16)


def float_texts(floats: pl.Series) -> pl.Series:
    texts = floats.cast(pl.String)
    unusual = is_spelled_with_exponent(floats)
    if not unusual.any():
        return texts
    return texts.scatter(unusual.arg_true(), pl.Series(map(repr, floats.filter(unusual)), dtype=pl.String))


def as_text(column: pl.Series) -> pl.Series:
    """Text as it is, and other cells as their JSON. Null where the cell is null or absent."""
    if column.dtype == pl.String:
        return column
    if column.dtype == pl.Float64:
        return float_texts(column)
    if column.dtype == MIXED_NUMBERS:
        numbers, whole = column_parts(column)
        integers = numbers.cast(pl.Int64, strict=False).cast(pl.String)
        fractional = ~whole
        return integers.scatter(fractional.arg_true(), float_texts(numbers.filter(fractional)))
    if column.dtype == JSON_CELLS:
        return map_distinct(column_parts(column)[0], text_of_json, pl.String)
    return column.cast(pl.String)


def text_of_json(text: str) -> str | None:
    if text == "null":
        return None
    return json.loads(text) if text.startswith('"') else text


def json_texts(column: pl.Series) -> pl.Series:
    """Each cell's canonical JSON. Null only where the key is absent."""
    if column.dtype == JSON_CELLS:
        return column_parts(column)[0]
    if column.dtype != pl.String:
        return fill_nulls(as_text(column), "null")
    if needs_json_escapes(column):
        column = column.str.replace_many(CHARACTER_ESCAPES)
    return fill_nulls('"' + column + '"', "null")
