"""Rows of a table that are not data: units, totals, footnotes and repeats of the header.

A row is dropped only on evidence, and always with a note.
"""

import math
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import polars as pl

from verbfleet.data.formats.headers import is_figure
from verbfleet.data.records.cells import MISSING_MARKERS, first_present_cells
from verbfleet.data.records.series import first_row
from verbfleet.data.steps import StepFailure, note

TextColumns = dict[str, pl.Series]

UNIT_NAMES = (
    "[$€£¥₹%‰#°]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|[nµμumck]?[mgl]|t|lbs?|oz|in|ft|mi|ha|[nµμum]?s|secs?|min|"
    "h|hrs?|d|(?:second|minute|hour|day|week|month|year|degree|dollar|euro|unit|item|piece)s?|yrs?|pcs|count|"
    "percent|pct|ppm|ppb|[kmgt]i?b|bytes|[kmg]?(?:wh?|hz|j|v|pa)|m?a|m?bar|psi|°? ?[cfk]|deg ?[cf]?|mph|kph|"
    "knots|rpm|bpm|db|m?mol|mmhg|k?cal|n"
)
UNIT_PATTERN = rf"(?:{UNIT_NAMES})[23²³]?(?:/\w{{1,8}})?"
ANY_COLUMN_UNIT_PATTERN = (
    r"\(\D.{0,20}\)|\[\D.{0,20}\]|[-\u2013\u2014]|units?:?|utc|[ymd]{2,4}[-./][-./ymdhs: ]+"
)
TOTAL_PATTERN = "totals?|grand total|subtotal|sum|summe|gesamt|totaal|totale|合計"
FOOTNOTE_PATTERN = (
    r"```|# |\(\d+ rows?( affected)?\)|(sources?|notes?):|(generated|exported|printed)(:| on | at | by )"
)
MAX_FOOTNOTES = 10
INNER_TOTAL_LABELS = ("Total", "TOTAL", "Subtotal")


def table_height(columns: TextColumns) -> int:
    return len(next(iter(columns.values()), ()))


def slice_table(columns: TextColumns, first: int = 0, last: int = 0) -> TextColumns:
    """Without that many of its first and last rows."""
    length = max(table_height(columns) - first - last, 0)
    return {name: column.slice(first, length) for name, column in columns.items()}


def _filled_row(columns: TextColumns, place: int) -> dict[str, str]:
    cells = {name: (column[place] or "").strip() for name, column in columns.items()}
    return {name: cell for name, cell in cells.items() if cell}


def drop_repeated_headers(columns: TextColumns) -> TextColumns:
    """Files that were joined end to end have one header each."""
    if len(columns) < 2:
        return columns
    repeats = pl.Series([True])
    for name, column in columns.items():
        if not (same := column == name).any():
            return columns
        repeats &= same.fill_null(False)
    if not repeats.any():
        return columns
    note(f"skipped rows that repeat the header ({repeats.sum()} in all)")
    return {name: column.filter(~repeats) for name, column in columns.items()}


def drop_units_row(columns: TextColumns) -> TextColumns:
    if table_height(columns) < 2:
        return columns
    units = []
    for name, cell in _filled_row(columns, 0).items():
        fits_any_column = re.fullmatch(ANY_COLUMN_UNIT_PATTERN, cell.lower())
        if not fits_any_column and not re.fullmatch(UNIT_PATTERN, cell.lower()):
            return columns
        below = first_present_cells(columns[name].slice(1))
        if below and all(map(is_figure, below)):
            units.append(cell)
        elif below and not fits_any_column:
            return columns
    if not units or (len(columns) == 1 and units == ["-"]):
        return columns
    note(f"skipped the row of units below the header ({', '.join(units[:5])})")
    return slice_table(columns, first=1)


def drop_footnotes(columns: TextColumns) -> TextColumns:
    for _ in range(MAX_FOOTNOTES):
        row = _filled_row(columns, -1) if len(columns) > 1 and table_height(columns) else {}
        cell = row.get(next(iter(columns), ""), "")
        if len(row) != 1 or not re.match(FOOTNOTE_PATTERN, cell.lower()):
            break
        note(f"skipped the line {cell[:40]!r} below the table")
        columns = slice_table(columns, last=1)
    return columns


class ColumnTotal(NamedTuple):
    """A numeric column's last value, and the sum and count of those above it."""

    last: float | None
    above: float
    terms: int


def ends_in_totals(
    tail: TextColumns, height: int, first_column_nulls: int, totals: Callable[[], Mapping[str, ColumnTotal]]
) -> bool:
    """Whether the last row is labelled as a total, or not at all, and its figures are the sums.

    `tail` is the table or its last rows. The other arguments describe the whole table.
    """
    if height < 2 or len(tail) < 2:
        return False
    row = {name: cell for name, cell in _filled_row(tail, -1).items() if cell.lower() not in MISSING_MARKERS}
    figures = {name: cell for name, cell in row.items() if is_figure(cell)}
    label = next((c for c in row.values() if re.fullmatch(TOTAL_PATTERN, c.lower().strip(":* "))), None)
    starts_empty = next(iter(tail.values()))[-1] is None
    unlabelled = row == figures and starts_empty and first_column_nulls == 1 and height > 2
    if not figures or not (label or unlabelled):
        return False
    numbers = {name: total for name, total in totals().items() if name in figures}
    sums = [name for name, total in numbers.items() if _is_sum(total, figures[name])]
    # Rates do not add up, so a percentage that is no sum says nothing.
    checked = [n for n, t in numbers.items() if n in sums or ((t.last or t.above) and "%" not in figures[n])]
    if label and sums and len(sums) * 2 <= len(checked):
        raise StepFailure(
            f"the last row is labelled {label!r} and holds the sum of {sums[0]!r}, but not of "
            f"{next(name for name in checked if name not in sums)!r}. Set `skip_last_rows` to 1 if it "
            "is a totals row, or `detect` to false if it is data"
        )
    if sums and (label or (sums == checked and len(sums) > 1 and height > 3)):
        note(f"skipped the last row, which holds the totals of {', '.join(map(repr, sums[:5]))}")
        return True
    if label or (sums and sums == checked):
        doubt = f"is labelled {label!r} but does not hold the sums" if label else "may hold totals"
        note(f"kept the last row, which {doubt}; `skip_last_rows` drops it")
    return False


def _is_sum(total: ColumnTotal, written: str) -> bool:
    """Rounded figures may miss their rounded total by a little."""
    if not total.last:
        return False
    decimals = re.search(r"[.,]([0-9]+)[^0-9]*$", written)
    places = len(decimals[1]) if decimals and not (len(decimals[1]) == 3 and total.last % 1 == 0) else 0
    rounding = 0.5 * 10.0**-places * (total.terms + 1)
    return math.isclose(total.above, total.last, abs_tol=min(rounding, abs(total.last) / 1000))


def note_inner_totals(labels: pl.Series, rows_above: int = 0) -> None:
    for word in INNER_TOTAL_LABELS:
        if (found := labels == word).any():
            note(f"row {rows_above + first_row(found)} is labelled {word!r} and was kept as data")
