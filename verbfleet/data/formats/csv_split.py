"""Splitting delimited text into cells: Polars for regular text, and a forgiving splitter for the rest."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import polars as pl

from verbfleet.data.records.cells import empty_as_null
from verbfleet.data.steps import StepFailure, note

TEXT_LINE = r"([^\r\n]*+)(?:\r\n|\r|\n|\Z)"
QUOTED_CELL = r'"((?:[^"]++|"")*+)"'
WHITE_SPACE = " \t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
"""What Polars strips, which is a little less than Python would."""
POLARS_FROM_CHARS = 16_000
"""Starting Polars' reader costs more than splitting shorter text here."""
MAX_ROW_CHARS = 16_000_000
SPLIT_STRETCH_CHARS = 4_000_000
SPLIT_BLOCK_CHARS = 200_000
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
        _require_modest_row(start, found.end())
        content = found[1]
        if '"' in content:
            cells, end = _split_quoted_row(text, delimiter, start, strip)
            _require_modest_row(start, end)
            lines = len(re.findall(r"\r\n?|\n", text[start.offset : end])) if end > found.end() else 1
        else:
            cells = content.split(delimiter) if delimiter in content or content.strip() else []
            end, lines = found.end(), 1
        following = TextPlace(end, start.line + lines)
        yield SplitRow(cells, start, following)
        start = following


def _require_modest_row(start: TextPlace, end: int) -> None:
    if end - start.offset > MAX_ROW_CHARS:
        raise StepFailure(
            f"the row on line {start.line} is longer than the limit of {MAX_ROW_CHARS:,} characters; "
            "shorten its largest cell, or look there for a stray quote"
        )


def _split_quoted_row(text: str, delimiter: str, start: TextPlace, strip: bool) -> tuple[list[str], int]:
    mark, padding = re.escape(delimiter), " *+" if strip else ""
    read_cell = re.compile(rf"(?:{padding}{QUOTED_CELL} *+|([^{mark}\r\n]*+))({mark}|\r\n?|\n|\Z)").match
    cells, offset = [], start.offset
    while found := read_cell(text, offset):
        quoted, plain, ending = found.groups()
        if quoted is None and (plain.lstrip(" ") if strip else plain).startswith('"'):
            _accept_leading_quote(plain, start.line, len(text) - offset > MAX_ROW_CHARS)
        cells.append(plain if quoted is None else quoted.replace('""', '"'))
        offset = found.end()
        if ending != delimiter:
            break
    return cells, offset


def _accept_leading_quote(cell: str, line: int, is_long: bool) -> None:
    """`"Big" Joe` can only be text. An unpaired quote is refused, since the cell's end is unknown."""
    if cell.count('"') % 2:
        within = f" within the limit of {MAX_ROW_CHARS:,} characters" if is_long else ""
        raise StepFailure(
            f"line {line}: the quote that opens {cell[:40]!r} is not closed at the end of a cell{within}; "
            'close it, and write a quote inside a quoted cell twice ("")'
        )
    note("some cells begin with a quote but are not properly quoted; their quotes were kept as text")


def text_columns(rows: Iterator[Sequence[str | None]], width: int) -> list[pl.Series]:
    """Rows turned into columns a batch at a time, so that Python never holds them all."""
    columns: list[pl.Series] = []
    while batch := list(islice(rows, SPLIT_BATCH_ROWS)):
        parts = [pl.Series("", cells, pl.String) for cells in zip(*batch, strict=True)]
        columns = list(map(pl.Series.append, columns, parts)) if columns else parts
    return columns or [pl.Series("", [], pl.String) for _ in range(width)]


def _may_be_padded(text: str, delimiter: str) -> bool:
    return not text.isascii() or any(mark in text for mark in ' "\t\v\f' if mark != delimiter)


def _split_regular_text(text: str, delimiter: str, width: int, strip: bool) -> list[pl.Series] | None:
    """Polars' reading, or None wherever it could differ from `scan_rows` or something deserves a note."""
    if not POLARS_FROM_CHARS <= len(text) <= MAX_ROW_CHARS:
        return None
    # A header goes first because Polars takes text that begins with "x^" for a zlib stream.
    body = "".join((delimiter.join(map(str, range(width))), "\n", text, "\n"))
    if width > MAX_TABLE_CELLS_PER_CHAR and body.count("\n") * width > MAX_TABLE_CELLS_PER_CHAR * len(body):
        return None
    quoted = '"' in body
    if (quoted or "\r" in body) and not _follows_rfc_4180(body, delimiter):
        return None
    try:
        frame = pl.read_csv(
            body.encode(), separator=delimiter, infer_schema=False, quote_char='"' if quoted else None
        )
    except pl.exceptions.PolarsError:
        return None
    columns = frame.get_columns()
    if columns[-1].null_count():
        inside = sum(c.str.count_matches(delimiter, literal=True).sum() for c in columns) if quoted else 0
        if body.count(delimiter) - inside != (frame.height + 1) * (width - 1):
            return None
    if not _may_be_padded(body, delimiter):
        return None if _has_empty_row(columns) else columns
    stripped = [empty_as_null(column.str.strip_chars()) for column in columns]
    return None if _has_empty_row(stripped) else stripped if strip else list(map(empty_as_null, columns))


