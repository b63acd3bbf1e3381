"""Finding a table's header below any titles, and naming its columns."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

import polars as pl

from verbfleet.data.records.amounts import AMOUNT_PATTERN
from verbfleet.data.records.cells import MISSING_MARKERS
from verbfleet.data.records.columns import counted, listed
from verbfleet.data.steps import StepFailure, note

HEAD_ROWS = 60
"""How many rows are looked at to find the header."""
FIGURE_PATTERN = "[-+($€£]*[.,]?[0-9][-0-9.,:/'eETZ+%) \u00a0\u202f]*"
"""A number, date or time, however it is written."""
PERIOD_PATTERN = r"(?:19|20)[0-9]{2}(?:-[0-9]{2}){0,2}"


def is_figure(cell: str) -> bool:
    return re.fullmatch(f"{FIGURE_PATTERN}|{AMOUNT_PATTERN}", cell.strip()) is not None


def filled_cells(row: Sequence[str]) -> list[str]:
    return [cell for cell in map(str.strip, row) if cell]


def row_span(row: Sequence[str]) -> int:
    """The number of cells up to the last that is filled."""
    return next((place for place in range(len(row), 0, -1) if row[place - 1].strip()), 0)


def find_header(rows: Sequence[Sequence[str]], *, bare_titles: bool = True) -> int:
    """The header's place among a table's first rows: the first filled row, unless that is surely a title.

    With `bare_titles`, a line with no separator counts as a title even above a table that is all text.
    """
    places = [place for place, row in enumerate(rows) if row_span(row)]
    if not places:
        return 0
    widest = max(
        row_span(rows[place]) for place in places if place == places[-1] or not _is_comment(rows[place])
    )
    for place in places[1:]:
        row = rows[place]
        if row_span(row) < widest or _is_comment(row):
            continue
        above, below = rows[places[0] : place], [rows[later] for later in places if later > place]
        if _could_be_header(row) and _are_titles(above, row, below, bare_titles):
            return place
        if len(filled_cells(row)) == widest > 2:
            break
    return places[0]


def _is_comment(row: Sequence[str]) -> bool:
    return bool(row) and re.match(r"```|//|#(?!\s*$)" if len(row) > 1 else "```|//|#", row[0]) is not None


def _could_be_header(row: Sequence[str]) -> bool:
    """Mostly filled, and with no figures except a run of years or dates."""
    names = filled_cells(row)
    figures = [name for name in names if is_figure(name)]
    periods = all(re.fullmatch(PERIOD_PATTERN, figure) for figure in figures)
    in_order = len(set(figures)) == len(figures) > 1 and sorted(figures) in (figures, figures[::-1])
    return len(names) * 2 >= row_span(row) and (not figures or (periods and in_order))


def _are_titles(
    above: Sequence[Sequence[str]], header: Sequence[str], below: Sequence[Sequence[str]], bare_titles: bool
) -> bool:
    names = len(filled_cells(header))
    if len(header) > 1 and sum(len(row) > 1 for row in below) * 2 < len(below):
        return False  # One column, with a separator in a cell or two.
    heads_figures = any(_names_over_figures(header, below))
    titles = [
        row
        for row in above
        if row_span(row) and not (_is_comment(row) and (heads_figures or len(filled_cells(row)) < names))
    ]
    if not titles:
        return True
    if any(not row[0].strip() and len(filled_cells(row)) == row_span(header) - 1 for row in titles):
        return False  # A header whose first column, an index, has no name.
    most = max(len(filled_cells(row)) for row in titles)
    sparse, set_apart = most * 2 <= names, not row_span(above[-1])
    if most >= names:  # Export details such as `Account,1234` above a table of two columns.
        has_values = any(re.search("[0-9:]", "".join(row)) for row in titles)
        return most == 2 and set_apart and heads_figures and has_values
    if set_apart:
        return sparse or heads_figures
    if heads_figures:
        return sparse or all(len(row) >= len(header) for row in titles)
    is_list_of_phrases = any(cell.startswith(" ") for cell in header)
    return bare_titles and [len(row) for row in titles] == [1] and bool(below) and not is_list_of_phrases


def _names_over_figures(header: Sequence[str], below: Sequence[Sequence[str]]) -> Iterator[str]:
    for place, name in enumerate(header):
        cells = [row[place].strip() for row in below if place < len(row)]
        cells = [cell for cell in cells if cell.lower() not in MISSING_MARKERS]
        is_name = name.strip().lower() not in MISSING_MARKERS
        # The first of several cells may be a unit.
        if is_name and cells and all(map(is_figure, cells[1:] or cells)):
            yield name


def two_row_header(
    rows: Sequence[Sequence[str]], header_at: int, first_line: int
) -> tuple[int, list[str]] | None:
    """Where neither of two rows names every column but together they do: the upper's place, and the names.

    `Q1,,Q2,` above `Units,Amount,Units,Amount` gives `Q1 Units`, `Q1 Amount` and so on.
    """
    for place in range(max(header_at - 1, 0), min(header_at + 1, len(rows) - 2)):
        pairs = [(a.strip(), b.strip()) for a, b in zip_longest(rows[place], rows[place + 1], fillvalue="")]
        used = [pair for pair in pairs if any(pair)]
        if any(len(set(filled_cells(row))) == len(used) for row in rows[place : place + 2]):
            continue
        cells = [cell for pair in used for cell in pair]
        if any(is_figure(cell) and not re.fullmatch(PERIOD_PATTERN, cell) for cell in cells):
            continue
        names, group = [], ""
        for upper, lower in pairs:
            group = upper or group
            names.append(f"{group} {lower}".strip() if lower else upper)
            group = group if lower else ""
        is_grouped = any(upper and lower for upper, lower in used[1:])
        below = [row for row in rows[place + 2 :] if row_span(row)]
        heads = [name for name in _names_over_figures(rows[place + 1], below) if re.search(r"\w", name)]
        is_named = len(heads) > 1 and (len(filled_cells(rows[place])) > 1 or not all(map(is_figure, heads)))
        if is_grouped and is_named and len(set(filled_cells(names))) == len(used):
            line = first_line + place
            note(f"joined lines {line} and {line + 1} into the header {listed(filled_cells(names))}")
            return place, names
    return None


def note_titles(rows: Sequence[Sequence[str]], header_line: int) -> None:
    titles = [cells[0] for cells in map(filled_cells, rows) if cells]
    if titles:
        note(f"took line {header_line} as the header, and skipped what is above it ({titles[0][:40]!r})")


def note_figures_in_header(header: Sequence[str]) -> None:
    figures = [cell for cell in filled_cells(header) if is_figure(cell)]
    if figures and not _could_be_header(header):
        note(
            f"the header holds {figures[0][:40]!r}, which looks like data; if the file has no header, "
            "add one or set `column_names`"
        )


def name_columns(header: Sequence[str], columns: Sequence[pl.Series]) -> dict[str, pl.Series]:
    """An unnamed column is dropped if it is empty, and else named `column_<n>`."""
    named: dict[str, pl.Series] = {}
    unnamed, dropped = [], 0
    for number, (name, column) in enumerate(zip(header, columns, strict=True), 1):
        if not name.strip():
            if column.null_count() == len(column):
                dropped += 1
                continue
            name = f"column_{number}"
            unnamed.append(name)
        if name in named:
            raise StepFailure(
                f"the header names the column {name[:80]!r} twice; rename one, or skip the header with "
                "`skip_lines` and set `column_names`"
            )
        named[name] = column
    if dropped:
        note(f"dropped {counted(dropped, 'empty column')} with no name")
    if unnamed:
        note(
            f"columns with no name were called {listed(unnamed)}; "
            "if the header is further down, set `skip_lines`"
        )
    return named
