"""Typing a table of text that DuckDB reads, from a summary that covers every cell in bounded memory."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, groupby
from typing import Any

import duckdb
import polars as pl

from verbfleet.data.formats.margin_rows import TextColumns
from verbfleet.data.formats.tables import TableOptions
from verbfleet.data.formats.typed.column_types import TEXT, TEXT_TYPES, ColumnType, column_types
from verbfleet.data.formats.typed.spelled_dates import spelled_date_type
from verbfleet.data.formats.typed.sql_text import sql_name, sql_string, sql_strings, sql_type
from verbfleet.data.records.amounts import AMOUNT_PATTERN, ZERO_DASH_PATTERN
from verbfleet.data.records.cells import INVISIBLE_CHARACTERS, MISSING_MARKERS
from verbfleet.data.records.columns import CellFailure, find_column, quoted
from verbfleet.data.records.lookups import lookalikes
from verbfleet.data.records.values import Records
from verbfleet.data.records.views import LONGEST_MARKER
from verbfleet.data.steps import note

SUMMARY_CELLS = 10_000
"""A summary repeats each shape in proportion, since some rules go by what most cells are."""
WORD_BUCKETS = 512
MOST_CATEGORIES = 300
LONGEST_FIGURE = 80


@dataclass(frozen=True)
class TextSource:
    """A relation, and the SQL of each column's cells in it: trimmed text, or null."""

    connection: duckdb.DuckDBPyConnection
    relation: str
    cells: Mapping[str, str]
    place: Callable[[int, str], str] = lambda row, _: f"row {row}"
    """Where a row and its cell stand in the file, for messages."""

    def select(self, expressions: Sequence[str]) -> tuple[Any, ...]:
        return self.connection.execute(f"SELECT {', '.join(expressions)} FROM {self.relation}").fetchall()[0]

    def first_cell(self, name: str, condition: str) -> tuple[str, str] | None:
        """The first `cell` of the column that meets the condition, and its place."""
        numbered = f"SELECT row_number() OVER () AS position, {self.cells[name]} AS cell FROM {self.relation}"
        found = self.connection.execute(f"FROM ({numbered}) WHERE {condition} LIMIT 1").fetchall()
        return (found[0][1], self.place(*found[0])) if found else None

    def summarize(self, names: Sequence[str]) -> TextColumns:
        """For each column, the least and greatest cell of each shape, such as `9,999.99`.

        Those two show a leading zero, an overflow or a wrong date wherever in the file it is.
        """
        if not names:
            return {}
        cells = ", ".join(self.cells[name] for name in names)
        pairs = f"SELECT unnest(range({len(names)})) AS place, unnest([{cells}]) AS cell FROM {self.relation}"
        summaries = summarize_cells(self.connection, pairs)
        return {name: summaries.get(place, pl.Series(dtype=pl.String)) for place, name in enumerate(names)}


def is_missing_sql(cell: str) -> str:
    return f"lower({cell}) IN ({sql_strings(MISSING_MARKERS)})"


def summarize_cells(connection: duckdb.DuckDBPyConnection, pairs: str) -> dict[int, pl.Series]:
    """`TextSource.summarize` for a query of `place` and `cell`."""
    times = sql_string("|".join(TEXT_TYPES.values()))
    figure = sql_string(f"{AMOUNT_PATTERN}|{ZERO_DASH_PATTERN}")
    # The first four cases only spare the commonest cells the slow patterns below them.
    shape = f"""CASE
        WHEN regexp_full_match(cell, '-?[0-9]+(?:\\.[0-9]*)?')
            THEN hash(strlen(cell), instr(cell, '.'), prefix(cell, '-'))
        WHEN strlen(cell) = 10 AND try_cast(cell AS DATE)::VARCHAR = cell THEN 1::UBIGINT
        WHEN strlen(cell) <= {LONGEST_MARKER} AND {is_missing_sql("cell")} THEN 2::UBIGINT
        WHEN strlen(cell) = length(cell) AND cell >= 'A' AND right(cell, 1) >= 'A'
            AND (strlen(cell) > 5 OR lower(cell) NOT IN ('true', 'false'))
            AND NOT regexp_matches(cell, '[0-9]') THEN 4 + hash(cell) % {WORD_BUCKETS}
        WHEN regexp_full_match(cell, {times}) THEN hash(
            strlen(cell), instr(cell, '.'), regexp_matches(cell, '.{{16}}[-+ZU]'), cell >= 'A',
            try_cast(left(cell, 10) AS DATE) IS NULL, regexp_matches(cell, '\\.[0-9]{{6}}0*[1-9]'))
        WHEN strlen(cell) <= {LONGEST_FIGURE} AND regexp_matches(cell, {figure})
            THEN hash(translate(cell, '012345678', '999999999'))
        WHEN regexp_matches(cell, '[{INVISIBLE_CHARACTERS}]') THEN 3::UBIGINT
        ELSE 4 + hash(cell) % {WORD_BUCKETS} END"""
    groups = connection.execute(
        f"SELECT place, left(min(cell), 1000), left(max(cell), 1000), count(*) "
        f"FROM ({pairs}) WHERE cell IS NOT NULL GROUP BY place, {shape} ORDER BY place, 4 DESC, 2"
    ).fetchall()
    summaries = {}
    for place, shapes in groupby(groups, key=lambda group: group[0]):
        rows = list(shapes)
        step = max(1.0, sum(row[3] for row in rows) / SUMMARY_CELLS)
        cells: list[str] = []
        for _, least, greatest, size in rows:
            cells += [least] * max(round(size / step) - 1, 1) + [greatest] * (size > 1)
        summaries[place] = pl.Series(cells, dtype=pl.String)
    return summaries


