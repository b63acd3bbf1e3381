"""Typing text cells, such as CSV cells and regex groups: by whole column, never from a sample."""

import re
from collections.abc import Collection, Mapping

import polars as pl

from verbfleet.data.records.values import Records
from verbfleet.data.steps import note

MISSING_MARKERS = ("", "na", "n/a", "#n/a", "nan", "null", "none")
"""In any letter case."""

MANY_CELLS = 20_000
INTEGER_PATTERN = r"^-?(?:0|[1-9][0-9]*)$"
NUMBER_PATTERN = r"^-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"
CODE_RANGES = (("+", ","), ("-00", "-0:"), ("00", "0:"))
"""Where text that begins with a plus sign or a padding zero sorts."""
COMBINING_MARKS = "\u0300-\u036f\u3099\u309a\u1161-\u11c2"
INVISIBLE_CHARACTERS = "\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff"
"""Soft hyphens, zero-width spaces and direction marks. Not joiners, which change how text looks."""


def is_ascii(texts: pl.Series) -> bool:
    """Four times faster than looking for a class of characters."""
    return bool(texts.str.len_chars().equals(texts.str.len_bytes()))


def composed_accents(texts: pl.Series) -> pl.Series:
    """Unicode NFC of the cells that hold a combining mark."""
    decomposed = texts.str.contains(f"[{COMBINING_MARKS}]")
    return texts.str.normalize("NFC").zip_with(decomposed, texts) if decomposed.any() else texts


def visible_text(texts: pl.Series) -> pl.Series:
    """Cells that look the same made equal: accents composed, and invisible characters removed."""
    if len(texts) >= MANY_CELLS and is_ascii(texts):
        return texts
    if not texts.str.contains(f"[{COMBINING_MARKS}{INVISIBLE_CHARACTERS}]").any():
        return texts
    return composed_accents(texts.str.replace_all(f"[{INVISIBLE_CHARACTERS}]", ""))


def note_invisible(name: str, texts: pl.Series) -> None:
    """SQL compares text exactly, so a dataset's reader says where that will surprise."""
    if texts.str.contains(f"[{INVISIBLE_CHARACTERS}]").any():
        note(
            f"column {name[:60]!r} holds invisible characters such as zero-width spaces, so cells that look "
            "the same may not match; `regexp_replace(cell, '\\p{Cf}', '', 'g')` removes them"
        )


def is_missing_marker(texts: pl.Series) -> pl.Series:
    """True for each missing marker and each null."""
    return texts.str.to_lowercase().is_in(MISSING_MARKERS).fill_null(True)


def first_present_cells(texts: pl.Series) -> list[str]:
    """The first few cells that are not missing, for ruling out a type before checking the whole column."""
    return [cell for cell in texts.head(12).to_list() if cell and cell.lower() not in MISSING_MARKERS]


def empty_as_null(texts: pl.Series) -> pl.Series:
    empty = texts == ""
    return texts.set(empty, None) if empty.any() else texts


def type_cells(texts: pl.Series) -> pl.Series:
    """Integers or floats where every cell is a number or a marker; else text, with null for empty cells."""
    first = first_present_cells(texts)
    if not all(re.fullmatch(NUMBER_PATTERN, cell) for cell in first):
        return empty_as_null(texts)
    numbers = None
    if all(re.fullmatch(INTEGER_PATTERN, cell) for cell in first):
        numbers = _cast_every_cell(texts, pl.Int64)
    if numbers is None:
        numbers = _cast_every_cell(texts, pl.Float64)
    return empty_as_null(texts) if numbers is None or _has_codes(texts, numbers) else numbers


def _cast_every_cell(texts: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
    numbers = texts.cast(dtype, strict=False)
    if dtype == pl.Float64 and not (finite := numbers.is_finite()).all():
        numbers = numbers.set(~finite.fill_null(True), None)
    if numbers.null_count() == len(numbers):
        return None
    if numbers.null_count() == texts.null_count():
        return numbers
    return numbers if is_missing_marker(texts.filter(numbers.is_null())).all() else None


def _has_codes(texts: pl.Series, numbers: pl.Series) -> bool:
    """Whether Polars cast a code to a number: `+44`, `007`, or an integer past 64 bits.

    Text sorts by its bytes, so comparisons find the first two several times faster than a regex.
    """
    low = texts.filter(texts < "0:")
    if len(low) and any(((low >= start) & (low < stop)).any() for start, stop in CODE_RANGES):
        return True
    if numbers.dtype == pl.Int64 or not (huge := numbers.abs() >= 2.0**63).any():
        return False
    cells = texts.filter(huge)
    return (cells.str.contains(INTEGER_PATTERN) & cells.cast(pl.Int64, strict=False).is_null()).any()


def collision_example(texts: pl.Series, typed: pl.Series) -> str | None:
    """Two different cells that typing made equal, as `3.1 and 3.10`."""
    if typed.dtype == pl.String or (typed.dtype == pl.Int64 and not (texts == "-0").any()):
        return None
    spellings = texts.hash().arg_unique()
    values = typed.gather(spellings)
    if len(values.arg_unique()) == len(values):
        return None
    repeats = (~values.is_first_distinct() & values.is_not_null()).arg_true()
    if repeats.is_empty():
        return None
    return " and ".join(texts.gather(spellings).filter(values == values[repeats[0]]).head(2))


def typed_records(columns: Mapping[str, pl.Series], height: int, keep_text: Collection[str] = ()) -> Records:
    typed = {
        name: empty_as_null(texts) if name in keep_text else type_cells(texts)
        for name, texts in columns.items()
    }
    examples = {name: collision_example(columns[name], column) for name, column in typed.items()}
    collisions = {name: example for name, example in examples.items() if example}
    return Records({name: column.rechunk() for name, column in typed.items()}, height, collisions)
