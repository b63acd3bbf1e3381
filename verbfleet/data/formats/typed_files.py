"""From a text file or workbook to the SELECT that gives its rows typed, by the reading rules of `records`."""

import codecs
import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import duckdb

from verbfleet.data.formats.encodings import decode_text, find_encoding, require_encoding, undecodable
from verbfleet.data.formats.files import (
    GZIP_SIGNATURE,
    ZIP_SIGNATURE,
    first_lines,
    gunzipped,
    is_json,
    table_format_of,
)
from verbfleet.data.formats.tables import TableOptions, split_delimited
from verbfleet.data.formats.typed.json_reader import is_by_line, json_query
from verbfleet.data.formats.typed.table_reader import TableReader
from verbfleet.data.formats.xlsx_files import read_sheet
from verbfleet.data.steps import StepFailure

CHUNK_BYTES = 1 << 20
IN_MEMORY_BYTES = 4 << 20
"""A text file up to this size is read whole, exactly as `records` reads it. A larger one streams."""
MAX_WORKBOOK_BYTES = 1 << 30
"""A workbook cannot be streamed, so it gets no more room than it does at a `records` port."""


def typed_query(
    connection: duckdb.DuckDBPyConnection,
    path: Path,
    file_format: str,
    options: TableOptions,
    *,
    types: Mapping[str, str],
    scratch: Path,
    max_bytes: int,
    head: int | None = None,
) -> str | Path:
    """A SELECT that gives the file's rows in order, or a Parquet file of them. Every cell has been checked.

    Files are left in `scratch`. `max_bytes` bounds what compressed data unpacks to.
    With `head`, only about that many rows are read and typed.
    """
    reader = TableReader(connection, options, types, scratch)
    top = next(_chunks(path, max_bytes), b"")
    if top.startswith(ZIP_SIGNATURE):
        limit = min(max_bytes, MAX_WORKBOOK_BYTES)
        data = b"".join(_chunks(path, limit))
        return reader.whole(read_sheet(data, options, max_bytes=limit, head=head, respell_all=True), None)
    if table_format_of(top, file_format):
        raise StepFailure(
            "the file is a Parquet file, which is not read as text; unpack it, if it is gzipped"
        )
    if options.sheet:
        raise StepFailure("`sheet` is set, but the file is not a workbook")
    with path.open("rb") as file:
        is_packed = file.read(2) == GZIP_SIGNATURE
    start = top[:4096].decode("ascii", "ignore").replace("\0", "")
    holds_json = is_json(start, file_format)
    lines = None if head is None or (holds_json and not is_by_line(top)) else head + options.skip_lines + 100
    encoding = (
        require_encoding(options.encoding)
        if options.encoding
        else _find_encoding(_chunks(path, max_bytes, lines))
    )
    if is_packed or lines is not None or encoding != "utf-8":
        path = _as_utf8(_chunks(path, max_bytes, lines), encoding, reader.new_file(), is_whole=lines is None)
    is_small = path.stat().st_size <= IN_MEMORY_BYTES
    if holds_json:
        return json_query(reader, path, file_format, is_small, head)
    if not is_small and head is None:
        return reader.streamed(path)
    text = first_lines(decode_text(path.read_bytes(), "utf-8"), head and head + options.skip_lines)
    return reader.whole(split_delimited(text, options), path)


def _chunks(path: Path, max_bytes: int, lines: int | None = None) -> Iterator[bytes]:
    """The file's bytes, unpacked. With `lines`, they stop some way after that many."""
    with path.open("rb") as file:
        is_packed = file.peek(2).startswith(GZIP_SIGNATURE)
        for chunk in gunzipped(file, max_bytes) if is_packed else iter(partial(file.read, CHUNK_BYTES), b""):
            yield chunk
            if lines is not None and (lines := lines - max(chunk.count(b"\n"), chunk.count(b"\r"))) < 0:
                return


def _find_encoding(chunks: Iterator[bytes]) -> str:
    """From the first stretch that is not ASCII, which may lie anywhere in the file."""
    first = next(chunks, b"")
    if not first.isascii() or b"\0" in first:
        return find_encoding(_whole_characters(first, next(chunks, b"")))
    encoding = find_encoding(first)
    later = next((chunk for chunk in chunks if not chunk.isascii()), None)
    return (
        encoding
        if later is None
        else find_encoding(b"\n" * 300 + _whole_characters(later, next(chunks, b"")))
    )


def _whole_characters(chunk: bytes, following: bytes) -> bytes:
    """The chunk, with the rest of a UTF-8 character that its end cuts."""
    rest = b"" if b"\0" in chunk else re.match(rb"[\x80-\xbf]{0,3}", following)[0]  # type: ignore[index]
    return chunk + rest


def _as_utf8(chunks: Iterator[bytes], encoding: str, target: Path, *, is_whole: bool) -> Path:
    decoder, lines = codecs.getincrementaldecoder(encoding)(), 0
    with target.open("w", encoding="utf-8", newline="") as file:
        try:
            for chunk in chunks:
                file.write(decoder.decode(chunk))
                lines += chunk.count(b"\n")
            file.write(decoder.decode(b"", final=is_whole))
        except UnicodeDecodeError as error:
            raise undecodable(error, lines) from None
    return target
