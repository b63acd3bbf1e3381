"""From the bytes of a user's file to the value at a port."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import Any, BinaryIO

from verbfleet.data.formats.encodings import decode_text
from verbfleet.data.formats.json_files import read_json, unwrap_rows
from verbfleet.data.formats.parquet_files import read_parquet_records
from verbfleet.data.formats.tables import TableOptions, read_delimited
from verbfleet.data.formats.xlsx_files import read_xlsx_records
from verbfleet.data.ports import from_json
from verbfleet.data.steps import StepFailure

FILE_FORMATS = ("auto", "text", "csv", "json", "jsonl", "parquet", "xlsx")
TABLE_FILE_NAMES = {"parquet": "a Parquet file", "xlsx": "an Excel workbook"}
GZIP_SIGNATURE, ZIP_SIGNATURE = b"\x1f\x8b", b"PK\x03\x04"
GZIP_CHUNK_BYTES = 1 << 22
LINE_WITH_QUOTES = r'(?:[^"\r\n]++|(?<![^,;|\t \r\n])"(?:[^"]++|"")*+"|")*+(?:\r\n?|\n|\Z)'
"""A line, or several where a quoted cell spans them."""


def decode_file(
    data: bytes,
    file_format: str,
    port_type: str,
    *,
    max_bytes: int,
    head: int | None = None,
    encoding: str = "",
) -> Any:
    """The file as a node takes it at a port of that type.

    `max_bytes` bounds what compressed data may unpack to. With `head`, the value holds only about that many
    of the first rows or lines.
    """
    if port_type != "records":
        return decode_plain_file(
            data, file_format, port_type, max_bytes=max_bytes, head=head, encoding=encoding
        )
    try:
        return _decode_records(_unpacked(data, max_bytes), file_format, max_bytes, head, encoding)
    except StepFailure as failure:
        if not any(f"`{name}`" in str(failure) for name in TableOptions._fields):
            raise
        raise StepFailure(f"{failure}. To set parameters, read it with an `ingest.dataset` step") from None


def decode_plain_file(
    data: bytes,
    file_format: str,
    port_type: str,
    *,
    max_bytes: int,
    head: int | None = None,
    encoding: str = "",
) -> Any:
    """`decode_file` for every port type but `records`."""
    data = _unpacked(data, max_bytes)
    is_text_port = port_type in ("text", "artifact")
    if table_format := table_format_of(data, file_format):
        raise StepFailure(
            f"the file is {TABLE_FILE_NAMES[table_format]}, which a {port_type} port cannot take; save it as "
            f"{'CSV' if is_text_port else 'JSON'}, or bind it to a records port, where it needs no "
            "`ingest.csv_rows` step"
        )
    text = decode_text(data, encoding)
    if is_text_port:
        return first_lines(text, head)
    if file_format == "csv":
        raise StepFailure(f"a {port_type} port takes a JSON file, not CSV")
    value = read_json(text, lines=file_format == "jsonl", head=head if port_type == "series" else None)
    return from_json(value, port_type)


def _decode_records(data: bytes, file_format: str, max_bytes: int, head: int | None, encoding: str) -> Any:
    if table_format := table_format_of(data, file_format):
        read = read_parquet_records if table_format == "parquet" else read_xlsx_records
        return read(data, max_bytes=max_bytes, head=head)
    text = decode_text(data, encoding)
    if is_json(text, file_format):
        return from_json(json_rows(text, file_format, head), "records")
    return read_delimited(first_lines(text, head), TableOptions())


def json_rows(text: str, file_format: str, head: int | None) -> Any:
    lines = file_format == "jsonl" and not re.match(r"\s*\[", text)
    rows = unwrap_rows(read_json(text, lines=lines, head=head))
    return rows[:head] if isinstance(rows, list) else rows


def _unpacked(data: bytes, max_bytes: int) -> bytes:
    return b"".join(gunzipped(io.BytesIO(data), max_bytes)) if data.startswith(GZIP_SIGNATURE) else data


def gunzipped(packed: BinaryIO, max_bytes: int) -> Iterator[bytes]:
    try:
        with gzip.GzipFile(fileobj=packed) as file:
            while chunk := file.read(GZIP_CHUNK_BYTES):
                if file.tell() > max_bytes:
                    raise StepFailure(f"the gzip file unpacks to more than the limit of {max_bytes:,} bytes")
                yield chunk
    except (OSError, EOFError, zlib.error) as error:
        raise StepFailure(f"the gzip file is damaged or cut short: {error}") from None


def table_format_of(data: bytes, file_format: str) -> str | None:
    """`parquet` or `xlsx` if the content is that, whatever the file's name says."""
    if file_format not in FILE_FORMATS:
        raise StepFailure(f"{file_format!r} is not a file format; use one of {', '.join(FILE_FORMATS)}")
    if data.startswith(b"PAR1") and (data.endswith(b"\x00PAR1") or file_format == "parquet"):
        return "parquet"
    if data.startswith(ZIP_SIGNATURE) and (b"xl/workbook.xml" in data or file_format == "xlsx"):
        return "xlsx"
    if file_format in TABLE_FILE_NAMES:
        # `decode_text` fails on another binary format, and names it.
        fault = "holds text; rename it" if decode_text(data) else "is empty"
        raise StepFailure(f"the file is named like {TABLE_FILE_NAMES[file_format]} but {fault}")
    return None


def is_json(text: str, file_format: str) -> bool:
    if file_format in ("auto", "text"):
        return re.match(r'\s*+(?:\{\s*+["}]|\[\s*+(?:[\[\]{"]|-?[0-9.]++\s*+[,\]]))', text) is not None
    return file_format != "csv"


def first_lines(text: str, head: int | None) -> str:
    """A header and about `head` more lines."""
    if head is None:
        return text
    return "".join(line[0] for line in islice(re.finditer(LINE_WITH_QUOTES, text), head + 1))