def _follows_rfc_4180(body: str, delimiter: str) -> bool:
    cell = rf'(?:"(?:[^"]|"")*"|[^"{delimiter}\r\n]*)'
    return bool(pl.Series([body]).str.contains(rf"\A(?:{cell}(?:[{delimiter}\n]|\r\n))*\z")[0])


def _has_empty_row(columns: list[pl.Series]) -> bool:
    empty = pl.Series([True])
    for column in columns:
        empty &= column.is_null()
        if not empty.any():
            return False
    return True


@dataclass
class RowSplitter:
    """Splits rows into `width` columns of text, and remembers on which lines that took an assumption."""

    delimiter: str
    width: int
    strip: bool
    keep_empty_rows: bool
    place: TextPlace
    spare_cells: int = 1_000_000
    assumed: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Each assumption's first line, and on how many it was made."""

    def split(self, text: str, end: int | None = None) -> list[pl.Series]:
        """The rows that begin from `place` on and before the offset `end`, with null for an empty cell.

        Polars copies its input, so it gets 4 MB at a time. A stretch that is not plain RFC 4180 is retried
        in small blocks, and only the blocks that hold an irregular line go through the slower `scan_rows`.
        """
        if end is None:
            end = len(text)
            while end > self.place.offset and text[end - 1] in "\r\n":
                end -= 1
        columns: list[pl.Series] = []
        irregular_until = 0
        self.spare_cells += MAX_TABLE_CELLS_PER_CHAR * end
        while (start := self.place).offset < end or not columns:
            size = SPLIT_BLOCK_CHARS if start.offset < irregular_until else SPLIT_STRETCH_CHARS
            stop = text.find("\n", start.offset + size, end) + 1 or end
            block = text[start.offset : stop]
            if part := _split_regular_text(block.removesuffix("\n"), self.delimiter, self.width, self.strip):
                lines = block.count("\n") if '"' in block or stop == end else len(part[0])
                self.place = TextPlace(stop, start.line + lines)
            elif size == SPLIT_STRETCH_CHARS and block:
                irregular_until = stop
                continue
            else:
                rows = scan_rows(text, self.delimiter, start, strip=self.strip)
                part = text_columns(self._fitted(rows, stop), self.width)
            columns = list(map(pl.Series.append, columns, part)) if columns else part
        return columns

    def _fitted(self, rows: Iterator[SplitRow], stop: int) -> Iterator[list[str | None]]:
        """The rows that begin before the offset `stop`."""
        padding = WHITE_SPACE if self.strip else ""
        while self.place.offset < stop:
            cells, (_, line), self.place = next(rows)
            if not cells:
                self._assume("skipped blank lines", line)
            elif len(cells) > 1 and not self.keep_empty_rows and not "".join(cells).strip():
                self._assume("skipped rows that hold only separators", line)
            else:
                cells = cells if len(cells) == self.width else self._resized(cells, line)
                yield [cell.strip(padding) or None for cell in cells]

    def _assume(self, what: str, line: int) -> None:
        first, count = self.assumed.get(what, (line, 0))
        self.assumed[what] = first, count + 1

    def _resized(self, cells: list[str], line: int) -> list[str]:
        if len(cells) > self.width:
            _refuse_extra_cells(cells, self.width, line)
            self._assume("ignored separators after the last column", line)
            return cells[: self.width]
        self.spare_cells -= self.width - len(cells)
        if self.spare_cells < 0:
            raise StepFailure(f"the header has {self.width} columns, but most rows have only a few cells")
        self._assume(f"padded rows of fewer than {self.width} cells with nulls", line)
        return cells + [""] * (self.width - len(cells))

    def report(self) -> None:
        for what, (line, count) in self.assumed.items():
            note(f"{what} (line {line}" + (f" and {count - 1} more)" if count > 1 else ")"))


def _refuse_extra_cells(cells: list[str], width: int, line: int) -> None:
    extra = next((cell for cell in cells[width:] if cell.strip()), None)
    if extra is not None:
        raise StepFailure(
            f"line {line} has {len(cells)} cells but the header has {width}, so {extra[:40]!r} has no "
            "column. Quote cells that hold the separator; set `delimiter` if the file uses another, "
            "or `skip_lines` if the header is further down"
        )
