"""A workbook's sheet as a table. Its cells are tidied and typed as a CSV file's are."""

import re
import zipfile
import zlib
from collections import defaultdict
from functools import partial
from typing import Any
from xml.etree.ElementTree import ParseError

import polars as pl

from verbfleet.data.formats.headers import HEAD_ROWS, find_header, note_titles, two_row_header
from verbfleet.data.formats.number_marks import find_conventions, respelled
from verbfleet.data.formats.tables import TableOptions, TextTable, compose_accents, read_table
from verbfleet.data.formats.xlsx_parts import Cell, WorkbookParts
from verbfleet.data.records.amounts import AMBIGUOUS_PATTERN, AMOUNT_PATTERN
from verbfleet.data.records.cells import empty_as_null, type_cells
from verbfleet.data.records.columns import describe_unknown, listed, loose_name, quoted
from verbfleet.data.records.values import Records
from verbfleet.data.steps import StepFailure, note

SheetColumns = dict[int, pl.Series]
"""Every row from the sheet's first, by the column's position in the sheet."""


def read_xlsx_records(data: bytes, *, max_bytes: int, head: int | None) -> Records:
    records = read_table(read_sheet(data, TableOptions(), max_bytes=max_bytes, head=head, respell_all=False))
    return records._replace(columns={name: _as_booleans(c) for name, c in records.columns.items()})


def read_sheet(
    data: bytes, options: TableOptions, *, max_bytes: int, head: int | None, respell_all: bool
) -> TextTable:
    """Numbers stored as text get plain spelling if `respell_all`, or else if they would be misread."""
    import fastexcel

    try:
        parts = WorkbookParts(data, max_bytes)
        rows = None if head is None else head + HEAD_ROWS + options.skip_lines
        columns, is_text, merged = _load_sheet(fastexcel.read_excel(data), parts, options.sheet, rows)
        day_zero = "1904-01-01 " if parts.counts_from_1904() else "1899-12-31 "
    except (
        *(fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, ParseError),
        *(EOFError, RuntimeError, KeyError, ValueError),
    ) as error:
        raise StepFailure(f"the workbook cannot be read: {str(error).splitlines()[0][:200]}") from None
    if not columns:
        note("the workbook is empty, so there are no rows")
        return TextTable([], [], options)
    header, start = _find_sheet_header(columns, options)
    names = dict(zip(columns, header, strict=True))
    _fill_merged(columns, [(first, last) for first, last in merged if first.row >= start], names)
    body = {place: empty_as_null(column.slice(start)) for place, column in columns.items()}
    texts = {place: column.set(~is_text[place].slice(start), None) for place, column in body.items()}
    for place, plain in _respelled_texts(texts, names, options, respell_all).items():
        body[place] = plain.fill_null(body[place])
    frame = pl.DataFrame({str(place): column for place, column in body.items()})
    filled = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
    if filled.height < frame.height:
        note(f"skipped empty rows ({frame.height - filled.height} in all)")
    cells = [_without_padding_of_dates(column, day_zero) for column in filled[:head]]
    # A sheet's numbers have no marks, and its 1.255 must never be read as 1255.
    plain_numbers = options._replace(decimal_mark=".", thousands_mark="none")
    return TextTable(*compose_accents(header, cells), plain_numbers)


def _load_sheet(
    workbook: Any, parts: WorkbookParts, wanted: str, rows: int | None
) -> tuple[SheetColumns, SheetColumns, list[tuple[Cell, Cell]]]:
    """The wanted sheet, or the first visible one with cells: its cells, which are text, and which merged."""
    for name in [_find_sheet(workbook.sheet_names, wanted)] if wanted else workbook.sheet_names:
        if not wanted and parts.is_hidden(name):
            continue
        details = parts.inspect_sheet(name)
        load = partial(
            workbook.load_sheet, name, header_row=None, skip_rows=0, n_rows=rows, schema_sample_rows=1
        )
        sheet = load(dtypes="string")
        if not sheet.width:
            continue
        if not wanted and (others := [other for other in workbook.sheet_names if other != name]):
            note(f"read the sheet {name!r} and not {listed(others)}; `sheet` chooses another")
        places = [column.absolute_index for column in sheet.selected_columns]
        numbers = load(dtypes="float").to_polars()
        columns = dict(zip(places, map(_with_every_digit, sheet.to_polars(), numbers), strict=True))
        # fastexcel gives text such as `1.200` as a float too, but only a true number as a boolean.
        if any(column.str.contains(AMBIGUOUS_PATTERN).any() for column in columns.values()):
            numbers = load(dtypes="boolean").to_polars()
        is_text = {place: column.is_null() for place, column in zip(places, numbers, strict=True)}
        _put_durations(columns, is_text, details.durations)
        return columns, is_text, details.merged
    return {}, {}, []


def _find_sheet(names: list[str], wanted: str) -> str:
    """By its name, else loosely, else by its number from 1."""
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    found = (
        wanted if wanted in names else (numbered | {loose_name(n): n for n in names}).get(loose_name(wanted))
    )
    if found is None:
        raise StepFailure(describe_unknown(wanted, names, "sheet"))
    return found


