"""Typing text cells, such as CSV cells and regex groups: by whole column, never from a sample."""

from collections.abc import Mapping, Sequence

import polars as pl

from verbfleet.runtime.records import Records

MISSING_MARKERS = ("", "na", "n/a", "#n/a", "nan", "null", "none")
"""In any letter case."""

INTEGER_PATTERN = r"^-?(?:0|[1-9][0-9]*)$"
NUMBER_PATTERN = r"^-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"


def is_missing_marker(texts: pl.Series) -> pl.Series:
    """True for each missing marker and each null."""
    return texts.str.to_lowercase().is_in(MISSING_MARKERS).fill_null(True)


def type_cells(texts: pl.Series) -> pl.Series:
    """Integers or floats where every cell is a number or a marker; else text, with null for empty cells."""
    is_number = texts.str.contains(NUMBER_PATTERN).fill_null(False)
    if is_number.any() and is_missing_marker(texts.filter(~is_number)).all():
        is_integer = texts.str.contains(INTEGER_PATTERN).fill_null(False)
        integers = texts.cast(pl.Int64, strict=False)
        floats = texts.cast(pl.Float64, strict=False).set(~is_number, None)
        if floats.is_finite().all() and not (is_integer & integers.is_null()).any():
            return integers if is_integer.sum() == is_number.sum() else floats
    return texts.replace("", None)


def blurred_example(texts: pl.Series, typed: pl.Series) -> str | None:
    """Two different cells that typing made equal, as `3.1 and 3.10`."""
    if typed.dtype == pl.String:
        return None
    cells = pl.DataFrame({"text": texts, "value": typed}).drop_nulls().unique("text", maintain_order=True)
    clashes = cells.filter(pl.col("value").is_duplicated())
    if clashes.is_empty():
        return None
    return " and ".join(clashes.filter(pl.col("value") == clashes["value"][0])["text"].head(2))


def typed_records(columns: Mapping[str, pl.Series], height: int, keep_text: Sequence[str] = ()) -> Records:
    typed = {
        name: texts.replace("", None) if name in keep_text else type_cells(texts)
        for name, texts in columns.items()
    }
    examples = {name: blurred_example(columns[name], column) for name, column in typed.items()}
    return Records(typed, height, {name: example for name, example in examples.items() if example})
