"""From delimited text, or a sheet's cells, to typed records."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from verbfleet.data.formats.csv_layout import CsvLayout, find_layout
from verbfleet.data.formats.csv_split import RowSplitter
from verbfleet.data.formats.headers import name_columns, note_figures_in_header
from verbfleet.data.formats.margin_rows import (
    ColumnTotal,
    TextColumns,
    drop_footnotes,
    drop_repeated_headers,
    drop_units_row,
    ends_in_totals,
    note_inner_totals,
    slice_table,
    table_height,
)
from verbfleet.data.formats.number_marks import find_conventions, respelled
from verbfleet.data.records.amounts import NumberMarks
from verbfleet.data.records.cells import composed_accents, typed_records
from verbfleet.data.records.columns import find_column, quoted
from verbfleet.data.records.values import Records
from verbfleet.data.records.views import numbers_or_nan
from verbfleet.data.steps import StepFailure, collecting_notes, note

LOCATION_PATTERN = r"(?i)[a-z0-9+]+://\S+|[^,;|\t\r\n]+\.(?:[ct]sv|txt|jsonl?|parquet|xlsx)(?:\.gz)?"
ACCENTS_NOTE = "joined accents that were stored apart from their letters"


class TableOptions(NamedTuple):
    """The parameters of `ingest.csv_rows` and `ingest.dataset`."""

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
    sheet: str = ""
    encoding: str = ""

    def number_marks(self) -> NumberMarks:
        marks = NumberMarks(self.decimal_mark, self.thousands_mark, self.delimiter)
        if self.detect:
            return marks
        return marks._replace(decimal=marks.decimals()[0], thousands=marks.thousands.replace("auto", "none"))


class TextTable(NamedTuple):
    """A header, and columns of text in which empty cells are null."""

    header: list[str]
    cells: list[pl.Series]
    options: TableOptions
    """With what was found out, such as the delimiter."""
    first_line: int = 0
    """Of the first row, in a text file."""


def read_delimited(text: str, options: TableOptions) -> Records:
    return read_table(split_delimited(text, options))


def layout_of(text: str, options: TableOptions) -> CsvLayout:
    return find_layout(
        text,
        options.delimiter,
        skip_lines=options.skip_lines,
        strip=options.strip_values,
        detect=options.detect,
        names=options.column_names,
    )


def split_delimited(text: str, options: TableOptions) -> TextTable:
    delimiter, header, body = layout_of(text, options)
    if not header:
        return TextTable([], [], options)
    if len(text) < 2000 and re.fullmatch(LOCATION_PATTERN, text.strip()) and not options.column_names:
        raise StepFailure(
            f"the text {quoted(text.strip())} is the name of a file, not its content; give the file itself "
            "(`-i PORT=FILE`, or an upload)"
        )
    splitter = RowSplitter(delimiter, len(header), options.strip_values, not options.detect, body)
    columns = splitter.split(text)
    splitter.report()
    if columns[0].is_empty():
        note("there is a header, but no rows")
    if options.detect and not unicodedata.is_normalized("NFC", text):
        header, columns = compose_accents(header, columns)
    return TextTable(header, columns, options._replace(delimiter=delimiter), body.line)


def compose_accents(header: list[str], columns: list[pl.Series]) -> tuple[list[str], list[pl.Series]]:
    """macOS may store é as e and an accent, which looks the same and would be another key."""
    names = [unicodedata.normalize("NFC", name) for name in header]
    composed = list(map(composed_accents, columns))
    if names != header or not all(map(pl.Series.equals, columns, composed)):
        note(ACCENTS_NOTE)
    return names, composed


def read_table(table: TextTable) -> Records:
    return type_table(tidy_table(table), table.options)


def tidy_table(table: TextTable) -> TextColumns:
    """The columns by name, without the rows that are not data."""
    options = table.options
    if options.detect and not options.column_names:
        note_figures_in_header(table.header)
    columns = slice_table(name_columns(table.header, table.cells), last=options.skip_last_rows)
    columns = tidy_rows(columns, options, is_top=True)
    if options.detect and not options.skip_last_rows:
        columns = drop_footnotes(columns)
        first = next(iter(columns.values()), pl.Series(dtype=pl.String))
        if ends_in_totals(columns, len(first), first.null_count(), lambda: _column_totals(columns, options)):
            columns = slice_table(columns, last=1)
        note_inner_totals(first.head(-1))
    return columns


def tidy_rows(columns: TextColumns, options: TableOptions, *, is_top: bool) -> TextColumns:
    """The rules that a large file can follow a block at a time."""
    if is_top and options.skip_first_rows:
        columns = slice_table(columns, first=options.skip_first_rows)
    if options.detect:
        columns = drop_repeated_headers(columns)
        if is_top and not options.skip_first_rows:
            columns = drop_units_row(columns)
    if markers := list(options.missing_markers):
        columns = {name: c.set(c.is_in(markers).fill_null(False), None) for name, c in columns.items()}
    return columns


def _column_totals(columns: TextColumns, options: TableOptions) -> dict[str, ColumnTotal]:
    with collecting_notes():
        typed = type_table(columns, options).columns
        kept = declared_text(columns, options)
        numbers = {name: numbers_or_nan(column) for name, column in typed.items() if name not in kept}
    return {
        name: ColumnTotal(column[-1], float(above.sum()), len(above))
        for name, column in numbers.items()
        if len(above := column.head(-1).drop_nans().drop_nulls()) or typed[name].dtype != pl.String
    }


def declared_text(columns: TextColumns, options: TableOptions) -> set[str]:
    return {find_column(Records(columns, table_height(columns)), name) for name in options.text_columns}


def type_table(columns: TextColumns, options: TableOptions) -> Records:
    """Numbers are typed. Amounts stay text, respelled only if a step would otherwise misread one."""
    height, marks, keep_text = table_height(columns), options.number_marks(), declared_text(columns, options)
    plain = typed_records(columns, height, keep_text)
    others = {name: column for name, column in columns.items() if name not in keep_text}
    changed = {}
    for name, convention in find_conventions(others, plain.columns, marks).items():
        if convention.kind == "numbers" or (convention.ambiguous and convention.decimal == ","):
            changed[name] = respelled(columns[name], convention, marks)
    typed = typed_records(changed, height)
    collisions = {name: example for name, example in plain.collisions.items() if name not in changed}
    return Records(plain.columns | typed.columns, height, {**collisions, **typed.collisions})