def _put_durations(columns: SheetColumns, is_text: SheetColumns, durations: dict[Cell, float]) -> None:
    by_column: defaultdict[int, dict[int, str]] = defaultdict(dict)
    for (row, place), days in durations.items():
        if place in columns and row < len(columns[place]):
            by_column[place][row] = f"{days * 86_400:.3f}".rstrip("0").rstrip(".")
    for place, seconds in by_column.items():
        note("read durations as seconds")
        columns[place].scatter(list(seconds), list(seconds.values()))
        is_text[place].scatter(list(seconds), False)


def _find_sheet_header(columns: SheetColumns, options: TableOptions) -> tuple[list[str], int]:
    """The names, and the row in which the data begins."""
    skipped, names = options.skip_lines, list(options.column_names)
    if names:
        if len(names) != len(columns):
            raise StepFailure(
                f"`column_names` has {len(names)} names, but the sheet has {len(columns)} columns"
            )
        return names, skipped
    rows = zip(*(column.slice(skipped, HEAD_ROWS) for column in columns.values()), strict=True)
    top = [[(cell or "").removesuffix(" 00:00:00") for cell in row] for row in rows]
    if not top:
        raise StepFailure(f"`skip_lines` is {skipped}, but the sheet has no more rows")
    filled = next((place for place, row in enumerate(top) if any(row)), 0)
    header_at = find_header(top) if options.detect and not skipped else filled
    if options.detect and (joined := two_row_header(top, header_at, skipped + 1)):
        note_titles(top[: joined[0]], skipped + joined[0] + 1)
        return joined[1], skipped + joined[0] + 2
    note_titles(top[:header_at], skipped + header_at + 1)
    return top[header_at], skipped + header_at + 1


def _fill_merged(columns: SheetColumns, merged: list[tuple[Cell, Cell]], names: dict[int, str]) -> None:
    """A label merged over several rows belongs to each. A figure does not, or a sum would repeat it."""
    sources: dict[int, list[int]] = {}
    for first, last in merged:
        column = columns.get(first.column)
        if (
            column is None
            or not first.row < min(last.row, len(column) - 1)
            or not (cell := column[first.row])
        ):
            continue
        is_key = first.column == min(columns) or re.fullmatch("(19|20)[0-9]{2}|0[0-9]+", cell)
        if is_key or not re.match(AMOUNT_PATTERN, cell):
            if first.column not in sources:
                sources[first.column] = list(range(len(column)))
            stop = min(last.row + 1, len(column))
            sources[first.column][first.row : stop] = [first.row] * (stop - first.row)
        else:
            name = quoted(names[first.column])
            note(f"a figure merged over several rows of {name} stands only in the first of them")
    for place, rows in sources.items():
        columns[place] = columns[place].gather(rows)
    if sources:
        note(
            f"repeated the merged cells of {listed(names[place] for place in sources)} in each of their rows"
        )


def _respelled_texts(
    texts: SheetColumns, names: dict[int, str], options: TableOptions, respell_all: bool
) -> SheetColumns:
    kept = set(map(loose_name, options.text_columns))
    places = {
        name or f"column_{place + 1}": place for place, name in names.items() if loose_name(name) not in kept
    }
    columns = {name: texts[place] for name, place in places.items()}
    marks = options._replace(delimiter="").number_marks()
    if not respell_all and not any(c.str.contains(AMBIGUOUS_PATTERN).any() for c in columns.values()):
        return {}
    conventions = find_conventions(columns, {name: type_cells(c) for name, c in columns.items()}, marks)
    return {
        places[name]: respelled(columns[name], convention, marks)
        for name, convention in conventions.items()
        if respell_all or (convention.decimal == "," and columns[name].str.contains(AMBIGUOUS_PATTERN).any())
    }


def _with_every_digit(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel rounds numbers to nine decimals as text, so those cells are respelled from their floats."""
    spelled = texts.cast(pl.Float64, strict=False)
    inexact = spelled.is_finite() & ((spelled != numbers) | texts.str.contains(r"\.[0-9]{7,9}$"))
    # Written out in full, a number past 64 bits would be taken for a code.
    huge = (numbers.abs() >= 2.0**63) & (numbers.cast(pl.Int128, strict=False).cast(pl.String) == texts)
    return numbers.cast(pl.String).zip_with((inexact | huge).fill_null(False), texts).str.strip_chars()


def _without_padding_of_dates(texts: pl.Series, day_zero: str) -> pl.Series:
    """A workbook stores a date as its midnight, and a time of day on day zero of its calendar."""
    texts = texts.str.replace(f"^{day_zero}([0-9:.]{{8,}})$", "$1")
    stamps = texts.filter(texts.str.contains(r"^[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9:.]{8,}$"))
    if len(stamps) and stamps.str.ends_with(" 00:00:00").all():
        return texts.str.strip_suffix(" 00:00:00")
    return texts


def _as_booleans(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String and column.count() and column.is_in(["true", "false"]).all():
        return column == "true"
    return column