def declared_types(
    connection: duckdb.DuckDBPyConnection,
    names: Sequence[str],
    options: TableOptions,
    types: Mapping[str, str],
) -> dict[str, str]:
    """`types` and `text_columns`, checked, by the columns' own names."""
    columns = Records(dict.fromkeys(names, pl.Series()), 1)
    wanted = dict.fromkeys(options.text_columns, "VARCHAR") | dict(types)
    return {find_column(columns, name): sql_type(connection, name, text) for name, text in wanted.items()}


def infer_types(
    source: TextSource, evidence: TextColumns, options: TableOptions, declared: Mapping[str, str]
) -> dict[str, ColumnType]:
    """Each column's type, from its summary or all its cells. A declared type must fit every cell."""
    open_columns = {name: cells for name, cells in evidence.items() if declared.get(name) != "VARCHAR"}
    try:
        types = column_types(open_columns, options.number_marks())
    except CellFailure as failure:
        found = source.first_cell(failure.column, f"cell = {sql_string(failure.cell)}")
        raise CellFailure(
            failure.column, failure.cell, found[1] if found else "a row", failure.fault
        ) from None
    for name, cells in open_columns.items():
        if types[name] == TEXT and options.detect:
            types[name] = spelled_date_type(
                source.connection, source.relation, source.cells[name], name, cells
            )
        if name in declared:
            types[name] = checked_type(source, name, declared[name], types[name])
    for name, cells in evidence.items():
        if types.setdefault(name, TEXT).name == "VARCHAR":
            note_lookalikes(name, cells)
    return {name: types[name] for name in evidence}


def checked_type(source: TextSource, name: str, declared: str, inferred: ColumnType) -> ColumnType:
    """DuckDB would round `1.5` to an integer and drop a time's offset, so those are refused too."""
    is_respelled = ColumnType(declared).is_number or not inferred.is_number
    wanted = ColumnType(declared, inferred.plain if is_respelled else str)
    plain, value = wanted.plain("cell"), wanted.value("cell")
    faults = [f"{value} IS NULL"]
    if wanted.is_number and declared not in ("DOUBLE", "FLOAT"):
        faults.append(f"try_cast({value} AS VARCHAR)::DOUBLE <> try_cast({plain} AS DOUBLE)")
    if declared == "DATE":
        faults.append(f"try_cast({plain} AS TIMESTAMPTZ) <> {value}::TIMESTAMPTZ")
    if re.fullmatch("TIMESTAMP(_..?)?", declared) and inferred.name == "TIMESTAMPTZ":
        faults.append(f"try_cast({plain} AS TIMESTAMPTZ) <> {value}::TIMESTAMPTZ")
    if found := source.first_cell(name, f"NOT {is_missing_sql('cell')} AND ({' OR '.join(faults)})"):
        raise CellFailure(
            name,
            *found,
            f"does not fit the declared type {declared}. Correct the cell, list it in `missing_markers`, or "
            "declare VARCHAR in `types` and convert the column in the query",
        )
    return wanted


def typed_select(source: TextSource, types: Mapping[str, ColumnType]) -> str:
    columns = [
        f"{kind.value(source.cells[name])} AS {sql_name(new)}"
        for (name, kind), new in zip(types.items(), distinct_names(list(types)), strict=True)
    ]
    return f"SELECT {', '.join(columns)} FROM {source.relation}"


def distinct_names(names: Sequence[str]) -> list[str]:
    """SQL ignores letter case in names, so `id` beside `ID` needs another."""
    taken, seen, result = {name.lower() for name in names}, set(), []
    for name in names:
        new = name
        if name.lower() in seen:
            new = next(f"{name}_{n}" for n in count(1) if f"{name}_{n}".lower() not in taken)
            note(
                f"renamed the column {quoted(name)} to {quoted(new)}, since SQL ignores letter case in names"
            )
        seen.add(name.lower())
        taken.add(new.lower())
        result.append(new)
    return result


def note_lookalikes(name: str, cells: pl.Series) -> None:
    """A query takes `north` and `NORTH` for two categories, and unlike a node it cannot say so."""
    distinct = cells.drop_nulls().unique(maintain_order=True)
    if len(distinct) <= MOST_CATEGORIES and (pair := lookalikes(distinct, distinct)):
        note(f"in {quoted(name)}, {pair} look alike but are spelled differently, so they are not equal")
