"""A large CSV file to Parquet in one pass, where a program wrote it and no cell needs tidying.

One pattern, made from the types that the first rows suggest, checks a block of lines at a time. It admits
only cells that `csv_stream` would give the same value, so any doubt is left to that slower reader.
"""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import polars as pl
from polars.io.plugins import register_io_source

from verbfleet.data.formats.csv_layout import CsvLayout
from verbfleet.data.formats.csv_split import WHITE_SPACE
from verbfleet.data.formats.headers import name_columns
from verbfleet.data.formats.margin_rows import INNER_TOTAL_LABELS
from verbfleet.data.formats.number_marks import has_a_mark
from verbfleet.data.formats.tables import TableOptions
from verbfleet.data.formats.typed.column_summary import distinct_names, note_lookalikes
from verbfleet.data.formats.typed.column_types import (
    DECIMAL_WIDTH,
    FLOAT_DIGITS,
    QUICK_DECIMAL_WIDTH,
    TEXT,
    ColumnType,
    column_types,
)
from verbfleet.data.formats.typed.csv_stream import FileTop
from verbfleet.data.formats.typed.spelled_dates import looks_like_dates
from verbfleet.data.records.cells import INVISIBLE_CHARACTERS, is_missing_marker
from verbfleet.data.steps import StepFailure, collecting_notes, note
from verbfleet.data.threads import computed_ahead

BLOCK_BYTES = 4 << 20
MOST_COLUMNS = 200
MOST_FINAL_NEWLINES = 64
ROW_GROUP_ROWS, ROW_GROUP_BYTES = 122_880, 16 << 20
CELL_BYTES = 16
"""What a cell takes in memory, besides its text."""

DAY = "[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}"
CLOCK = r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]{1,6})?"
OFFSET = "(?:Z|[+-](?:0[0-9]|1[0-5])(?::[0-5][0-9])?)"
HIDDEN = rf"\x00-\x1f\x7f-\x9f\u2028\u2029{INVISIBLE_CHARACTERS}"


class _Column(NamedTuple):
    pattern: str
    """Of a cell that is neither empty nor `marker`, with its quotes if it has any."""
    dtype: pl.DataType
    marker: str | None = None
    time_format: str | None = None


def convert_plain_csv(
    path: Path, layout: CsvLayout, top: FileTop, options: TableOptions, target: Path
) -> bool:
    """False as soon as a line is not plain, and then `target` is of no use."""
    if not (options.detect and options.strip_values and layout.delimiter in ",;|\t"):
        return False
    if options.missing_markers or len(top.sample) > MOST_COLUMNS:
        return False
    with collecting_notes() as notes:
        columns = _plain_columns(layout, top, options)
    if columns is None:
        return False
    reader = _BlockReader(columns, layout.delimiter, options)
    row_bytes = CELL_BYTES * len(columns) + sum(c.estimated_size() / len(c) for c in top.sample.values())
    with path.open("rb") as file, target.open("wb") as parquet:
        file.seek(top.body_offset)
        register_io_source(lambda *_: reader.frames(file), schema=reader.schema).sink_parquet(
            parquet, compression="lz4", row_group_size=min(ROW_GROUP_ROWS, int(ROW_GROUP_BYTES / row_bytes))
        )
    for message in notes if reader.is_complete else ():
        note(message)
    return reader.is_complete


def _plain_columns(layout: CsvLayout, top: FileTop, options: TableOptions) -> dict[str, _Column] | None:
    try:
        sample = name_columns(layout.header, list(top.sample.values()))
        types = column_types(sample, options.number_marks())
    except StepFailure:
        return None
    if list(sample) != list(top.sample) or any("\0" in name for name in sample):
        return None
    columns = []
    for name, cells in sample.items():
        if cells.null_count() == len(cells):
            column: _Column | None = _Column("", pl.String())
        elif (suggested := top.suggested[name]) is None:
            note_lookalikes(name, cells)
            is_text = types[name] == TEXT and not looks_like_dates(cells)
            column = _Column(_text_pattern(layout.delimiter), pl.String()) if is_text else None
        else:
            column = _typed_column(types[name], cells) if suggested.is_checkable else None
        if column is None:
            return None
        columns.append(column)
    return dict(zip(distinct_names(list(sample)), columns, strict=True))


def _text_pattern(delimiter: str) -> str:
    def cell(excluded: str, also: str = "") -> str:
        edge = f'(?:[^"{HIDDEN}{excluded}{WHITE_SPACE}]{also})'
        return f'{edge}(?:(?:[^"{HIDDEN}{excluded}]{also})*{edge})?'

    return cell(delimiter) + '|"' + cell("", '|""') + '"'


