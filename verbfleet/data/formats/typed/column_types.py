"""The SQL type of each column of text, and the expression that turns its cells into that type."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import polars as pl

from verbfleet.data.formats.number_marks import Convention, find_conventions
from verbfleet.data.formats.typed.sql_text import sql_string
from verbfleet.data.records.amounts import (
    AMOUNT_PATTERN,
    MINUS_SIGNS,
    NO_CENTS_PATTERN,
    NumberMarks,
    split_amounts,
)
from verbfleet.data.records.cells import NUMBER_PATTERN, is_missing_marker, type_cells
from verbfleet.data.records.columns import quoted
from verbfleet.data.steps import note

DECIMAL_WIDTH = 38
"""With 18 digits DuckDB overflows on a product such as 1e9 x 1e9."""
QUICK_DECIMAL_WIDTH = 18
FLOAT_DIGITS, FLOAT_FROM_SCALE = 17, 11
"""`0.30000000000000004` is a printed float. As DECIMALs, the product of two would overflow."""

ISO_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
ISO_CLOCK = r"(?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:\.[0-9]{1,9})?)?"
ISO_OFFSET = "(?:Z| UTC|[+-](?:0[0-9]|1[0-5])(?::?[0-5][0-9])?)"
TEXT_TYPES = {
    "BOOLEAN": "(?i:true|false)",
    "DATE": ISO_DAY,
    "TIMESTAMP": f"{ISO_DAY}(?:[T ]{ISO_CLOCK})?",
    "TIMESTAMPTZ": f"{ISO_DAY}[T ]{ISO_CLOCK}{ISO_OFFSET}",
    "TIME": r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]{1,6})?",
}
"""The first whose pattern fits every cell is the column's type."""


