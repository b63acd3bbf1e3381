"""A workbook's first sheet as records. Its cells are tidied and typed as a CSV file's are."""

import io
import re
import zipfile
import zlib
from typing import Any

import polars as pl

from verbfleet.data.formats.headers import HEAD_ROWS, find_header, note_titles
from verbfleet.data.formats.tables import TableOptions, compose_accents, read_table
from verbfleet.data.records.cells import empty_as_null
from verbfleet.data.records.columns import listed
from verbfleet.data.records.values import Records
from verbfleet.data.steps import StepFailure, note

SHEET_BYTES_PER_CELL = 16
"""The reader keeps every cell of a sheet's rectangle, however few are filled."""


def read_xlsx_records(data: bytes, *, max_bytes: int, head: int | None) -> Records:
    import fastexcel

    try:
        _inspect_workbook(data, max_bytes)
        columns = _first_sheet(fastexcel.read_excel(data), None if head is None else head + HEAD_ROWS)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise StepFailure(f"the workbook cannot be read: {str(error).splitlines()[0][:200]}") from None
    if not columns:
        note("the workbook is empty, so there are no rows")
        return Records({}, 0)
    top = [[cell or "" for cell in row] for row in zip(*(c.head(HEAD_ROWS) for c in columns), strict=True)]
    header_at = find_header(top)
    note_titles(top[:header_at], header_at + 1)
    body = pl.DataFrame({str(place): column.slice(header_at + 1) for place, column in enumerate(columns)})
    filled = body.filter(pl.any_horizontal(pl.all() != ""))
    if filled.height < body.height:
        note(f"skipped empty rows ({body.height - filled.height} in all)")
    cells = [_without_padding_of_dates(empty_as_null(column)) for column in filled[:head]]
    header = [name.removesuffix(" 00:00:00") for name in top[header_at]]
    # A sheet's numbers have no marks, and its 1.255 must never be read as 1255.
    records = read_table(
        *compose_accents(header, cells), TableOptions(decimal_mark=".", thousands_mark="none")
    )
    return records._replace(columns={name: _as_booleans(c) for name, c in records.columns.items()})


def _inspect_workbook(data: bytes, max_bytes: int) -> None:
    """Refuse what would unpack past the limit, and note the cells that the reader leaves empty."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = archive.infolist()
        if not any(part.filename == "xl/workbook.xml" for part in parts):
            raise StepFailure(
                "the file is a zip archive but not an .xlsx workbook; unpack it, or save it as .xlsx"
            )
        if sum(part.file_size for part in parts) > max_bytes:
            raise StepFailure(f"the workbook unpacks to more than the limit of {max_bytes:,} bytes")
        for part in parts:
            with archive.open(part) as file:
                content = file.read(part.file_size + 1)  # Fails if the stated size is false.
            if re.search(rb"<(?:\w+:)?sheetData\b", content):
                _inspect_sheet(content, max_bytes)


def _inspect_sheet(xml: bytes, max_bytes: int) -> None:
    width = height = 0
    # Cells with no value, which only carry a style, take no room.
    for found in re.finditer(rb"""\sr=["']([A-Z]{1,3})([0-9]{1,10})["'][^<>]*+(?<!/)>""", xml):
        letters = found[1].rjust(3, b"@")
        width = max(width, (letters[0] - 64) * 676 + (letters[1] - 64) * 26 + letters[2] - 64)
        height = max(height, int(found[2]))
    if width * height * SHEET_BYTES_PER_CELL > max_bytes:
        raise StepFailure(
            f"a sheet spans {height:,} rows and {width:,} columns, which is more than the limit of "
            f"{max_bytes:,} bytes allows; delete stray cells far from the table"
        )
    if error := re.search(rb't="e"[^<>]*>(?:<f[^<]*(?:</f>)?)?<v>(#[^<]{1,20})<', xml):
        note(f"the workbook has cells with errors ({error[1].decode(errors='replace')}), read as null")
    if re.search(rb"</f>(?:<v ?/>|<v></v>)?</c>", re.sub(rb't="str"[^<>]*><f[^<]*</f>', b"", xml)):
        note("the workbook has formulas with no saved result, which are read as null; open and save it")


def _first_sheet(workbook: Any, rows: int | None) -> list[pl.Series]:
    """The cells of the first sheet that is visible and not empty, as text."""
    for name in workbook.sheet_names:
        options = {"header_row": None, "skip_rows": 0, "n_rows": rows, "schema_sample_rows": 1}
        sheet = workbook.load_sheet(name, dtypes="string", **options)
        if sheet.visible != "visible" or not sheet.width:
            continue
        if others := [other for other in workbook.sheet_names if other != name]:
            note(f"read the sheet {name!r} and not {listed(others)}; to read another, move it first")
        numbers = workbook.load_sheet(name, dtypes="float", **options).to_polars()
        return [_with_every_digit(*pair) for pair in zip(sheet.to_polars(), numbers, strict=True)]
    return []


def _with_every_digit(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel rounds numbers to nine decimals as text, so those cells are respelled from their floats."""
    spelled = texts.cast(pl.Float64, strict=False)
    inexact = spelled.is_finite() & ((spelled != numbers) | texts.str.contains(r"\.[0-9]{7,9}$"))
    # Written out in full, a number past 64 bits would be taken for a code.
    huge = (numbers.abs() >= 2.0**63) & (numbers.cast(pl.Int128, strict=False).cast(pl.String) == texts)
    return numbers.cast(pl.String).zip_with((inexact | huge).fill_null(False), texts).str.strip_chars()


def _without_padding_of_dates(texts: pl.Series) -> pl.Series:
    """A workbook stores a date as its midnight, and a time of day on the last day of 1899."""
    stamps = texts.filter(texts.str.contains(r"^[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9:.]{8,}$"))
    if len(stamps) and stamps.str.starts_with("1899-12-31 ").all():
        return texts.str.strip_prefix("1899-12-31 ")
    if len(stamps) and stamps.str.ends_with(" 00:00:00").all():
        return texts.str.strip_suffix(" 00:00:00")
    return texts


def _as_booleans(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String and column.count() and column.is_in(["true", "false"]).all():
        return column == "true"
    return column
