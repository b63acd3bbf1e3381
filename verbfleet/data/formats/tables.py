"""From delimited text, or a sheet's cells, to typed records."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from verbfleet.data.formats.csv_layout import find_layout
from verbfleet.data.formats.csv_split import split_columns
from verbfleet.data.formats.headers import name_columns, note_figures_in_header
from verbfleet.data.formats.margin_rows import (
    TextColumns,
    drop_footnotes,
    drop_repeated_headers,
    drop_totals_row,
    drop_units_row,
    slice_table,
    table_height,
)
from verbfleet.data.formats.number_marks import NumberMarks, respell_numbers
from verbfleet.data.records.cells import typed_records
from verbfleet.data.records.columns import find_column
from verbfleet.data.records.values import Records
from verbfleet.data.steps import collecting_notes, note


class TableOptions(NamedTuple):
    """The parameters of `ingest.csv_rows`."""

    delimiter: str = ","
    strip_values: bool = True
    skip_lines: int = 0
    skip_first_rows: int = 0
    skip_last_rows: int = 0
    decimal_mark: str = "auto"
    thousands_mark: str = "auto"
    text_columns: Sequence[str] = ()
    missing_markers: Sequence[str] = ()
    column_names: Sequence[str] = ()
    detect: bool = True


def read_delimited(text: str, options: TableOptions) -> Records:
    strip, detect = options.strip_values, options.detect
    delimiter, header, body = find_layout(
        text,
        options.delimiter,
        skip_lines=options.skip_lines,
        strip=strip,
        detect=detect,
        has_header=not options.column_names,
    )
    header = header or list(options.column_names)
    if not header:
        return Records({}, 0)
    columns = split_columns(text, delimiter, body, len(header), strip=strip, keep_empty_rows=not detect)
    if detect and not unicodedata.is_normalized("NFC", text):
        header, columns = compose_accents(header, columns)
    return read_table(header, columns, options._replace(delimiter=delimiter))


def compose_accents(header: list[str], columns: list[pl.Series]) -> tuple[list[str], list[pl.Series]]:
    """macOS may store é as e and an accent, which looks the same and would be another key."""
    marks = r"[\u0300-\u036f\u3099\u309a\u1161-\u11c2]"
    names = [unicodedata.normalize("NFC", name) for name in header]
    composed = [
        column.str.normalize("NFC").zip_with(column.str.contains(marks), column) for column in columns
    ]
    if names != header or not all(map(pl.Series.equals, columns, composed)):
        note("joined accents that were stored apart from their letters")
    return names, composed


def read_table(header: Sequence[str], cells: Sequence[pl.Series], options: TableOptions) -> Records:
    """Name, tidy and type columns of text in which empty cells are null."""
    columns = name_columns(header, cells)
    if options.skip_first_rows or options.skip_last_rows:
        columns = slice_table(columns, options.skip_first_rows, options.skip_last_rows)
    if options.detect:
        if not options.column_names:
            note_figures_in_header(header)
        columns = drop_repeated_headers(columns)
        if not options.skip_first_rows:
            columns = drop_units_row(columns)
    if options.missing_markers:
        markers = list(options.missing_markers)
        columns = {name: c.set(c.is_in(markers).fill_null(False), None) for name, c in columns.items()}
    if options.detect and not options.skip_last_rows:
        columns = drop_totals_row(drop_footnotes(columns), lambda table: _numeric_columns(table, options))
    return _type_table(columns, options)


def _numeric_columns(columns: TextColumns, options: TableOptions) -> dict[str, pl.Series]:
    with collecting_notes():
        typed = _type_table(columns, options).columns
    return {name: column for name, column in typed.items() if column.dtype != pl.String}


def _type_table(columns: TextColumns, options: TableOptions) -> Records:
    height = table_height(columns)
    keep_text = {find_column(Records(columns, height), name) for name in options.text_columns}
    plain = typed_records(columns, height, keep_text)
    marks = NumberMarks(options.decimal_mark, options.thousands_mark, options.delimiter)
    if not options.detect:
        decimal = marks.decimals()[0]
        marks = marks._replace(decimal=decimal, thousands=marks.thousands.replace("auto", "none"))
    others = {name: column for name, column in columns.items() if name not in keep_text}
    respelled = typed_records(respell_numbers(others, plain.columns, marks), height)
    numbers = {name: column for name, column in respelled.columns.items() if column.dtype != pl.String}
    collisions = {name: example for name, example in plain.collisions.items() if name not in numbers}
    return Records(plain.columns | numbers, height, {**collisions, **respelled.collisions})
