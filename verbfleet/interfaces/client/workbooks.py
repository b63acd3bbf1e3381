"""Writing rows as an Excel workbook of one sheet. Text stays text, and no number loses a digit."""

import datetime
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import xlsxwriter

from verbfleet.errors import TooLarge
from verbfleet.schemas.canonical import JsonObject, compact

MAX_ROWS, MAX_COLUMNS, MAX_CELL_LENGTH = 1_048_575, 16_384, 32_767
EXACT_DIGITS = 15
FIRST_DAY = datetime.datetime(1900, 3, 1)
DATE_FORMATS = {"DATE": "yyyy-mm-dd", "TIMESTAMP": "yyyy-mm-dd hh:mm:ss"}


def require_fits_sheet(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise TooLarge(f"a sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns; write CSV or Parquet")


def write_workbook(rows: Iterable[JsonObject], types: Mapping[str, str], path: Path) -> None:
    """`types` has every column, with its SQL type if it has one."""
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        styles = {name: book.add_format({"num_format": _number_format(kind)}) for name, kind in types.items()}
        sheet.freeze_panes(1, 0)
        for place, name in enumerate(types):
            sheet.set_column(
                place, place, min(max(len(name) + 2, 19 if types[name] == "TIMESTAMP" else 12), 40)
            )
            sheet.write_string(0, place, name, bold)
        for number, row in enumerate(rows, 1):
            for place, (name, kind) in enumerate(types.items()):
                cell = _cell(row.get(name), kind)
                if isinstance(cell, str) and len(cell) > MAX_CELL_LENGTH:
                    raise TooLarge(
                        f"row {number} of {name!r} is longer than a sheet's {MAX_CELL_LENGTH:,} characters"
                    )
                (sheet.write_string if isinstance(cell, str) else sheet.write)(
                    number, place, cell, styles[name]
                )


def _number_format(kind: str) -> str:
    scale = int(kind[:-1].partition(",")[2]) if kind.startswith("DECIMAL") and kind.endswith(")") else 0
    return DATE_FORMATS.get(kind) or ("0." + "0" * scale if scale else "General")


def _cell(value: Any, kind: str) -> Any:
    if kind in DATE_FORMATS and value:
        with suppress(ValueError):
            if (moment := datetime.datetime.fromisoformat(value)) >= FIRST_DAY:
                return moment
    if type(value) is int and abs(value) >= 10**EXACT_DIGITS:
        return str(value)
    return compact(value).decode() if isinstance(value, list | dict) else value
