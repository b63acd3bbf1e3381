"""What the top of a delimited file shows: its separator, its header and where its rows begin."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from statistics import mode
from typing import NamedTuple

from verbfleet.data.formats.csv_split import TEXT_LINE, SplitRow, TextPlace, scan_rows
from verbfleet.data.formats.headers import (
    HEAD_ROWS,
    filled_cells,
    find_header,
    is_figure,
    note_titles,
    row_span,
    two_row_header,
)
from verbfleet.data.records.columns import listed
from verbfleet.data.steps import StepFailure, collecting_notes, note

DELIMITER_NAMES = {",": "commas", "\t": "tabs", "|": "pipes", ";": "semicolons"}


class CsvLayout(NamedTuple):
    delimiter: str
    header: list[str]
    body: TextPlace


class _Candidate(NamedTuple):
    """The top of the file under one delimiter."""

    delimiter: str
    rows: list[SplitRow]
    header_at: int
    width: int
    fit: float
    """The share of rows that are as wide as the header; 0 for a single column."""
    headerless: bool = False
    """Whether the row at `header_at` is data."""


def find_layout(
    text: str, delimiter: str, *, skip_lines: int, strip: bool, detect: bool, names: Sequence[str]
) -> CsvLayout:
    """`names` are those of a file with no header."""
    start = TextPlace(int(text.startswith("\ufeff")), 1)
    for _ in range(skip_lines):
        found = re.compile(TEXT_LINE).match(text, start.offset)
        if not found or start.offset == len(text):
            raise StepFailure(f"`skip_lines` is {skip_lines}, but the text has only {start.line - 1} lines")
        start = TextPlace(found.end(), start.line + 1)
    if detect and (best := _best_candidate(text, delimiter, start, strip, not skip_lines, len(names))).rows:
        delimiter, rows, place = best.delimiter, best.rows, best.header_at
        cells = [row.cells for row in rows]
        if best.headerless:
            return _headerless_layout(best, names)
        joined = two_row_header(cells, place, rows[0].start.line)
        place = joined[0] if joined else place
        start = rows[place].start
        note_titles(cells[:place], start.line)
        if joined:
            return CsvLayout(delimiter, joined[1], rows[place + 1].following)
    if names:
        return CsvLayout(delimiter, list(names), start)
    for row in scan_rows(text, delimiter, start, strip=strip):
        if row_span(row.cells):
            return CsvLayout(
                delimiter, [cell.strip() if strip else cell for cell in row.cells], row.following
            )
    note("the text is empty, so there are no rows")
    return CsvLayout(delimiter, [], TextPlace(len(text), start.line))


def _headerless_layout(best: _Candidate, names: Sequence[str]) -> CsvLayout:
    start = best.rows[best.header_at].start
    if titles := [cell for row in best.rows[: best.header_at] for cell in filled_cells(row.cells)]:
        note(f"took line {start.line} as the first row, and skipped what is above it ({titles[0][:40]!r})")
    if not names:
        names = [f"column_{number}" for number in range(1, best.width + 1)]
        note(f"found no header, so the columns are {listed(names)}; `column_names` names them")
    return CsvLayout(best.delimiter, list(names), start)


def _best_candidate(
    text: str, declared: str, start: TextPlace, strip: bool, titles: bool, named: int
) -> _Candidate:
    def attempt(delimiter: str, start: TextPlace, bare_titles: bool) -> _Candidate:
        rows: list[SplitRow] = []
        # This is a trial. Faults and notes come up again when the chosen delimiter is used.
        with collecting_notes(), suppress(StepFailure):
            rows.extend(islice(scan_rows(text, delimiter, start, strip=strip), HEAD_ROWS))
        if named:
            return _without_header(delimiter, rows, named, titles)
        candidate = _with_header(delimiter, rows, titles, bare_titles)
        return candidate if candidate.fit >= 0.5 or not titles else _data_below_titles(candidate)

    hint = re.compile(r'"?sep=([,\t|;])"?[,\t|;]*(?:\r\n?|\n)', re.IGNORECASE).match(text, start.offset)
    if hint:
        note(f"line {start.line} says that cells are separated by {DELIMITER_NAMES[hint[1]]}")
        return attempt(hint[1], TextPlace(hint.end(), start.line + 1), True)
    own = attempt(declared, start, True)
    top = text[start.offset : start.offset + 100_000]
    others = [mark for mark in DELIMITER_NAMES if mark != declared and mark in top]
    rivals = [attempt(mark, start, False) for mark in others]
    rivals = sorted((rival for rival in rivals if rival.fit >= 0.5), key=lambda rival: -rival.width)
    if declared == "," and any(rival.fit >= own.fit and _has_decimal_commas(rival) for rival in rivals):
        own = own._replace(fit=0)
    best = max([own, *rivals], key=lambda candidate: (candidate.fit, -candidate.header_at))
    if best is not own:
        note(f"cells are separated by {DELIMITER_NAMES[best.delimiter]}, not {DELIMITER_NAMES[declared]}")
    for rival in rivals:
        if rival is not best and rival.fit == 1 and rival.header_at == best.header_at:
            note(
                f"split the lines at {DELIMITER_NAMES[best.delimiter]}, though "
                f"{DELIMITER_NAMES[rival.delimiter]} fit them too; `delimiter` chooses"
            )
    if best.width == 1:
        _note_single_column(best.rows[best.header_at + 1 :], others)
    return best


def _with_header(delimiter: str, rows: list[SplitRow], titles: bool, bare_titles: bool) -> _Candidate:
    cells = [row.cells for row in rows]
    header_at = find_header(cells, bare_titles=bare_titles) if titles else 0
    table = [row for row in cells[header_at:] if row_span(row)]
    width = len(table[0]) if table else 0
    if width < 2:
        return _Candidate(delimiter, rows, header_at, width, 0)
    named = max(row_span(table[0]), 2)
    fits = [len(row) >= named and row_span(row) <= width for row in table[1:]] or [
        not any(map(row_span, cells[:header_at]))
    ]
    return _Candidate(delimiter, rows, header_at, width, sum(fits) / len(fits))


def _without_header(delimiter: str, rows: list[SplitRow], width: int, titles: bool) -> _Candidate:
    """Lines above the first full row are titles if they hold one cell, or a blank line sets them apart."""
    cells = [row.cells for row in rows]
    fits = [len(row) >= width >= row_span(row) > 1 for row in cells]
    first = fits.index(True) if titles and any(fits) else 0
    if first and row_span(cells[first - 1]) and any(row_span(row) > 1 for row in cells[:first]):
        first = 0
    table = [fit for fit, row in zip(fits[first:], cells[first:], strict=True) if row_span(row)]
    return _Candidate(delimiter, rows, first, width, sum(table) / max(len(table), 1), headerless=True)


def _data_below_titles(failed: _Candidate) -> _Candidate:
    """Rows of figures with titles but no header above them, or else the candidate as it was."""
    widths = [len(row.cells) for row in failed.rows if row_span(row.cells) > 1]
    if len(widths) < 2:
        return failed
    found = _without_header(failed.delimiter, failed.rows, mode(widths), titles=True)
    # A line right above may be a header after all: `v,` with an unnamed column, or `v` above `1,25`.
    above = failed.rows[found.header_at - 1].cells
    is_title = failed.delimiter != "," and len(above) < found.width
    has_titles = found.header_at > 0 and (is_title or not row_span(above))
    first = found.rows[found.header_at].cells
    is_data = any(map(is_figure, first)) and not re.fullmatch(
        "-?[0-9.]+,[0-9]+", failed.delimiter.join(first)
    )
    return found if has_titles and is_data and found.fit > 0.9 and found.width > failed.width else failed


def _has_decimal_commas(candidate: _Candidate) -> bool:
    """Whether the first row holds a figure such as `1,5`, which a comma as the delimiter would cut in two."""
    return any("," in cell and is_figure(cell) for cell in candidate.rows[candidate.header_at].cells)


def _note_single_column(rows: list[SplitRow], others: list[str]) -> None:
    cells = [row.cells[0] for row in rows if row.cells]
    for mark in others:
        if cells and all(mark in cell for cell in cells):
            note(
                f"read one column, though its cells hold {DELIMITER_NAMES[mark]}; "
                "if they separate columns, set `delimiter` and `skip_lines`"
            )
