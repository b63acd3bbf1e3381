"""Splitting delimited text into cells: Polars for regular text, and a forgiving splitter for the rest."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import polars as pl

from verbfleet.runtime.steps import StepFailure, note

TEXT_LINE = r"([^\r\n]*+)(?:\r\n|\r|\n|\Z)"
QUOTED_CELL = r'"((?:[^"]++|"")*+)"'
POLARS_FROM_CHARS = 16_000
"""Starting Polars' reader costs more than splitting shorter text here."""
SPLIT_BATCH_ROWS = 5_000
MAX_TABLE_CELLS_PER_CHAR = 20
"""Short rows are padded, so a small file with a vast header could otherwise fill the memory."""


class TextPlace(NamedTuple):
    offset: int
    line: int


class SplitRow(NamedTuple):
    cells: list[str]
    start: TextPlace
    following: TextPlace


def scan_rows(text: str, delimiter: str, start: TextPlace, *, strip: bool) -> Iterator[SplitRow]:
    """Each row from `start` on. A blank line has no cells."""
    read_line = re.compile(TEXT_LINE).match
    while start.offset < len(text) and (found := read_line(text, start.offset)):
        content = found[1]
        if '"' in content:
            cells, end = _split_quoted_row(text, delimiter, start, strip)
            lines = len(re.findall(r"\r\n?|\n", text[start.offset : end])) if end > found.end() else 1
        else:
            cells = content.split(delimiter) if delimiter in content or content.strip() else []
            end, lines = found.end(), 1
        following = TextPlace(end, start.line + lines)
        yield SplitRow(cells, start, following)
        start = following


def _split_quoted_row(text: str, delimiter: str, start: TextPlace, strip: bool) -> tuple[list[str], int]:
    mark, padding = re.escape(delimiter), " *+" if strip else ""
    read_cell = re.compile(rf"(?:{padding}{QUOTED_CELL} *+|([^{mark}\r\n]*+))({mark}|\r\n?|\n|\Z)").match
    cells, offset = [], start.offset
    while found := read_cell(text, offset):
        quoted, plain, ending = found.groups()
        if quoted is None and (plain.lstrip(" ") if strip else plain).startswith('"'):
            _accept_leading_quote(plain, start.line)
        cells.append(plain if quoted is None else quoted.replace('""', '"'))
        offset = found.end()
        if ending != delimiter:
            break
    return cells, offset


def _accept_leading_quote(cell: str, line: int) -> None:
    """`"Big" Joe` can only be text. With its quotes unpaired, nobody can tell where a cell ends."""
    if cell.count('"') % 2:
        raise StepFailure(
            f"line {line}: the quote that opens {cell[:40]!r} is not closed at the end of a cell; "
            'close it, and write a quote inside a quoted cell twice ("")'
        )
    note("some cells begin with a quote but are not properly quoted; their quotes were kept as text")


def split_columns(
    text: str, delimiter: str, start: TextPlace, width: int, *, strip: bool, keep_empty_rows: bool
) -> list[pl.Series]:
    """The cells from `start` on, as `width` columns of text."""
    columns = None
    if len(text) - start.offset >= POLARS_FROM_CHARS:
        columns = _split_regular_text(text, delimiter, start, width, strip)
    if columns is None:
        rows = _rows_of_width(text, delimiter, start, width, strip, keep_empty_rows)
        columns = text_columns(rows, width)
        if strip and _may_be_padded(text, delimiter):
            columns = [column.str.strip_chars() for column in columns]
    return columns


def text_columns(rows: Iterator[Sequence[str | None]], width: int) -> list[pl.Series]:
    """Rows turned into columns a batch at a time, so that Python never holds them all."""
    columns: list[pl.Series] = []
    while batch := list(islice(rows, SPLIT_BATCH_ROWS)):
        parts = [pl.Series("", cells, pl.String) for cells in zip(*batch, strict=True)]
        columns = list(map(pl.Series.append, columns, parts)) if columns else parts
    return columns or [pl.Series("", [], pl.String) for _ in range(width)]


