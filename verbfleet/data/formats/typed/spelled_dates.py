"""Typing a dataset's column of dates that are not in ISO 8601, by the rules of `date.parse`."""

import re

import duckdb
import polars as pl

from verbfleet.data.formats.typed.column_types import TEXT, ColumnType
from verbfleet.data.formats.typed.sql_text import sql_string, sql_strings
from verbfleet.data.records.cells import first_present_cells, is_missing_marker
from verbfleet.data.records.columns import quoted
from verbfleet.data.records.date_spellings import calendar_days
from verbfleet.data.records.dates import DAY_AND_CLOCK, read_clocks
from verbfleet.data.steps import StepFailure, collecting_notes, note

MOST_SPELLINGS = 200_000
"""Of days and clock times together. Each is read once here, and looked up in the query."""
MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE_START = re.compile(
    r"[0-9]{4}([-/.])[0-9]{1,2}\1[0-9]{1,2}(?![0-9.])|[0-9]{1,2}([-/.]) ?[0-9]{1,2}\2 ?[0-9]{4}\b|"
    r"[0-9]{1,2}([-/])[0-9]{1,2}\3[0-9]{2}\b|[0-9]{2}\.[0-9]{2}\.[0-9]{2}(?![0-9.])|"
    rf"(?:[a-z]{{3,9}}\.?,? )?(?:[0-9]{{1,2}}(?:st|nd|rd|th|\.)?[-/ ]?{MONTH}\.?,?[-/ ]?[0-9]{{2}}|"
    rf"{MONTH}\.?[-/ ][0-9]{{1,2}}(?:st|nd|rd|th)?,?[-/ ][0-9]{{2}})",
    re.IGNORECASE,
)


def looks_like_dates(cells: pl.Series) -> bool:
    first = first_present_cells(cells)
    return bool(first) and sum(DATE_START.match(text) is not None for text in first) * 2 >= len(first)


def spelled_date_type(
    connection: duckdb.DuckDBPyConnection, relation: str, cell: str, name: str, evidence: pl.Series
) -> ColumnType:
    """Text, with a note, unless every cell is a date and the column shows the order of day and month."""
    if not looks_like_dates(evidence):
        return TEXT
    both = f"unnest([{_day(cell)}, {_clock(cell)}])"
    parts = f"SELECT unnest([false, true]) AS is_clock, {both} AS text FROM {relation}"
    found = connection.execute(
        f"SELECT DISTINCT * FROM ({parts}) WHERE text <> '' ORDER BY ALL LIMIT {MOST_SPELLINGS + 1}"
    ).fetchall()
    days, clocks = (
        pl.Series([text for side, text in found if side == want], dtype=pl.String) for want in (False, True)
    )
    days = days.filter(~is_missing_marker(days))
    try:
        if len(found) > MOST_SPELLINGS:
            raise StepFailure("it has too many different spellings")
        with collecting_notes():
            dates = calendar_days(days, "auto", name)
        times = read_clocks(clocks)
        for texts, values in ((days, dates), (clocks, times["since_midnight"])):
            if values.has_nulls():
                raise StepFailure(f"{quoted(texts.filter(values.is_null())[0])} is no date or time")
        if times["is_utc"].n_unique() > 1:
            raise StepFailure("only some of its times have an offset")
    except StepFailure as failure:
        cause = re.sub(r"^column \S+| in row [0-9]+|; .*", "", str(failure)).strip()
        note(
            f"kept the dates in {quoted(name)} as text, which does not sort by time: {cause}. "
            "Read them with `strptime` in the query"
        )
        return TEXT
    note(f"in {quoted(name)} read dates such as {days[-1]!r} as {dates[-1]}")
    type_name = "DATE" if clocks.is_empty() else "TIMESTAMPTZ" if times["is_utc"][0] else "TIMESTAMP"

    def moment(cell: str) -> str:
        day = f"(DATE '1970-01-01' + {_lookup(_day(cell), days, dates.cast(pl.Int32))}::INTEGER)"
        if type_name == "DATE":
            return day
        clock = _lookup(_clock(cell), clocks, times["since_midnight"])
        local = f"({day} + to_microseconds(coalesce({clock}, 0)))"
        return f"({local} AT TIME ZONE 'UTC')" if type_name == "TIMESTAMPTZ" else local

    return ColumnType(type_name, moment)


def _day(cell: str) -> str:
    return f"regexp_replace({cell}, {sql_string(DAY_AND_CLOCK)}, '\\1')"


def _clock(cell: str) -> str:
    return f"regexp_extract({cell}, {sql_string(DAY_AND_CLOCK)}, 2)"


def _lookup(text: str, keys: pl.Series, values: pl.Series) -> str:
    """A hash lookup that, unlike a join, keeps the order of the rows."""
    position = f"enum_code(try_cast({text} AS ENUM({sql_strings(keys)})))::BIGINT + 1"
    return f"list_extract('{values.to_list()}'::BIGINT[], {position})"