class ColumnType(NamedTuple):
    name: str
    plain: Callable[[str], str] = str
    """From the SQL of a cell to that of its plain spelling, which DuckDB can cast."""
    via: str = ""
    """A narrower type that holds every cell, and that text is cast to several times faster."""

    def value(self, cell: str) -> str:
        """A missing marker fails the cast, and so becomes null."""
        if self.name == "VARCHAR":
            return self.plain(cell)
        cast = f"try_cast({self.plain(cell)} AS {self.via or self.name})"
        if self.name in ("DOUBLE", "FLOAT"):
            return f"nullif({cast}, 'NaN'::{self.name})"
        return f"{cast}::{self.name}" if self.via else cast

    @property
    def is_number(self) -> bool:
        return (
            re.fullmatch(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DOUBLE|FLOAT|DECIMAL[(0-9,)]*", self.name)
            is not None
        )


TEXT = ColumnType("VARCHAR")


def column_types(columns: Mapping[str, pl.Series], marks: NumberMarks) -> dict[str, ColumnType]:
    """`columns` holds every cell, or at least the least and the greatest of each shape."""
    typed = {name: type_cells(texts) for name, texts in columns.items()}
    conventions = find_conventions(columns, typed, marks)
    types = {}
    for name, texts in columns.items():
        cells = texts.filter(~is_missing_marker(texts))
        if name in conventions:
            types[name] = _marked_type(name, cells, conventions[name], marks)
        elif typed[name].dtype != pl.String:
            types[name] = number_type(name, cells)
        else:
            types[name] = text_type(name, cells)
        if types[name].name == "VARCHAR":
            _note_stray_word(name, cells)
    return types


def number_type(name: str, plain: pl.Series, shift: int = 0) -> ColumnType:
    """The type of numbers in plain spelling, once they are divided by 10 to the power of `shift`."""
    if plain.str.contains("[eE]").any():
        return ColumnType("DOUBLE")
    has_point = plain.str.contains(".", literal=True).any()
    if not shift and not has_point and not plain.cast(pl.Int64, strict=False).has_nulls():
        return ColumnType("BIGINT")
    whole, fraction = plain.str.strip_prefix("-").str.split_exact(".", 1).struct.unnest()
    scale = _longest(fraction) + shift
    digits = _longest(whole) + scale
    significant = _longest(plain.str.replace(".", "", literal=True).str.strip_chars_start("-0"))
    if digits > DECIMAL_WIDTH or (scale >= FLOAT_FROM_SCALE and significant <= FLOAT_DIGITS):
        if significant > FLOAT_DIGITS:
            note(f"{quoted(name)} has more digits than a DECIMAL holds, so it was rounded to a DOUBLE")
        return ColumnType("DOUBLE")
    via = f"DECIMAL({QUICK_DECIMAL_WIDTH},{scale})" if digits <= QUICK_DECIMAL_WIDTH else ""
    return ColumnType(f"DECIMAL({DECIMAL_WIDTH},{scale})", via=via)


def _longest(texts: pl.Series) -> int:
    return int(texts.str.len_bytes().max() or 0)  # type: ignore[arg-type]


def text_type(name: str, cells: pl.Series) -> ColumnType:
    """Booleans, and dates and times in ISO 8601. `cells` holds no missing marker."""
    for type_name, pattern in TEXT_TYPES.items():
        if len(cells) and re.fullmatch(pattern, cells[0]) and cells.str.contains(f"^{pattern}$").all():
            if ISO_DAY in pattern:
                invalid = cells.str.head(10).str.to_date("%Y-%m-%d", strict=False).is_null()
                if (invalid := invalid | cells.str.starts_with("0000")).any():
                    return TEXT
            if cells.str.contains(r"\.[0-9]{6}0*[1-9]").any():
                note(f"the times in {quoted(name)} were cut to microseconds")
            return ColumnType(type_name)
    return TEXT


def _marked_type(name: str, cells: pl.Series, convention: Convention, marks: NumberMarks) -> ColumnType:
    decimal, amounts = convention.decimal, split_amounts(cells)

    def plain_digits(digits: str) -> str:
        grouping = marks.grouping(decimal)
        return f"translate({digits}, {sql_string(decimal + grouping)}, '.')"

    def part(cell: str, group: int) -> str:
        return f"regexp_extract({cell}, {sql_string(AMOUNT_PATTERN)}, {group})"

    def respelled(cell: str) -> str:
        fits = f"regexp_matches({part(cell, 2)}, {sql_string(marks.pattern(decimal))})"
        plain = f"{part(cell, 1)} || {plain_digits(part(cell, 2))} || {part(cell, 3)}"
        return f"CASE WHEN {fits} THEN {plain} ELSE {cell} END"

    def amount(cell: str) -> str:
        digits = f"regexp_extract({cell}, {sql_string(f'[{decimal}]?[0-9](?:.*[0-9])?')})"
        signs = f"regexp_replace({cell}, '{NO_CENTS_PATTERN}|[eE]-', '')"
        sign = f"CASE WHEN regexp_matches({signs}, '[{MINUS_SIGNS}(]') THEN '-' ELSE '' END"
        scale = f"CASE WHEN contains({cell}, '%') THEN 'e-2' ELSE '' END"
        return (
            f"CASE WHEN regexp_matches({cell}, '[0-9]') THEN {sign} || {plain_digits(digits)} || {scale} "
            f"WHEN regexp_matches({cell}, '[{MINUS_SIGNS}]') THEN '0' END"
        )

    if convention.kind == "mixed":
        return ColumnType("VARCHAR", respelled)
    if convention.kind == "numbers":
        plain = marks.plain_spelling(cells, decimal)
        return (
            TEXT
            if type_cells(plain).dtype == pl.String
            else number_type(name, plain)._replace(plain=plain_digits)
        )
    if clash := amounts.clashing_units():
        pair = " and ".join(quoted(cells[position]) for position in clash)
        note(f"kept {quoted(name)} as text, since it mixes currencies or units: {pair}")
        return TEXT
    plain, units = marks.plain_spelling(amounts.digits, decimal), set(amounts.unit)
    if units == {""} and not (amounts.negative.any() or plain.str.contains(".", literal=True).any()):
        return TEXT  # Phone numbers such as `+4412345`.
    if not plain.cast(pl.Float64).is_finite().all() or ("%" in units and plain.str.contains("[eE]").any()):
        return TEXT
    example = cells.filter(~cells.str.contains(NUMBER_PATTERN)).head(1)
    if len(example):
        number = float(split_amounts(example).spelled(marks, decimal)[0])
        note(f"in {quoted(name)} read amounts such as {example[0]!r} as numbers ({number:.15g})")
    return number_type(name, plain, 2 if "%" in units else 0)._replace(plain=amount)


def _note_stray_word(name: str, cells: pl.Series) -> None:
    """A text column sorts and compares 10 before 9, which surprises where most of its cells are numbers."""
    is_number = cells.str.contains(AMOUNT_PATTERN)
    words = cells.filter(~is_number)
    if len(words) and is_number.sum() >= words.n_unique() and is_number.sum() * 10 >= len(cells):
        note(
            f"{quoted(name)} is text, not numbers, because it holds {quoted(words[0])}; if that means a "
            "missing value, list it in `missing_markers`"
        )
