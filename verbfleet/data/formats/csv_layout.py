"""What the top of a delimited file shows: its separator, its header and where its rows begin."""

import re
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from verbfleet.data.formats.csv_split import TEXT_LINE, SplitRow, TextPlace, scan_rows
from verbfleet.data.formats.headers import HEAD_ROWS, find_header, note_titles, row_span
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


def find_layout(
    text: str, delimiter: str, *, skip_lines: int, strip: bool, detect: bool, has_header: bool
) -> CsvLayout:
    start = TextPlace(int(text.startswith("\ufeff")), 1)
    for _ in range(skip_lines):
        found = re.compile(TEXT_LINE).match(text, start.offset)
        if not found or start.offset == len(text):
            raise StepFailure(f"`skip_lines` is {skip_lines}, but the text has only {start.line - 1} lines")
        start = TextPlace(found.end(), start.line + 1)
    if detect:
        titles = has_header and not skip_lines
        candidate = _best_candidate(text, delimiter, start, strip, titles)
        delimiter = candidate.delimiter
        if candidate.rows:
            start = candidate.rows[candidate.header_at].start
            note_titles([row.cells for row in candidate.rows[: candidate.header_at]], start.line)
    if not has_header:
        return CsvLayout(delimiter, [], start)
    for row in scan_rows(text, delimiter, start, strip=strip):
        if row_span(row.cells):
            return CsvLayout(
                delimiter, [cell.strip() if strip else cell for cell in row.cells], row.following
            )
    note("the text is empty, so there are no rows")
    return CsvLayout(delimiter, [], TextPlace(len(text), start.line))


def _best_candidate(text: str, declared: str, start: TextPlace, strip: bool, titles: bool) -> _Candidate:
    hint = re.compile(r'"?sep=([,\t|;])"?[,\t|;]*(?:\r\n?|\n)', re.IGNORECASE).match(text, start.offset)
    if hint:
        note(f"line {start.line} says that cells are separated by {DELIMITER_NAMES[hint[1]]}")
        return _try_delimiter(text, hint[1], TextPlace(hint.end(), start.line + 1), strip, titles, True)
    own = _try_delimiter(text, declared, start, strip, titles, True)
    top = text[start.offset : start.offset + 100_000]
    others = [mark for mark in DELIMITER_NAMES if mark != declared and mark in top]
    rivals = [_try_delimiter(text, mark, start, strip, titles, False) for mark in others]
    rivals = sorted((rival for rival in rivals if rival.fit >= 0.5), key=lambda rival: -rival.width)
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


def _try_delimiter(
    text: str, delimiter: str, start: TextPlace, strip: bool, titles: bool, bare_titles: bool
) -> _Candidate:
    rows: list[SplitRow] = []
    # This is a trial. Faults and notes come up again when the chosen delimiter is used.
    with collecting_notes(), suppress(StepFailure):
        rows.extend(islice(scan_rows(text, delimiter, start, strip=strip), HEAD_ROWS))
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


def _note_single_column(rows: list[SplitRow], others: list[str]) -> None:
    cells = [row.cells[0] for row in rows if row.cells]
    for mark in others:
        if cells and all(mark in cell for cell in cells):
            note(
                f"read one column, though its cells hold {DELIMITER_NAMES[mark]}; "
                "if they separate columns, set `delimiter` and `skip_lines`"
            )
