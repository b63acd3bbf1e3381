"""From the bytes of a user's file to the value at a port."""

import gzip
import io
import re
import zlib
from itertools import islice
from typing import Any

from verbfleet.data.formats.encodings import decode_text
from verbfleet.data.formats.json_files import read_json, unwrap_rows
from verbfleet.data.formats.parquet_files import read_parquet_records
from verbfleet.data.formats.tables import TableOptions, read_delimited
from verbfleet.data.formats.xlsx_files import read_xlsx_records
from verbfleet.data.ports import from_json
from verbfleet.data.steps import StepFailure

FILE_FORMATS = ("auto", "text", "csv", "json", "jsonl", "parquet", "xlsx")
TABLE_FILE_NAMES = {"parquet": "a Parquet file", "xlsx": "an Excel workbook"}
GZIP_CHUNK_BYTES = 1 << 22
LINE_WITH_QUOTES = r'(?:[^"\r\n]++|(?<![^,;|\t \r\n])"(?:[^"]++|"")*+"|")*+(?:\r\n?|\n|\Z)'
"""A line, or several where a quoted cell spans them."""


def decode_file(
    data: bytes, file_format: str, port_type: str, *, max_bytes: int, head: int | None = None
) -> Any:
    """The file as a node takes it at a port of that type.

    `max_bytes` bounds what compressed data may unpack to. With `head`, the value holds only about that many
    of the first rows or lines.
    """
    try:
        return _decode_file(data, file_format, port_type, max_bytes, head)
    except StepFailure as failure:
        if port_type != "records" or not any(f"`{name}`" in str(failure) for name in TableOptions._fields):
            raise
        raise StepFailure(
            f"{failure}. To set parameters, read it as CSV with an `ingest.csv_rows` step"
        ) from None


def _decode_file(data: bytes, file_format: str, port_type: str, max_bytes: int, head: int | None) -> Any:
    if file_format not in FILE_FORMATS:
        raise StepFailure(f"{file_format!r} is not a file format; use one of {', '.join(FILE_FORMATS)}")
    if data.startswith(b"\x1f\x8b"):
        data = _gunzip(data, max_bytes)
    if table_format := _table_format(data, file_format):
        if port_type != "records":
            advice = "save it as CSV" if port_type in ("text", "artifact") else "save it as JSON"
            raise StepFailure(
                f"the file is {TABLE_FILE_NAMES[table_format]}, which a {port_type} port cannot take; "
                f"{advice}, or bind it to a records port, where it needs no `ingest.csv_rows` step"
            )
        read = read_parquet_records if table_format == "parquet" else read_xlsx_records
        return read(data, max_bytes=max_bytes, head=head)
    text = decode_text(data)
    if port_type in ("text", "artifact"):
        return _first_lines(text, head)
    if port_type == "records" and not _is_json(text, file_format):
        return read_delimited(_first_lines(text, head), TableOptions())
    if file_format == "csv":
        raise StepFailure(f"a {port_type} port takes a JSON file, not CSV")
    lines = file_format == "jsonl" and not (port_type == "records" and re.match(r"\s*\[", text))
    value = read_json(text, lines=lines, head=head if port_type in ("records", "series") else None)
    if port_type == "records":
        value = unwrap_rows(value)
    return from_json(value[:head] if port_type == "records" and isinstance(value, list) else value, port_type)


def _gunzip(data: bytes, max_bytes: int) -> bytes:
    unpacked = io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            while chunk := file.read(GZIP_CHUNK_BYTES):
                unpacked.write(chunk)
                if unpacked.tell() > max_bytes:
                    raise StepFailure(f"the gzip file unpacks to more than the limit of {max_bytes:,} bytes")
    except (OSError, EOFError, zlib.error) as error:
        raise StepFailure(f"the gzip file is damaged or cut short: {error}") from None
    return unpacked.getvalue()


def _table_format(data: bytes, file_format: str) -> str | None:
    """`parquet` or `xlsx` if the content is that, whatever the file's name says."""
    if data.startswith(b"PAR1") and (data.endswith(b"\x00PAR1") or file_format == "parquet"):
        return "parquet"
    if data.startswith(b"PK\x03\x04") and (b"xl/workbook.xml" in data or file_format == "xlsx"):
        return "xlsx"
    if file_format in TABLE_FILE_NAMES:
        # `decode_text` fails on another binary format, and names it.
        fault = "holds text; rename it" if decode_text(data) else "is empty"
        raise StepFailure(f"the file is named like {TABLE_FILE_NAMES[file_format]} but {fault}")
    return None


def _is_json(text: str, file_format: str) -> bool:
    if file_format in ("auto", "text"):
        return re.match(r'\s*+(?:\{\s*+["}]|\[\s*+(?:[\[\]{"]|-?[0-9.]++\s*+[,\]]))', text) is not None
    return file_format != "csv"


def _first_lines(text: str, head: int | None) -> str:
    """A header and about `head` more lines."""
    if head is None:
        return text
    return "".join(line[0] for line in islice(re.finditer(LINE_WITH_QUOTES, text), head + 1))