def _typed_column(kind: ColumnType, cells: pl.Series) -> _Column | None:
    """A later cell that fits the pattern cannot change the column's type."""
    is_marker = is_missing_marker(cells)
    present, markers = cells.filter(~is_marker), cells.filter(is_marker).drop_nulls()
    time_format = None
    dtype: pl.DataType
    if kind.plain is not str:
        return None
    if kind.name == "BIGINT":
        pattern, dtype = "0|-?[1-9][0-9]{0,17}", pl.Int64()
    elif kind.via:
        scale = int(re.findall("[0-9]+", kind.via)[1])
        whole = f"(?:0|[1-9][0-9]{{0,{QUICK_DECIMAL_WIDTH - 1 - scale}}})"
        pattern, dtype = rf"-?{whole}(?:\.[0-9]{{1,{scale}}})?", pl.Decimal(DECIMAL_WIDTH, scale)
    elif kind.name == "DOUBLE":
        pattern, dtype = _float_pattern(bool(present.str.contains("[eE]").any())), pl.Float64()
    elif kind.name == "BOOLEAN":
        pattern, dtype = "true|false|True|False|TRUE|FALSE", pl.Boolean()
    elif kind.name == "DATE":
        pattern, dtype = DAY, pl.Date()
    elif kind.name in ("TIMESTAMP", "TIMESTAMPTZ"):
        between, is_zoned = "T" if "T" in present[0][:11] else " ", kind.name == "TIMESTAMPTZ"
        pattern, dtype = (
            DAY + between + CLOCK + OFFSET * is_zoned,
            pl.Datetime("us", "UTC" if is_zoned else None),
        )
        time_format = f"%Y-%m-%d{between}%H:%M:%S%.f" + "%#z" * is_zoned
    else:
        return None
    return _Column(f'{pattern}|"(?:{pattern})"', dtype, markers[0] if len(markers) else None, time_format)


def _float_pattern(has_exponents: bool) -> str:
    """With no exponent in the column, more digits than a float prints would make it a DECIMAL."""
    if has_exponents:
        return r"-?(?:0|[1-9][0-9]{0,15})(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,2})?"
    whole = (rf"[1-9][0-9]{{{n}}}(?:\.[0-9]{{1,{FLOAT_DIGITS - 1 - n}}})?" for n in range(FLOAT_DIGITS - 1))
    return rf"-?(?:0(?:\.0+)?|0\.0*[1-9][0-9]{{0,{FLOAT_DIGITS - 1}}}|{'|'.join(whole)})"


class _BlockReader:
    def __init__(self, columns: dict[str, _Column], delimiter: str, options: TableOptions) -> None:
        self.is_complete = False
        self.schema = {name: column.dtype for name, column in columns.items()}
        self._columns = {str(place): column for place, column in enumerate(columns.values())}
        self._delimiter = delimiter
        self._doubtful = options.number_marks().doubtful_pattern()
        cells = (f'(?:{c.pattern}|""|{c.marker or ""})?' for c in columns.values())
        self._lines = rf"\A(?:{f'[{delimiter}]'.join(cells)}\r?\n)*\z"

    def frames(self, file: BinaryIO) -> Iterator[pl.DataFrame]:
        try:
            for frame in computed_ahead(self._frame, _blocks_of_lines(file)):
                if frame is None:
                    return
                yield frame
        except pl.exceptions.PolarsError:  # Such as 30 February, or bytes that are not UTF-8.
            return
        self.is_complete = True

    def _frame(self, block: bytes) -> pl.DataFrame | None:
        if not pl.Series([block]).cast(pl.String).str.contains(self._lines).item():
            return None
        # A header goes first because Polars takes text that begins with "x^" for a zlib stream.
        frame = pl.read_csv(
            self._delimiter.join(self._columns).encode() + b"\n" + block,
            separator=self._delimiter,
            schema={key: pl.String() if c.time_format else c.dtype for key, c in self._columns.items()},
            null_values={key: column.marker or "" for key, column in self._columns.items()},
        )
        has_empty_quotes, is_ascii = b'"' in block and b'""' in block, block.isascii()
        columns = []
        for name, column, cells in zip(self.schema, self._columns.values(), frame, strict=True):
            if cells.dtype == pl.String and has_empty_quotes:
                cells = cells.set((cells == "").fill_null(False), None)
            if column.time_format:
                cells = cells.str.to_datetime(column.time_format, time_unit="us", cache=False)
            elif cells.dtype == pl.String and (
                (has_a_mark(cells) and cells.str.contains(self._doubtful).any())
                or not (is_ascii or cells.str.normalize("NFC").equals(cells))
            ):
                return None
            columns.append(cells.alias(name))
        return None if _has_irregular_row(columns) else pl.DataFrame(columns)


def _blocks_of_lines(file: BinaryIO) -> Iterator[bytes]:
    """Without the empty lines that end the file."""
    while block := file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES):
        following = file.read(MOST_FINAL_NEWLINES)
        if following.strip(b"\r\n") or len(following) == MOST_FINAL_NEWLINES:
            file.seek(-len(following), io.SEEK_CUR)
            yield block
        else:
            yield block.rstrip(b"\r\n") + b"\n"


def _has_irregular_row(columns: list[pl.Series]) -> bool:
    """An empty row, a repeat of the header, or a subtotal."""
    first = columns[0]
    if first.dtype == pl.String and first.is_in([first.name, *INNER_TOTAL_LABELS]).any():
        return True
    if not all(column.has_nulls() for column in columns):
        return False
    return bool(pl.select(pl.all_horizontal(column.is_null() for column in columns).any()).item())