def _may_be_padded(text: str, delimiter: str) -> bool:
    return not text.isascii() or any(mark in text for mark in ' "\t\v\f' if mark != delimiter)


def _split_regular_text(
    text: str, delimiter: str, start: TextPlace, width: int, strip: bool
) -> list[pl.Series] | None:
    """Polars' reading, or None wherever it could differ from `scan_rows` or something deserves a note."""
    end = len(text)
    while end > start.offset and text[end - 1] in "\r\n":
        end -= 1
    # A header of our own, or Polars would take text that begins with "x^" for a compressed file.
    body = "".join((delimiter.join(map(str, range(width))), "\n", text[start.offset : end], "\n"))
    if width > MAX_TABLE_CELLS_PER_CHAR and body.count("\n") * width > MAX_TABLE_CELLS_PER_CHAR * len(body):
        return None
    quoted = '"' in body
    if (quoted or "\r" in body) and not _follows_rfc_4180(body, delimiter):
        return None
    try:
        frame = pl.read_csv(body.encode(), separator=delimiter, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    columns = frame.get_columns()
    if columns[-1].null_count():
        inside = sum(c.str.count_matches(delimiter, literal=True).sum() for c in columns) if quoted else 0
        if body.count(delimiter) - inside != (frame.height + 1) * (width - 1):
            return None
    padded = _may_be_padded(body, delimiter)
    stripped = [column.str.strip_chars() for column in columns] if padded else columns
    return None if _has_empty_row(stripped) else stripped if strip else columns


def _follows_rfc_4180(body: str, delimiter: str) -> bool:
    cell = rf'(?:"(?:[^"]|"")*"|[^"{delimiter}\r\n]*)'
    return bool(pl.Series([body]).str.contains(rf"\A(?:{cell}(?:[{delimiter}\n]|\r\n))*\z")[0])


def _has_empty_row(columns: list[pl.Series]) -> bool:
    empty = pl.Series([True])
    for column in columns:
        empty &= (column == "").fill_null(True)
        if not empty.any():
            return False
    return True


def _rows_of_width(
    text: str, delimiter: str, start: TextPlace, width: int, strip: bool, keep_empty_rows: bool
) -> Iterator[list[str]]:
    counts: Counter[str] = Counter()
    first_lines: dict[str, int] = {}
    blank_lines: list[int] = []
    spare_cells = MAX_TABLE_CELLS_PER_CHAR * len(text) + 1_000_000

    def tally(what: str, line: int) -> None:
        counts[what] += 1
        first_lines.setdefault(what, line)

    for cells, (_, line), _ in scan_rows(text, delimiter, start, strip=strip):
        if not cells:
            blank_lines.append(line)
            continue
        while blank_lines:  # Blank lines at the very end are not worth a note.
            first_lines.setdefault("skipped blank lines", blank_lines[0])
            tally("skipped blank lines", blank_lines.pop())
        if len(cells) > 1 and not keep_empty_rows and not "".join(cells).strip():
            tally("skipped rows that hold only separators", line)
            continue
        if len(cells) > width:
            _refuse_extra_cells(cells, width, line)
            tally("ignored separators after the last column", line)
            del cells[width:]
        elif len(cells) < width:
            tally(f"padded rows of fewer than {width} cells with nulls", line)
            spare_cells -= width - len(cells)
            if spare_cells < 0:
                raise StepFailure(f"the header has {width} columns, but most rows have only a few cells")
            cells += [""] * (width - len(cells))
        yield cells
    for what, count in counts.items():
        where = f"line {first_lines[what]}" + (f" and {count - 1} more" if count > 1 else "")
        note(f"{what} ({where})")


def _refuse_extra_cells(cells: list[str], width: int, line: int) -> None:
    extra = next((cell for cell in cells[width:] if cell.strip()), None)
    if extra is not None:
        raise StepFailure(
            f"line {line} has {len(cells)} cells but the header has {width}, so {extra[:40]!r} has no "
            "column. Quote cells that hold the separator; set `delimiter` if the file uses another, "
            "or `skip_lines` if the header is further down"
        )
