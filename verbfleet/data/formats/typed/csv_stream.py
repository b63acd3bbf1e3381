"""Streaming a large CSV file through DuckDB's reader, where that gives what the reader of `records` would.

The top of the file suggests each column's type, and one pass checks every cell against it. Only the columns
with a cell that does not fit take the slower `summarize`.
"""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import duckdb
import polars as pl

from verbfleet.data.formats.csv_layout import CsvLayout
from verbfleet.data.formats.csv_split import WHITE_SPACE, RowSplitter
from verbfleet.data.formats.margin_rows import (
    FOOTNOTE_PATTERN,
    INNER_TOTAL_LABELS,
    TOTAL_PATTERN,
    TextColumns,
    table_height,
)
from verbfleet.data.formats.tables import ACCENTS_NOTE, TableOptions, tidy_rows
from verbfleet.data.formats.typed.column_summary import TextSource, is_missing_sql
from verbfleet.data.formats.typed.column_types import TEXT_TYPES, number_type, text_type
from verbfleet.data.formats.typed.sql_text import sql_path, sql_string, sql_strings
from verbfleet.data.records.amounts import AMBIGUOUS_PATTERN, split_amounts
from verbfleet.data.records.cells import (
    INVISIBLE_CHARACTERS,
    composed_accents,
    is_missing_marker,
    note_invisible,
    type_cells,
)
from verbfleet.data.steps import collecting_notes, note

SAMPLE_CHARS = 100_000
TAIL_BYTES = 65_536
FEW_VALUES, COMPARED_COLUMNS = 12, 20
CLEAN, UNTIDY, ODD, UNFIT = 0, 1, 2, 4
"""What the check finds in a column: nothing; markers or outer spaces; other white space, invisible characters
or accents to compose; or a cell that may change its type."""


class Suggestion(NamedTuple):
    parsed_as: str
    fits: str
    """What a cell must meet, in SQL, for the column to keep that type."""

    @property
    def is_checkable(self) -> bool:
        return self.fits != "false"


class FileTop(NamedTuple):
    sample: TextColumns
    suggested: dict[str, Suggestion | None]
    """None for a column of words."""
    body_offset: int
    """In bytes."""


def read_top(
    path: Path, text: str, layout: CsvLayout, names: list[str], options: TableOptions
) -> FileTop | None:
    """The first rows, or None if either end of the file has rows to drop."""
    if (
        len(names) < 2
        or options.skip_first_rows
        or options.skip_last_rows
        or _may_end_in_margin(path, layout)
    ):
        return None
    splitter = RowSplitter(layout.delimiter, len(names), options.strip_values, True, layout.body)
    cells = splitter.split(text, text.rfind("\n", 0, layout.body.offset + SAMPLE_CHARS) + 1)
    with collecting_notes():
        cells = list(map(composed_accents, cells)) if options.detect else cells
        sample = tidy_rows(dict(zip(names, cells, strict=True)), options, is_top=True)
    if not 0 < table_height(sample) == len(cells[0]):
        return None
    suggested = {name: _suggested_type(name, sample[name], f"c{place}") for place, name in enumerate(names)}
    return FileTop(sample, suggested, len(text[: layout.body.offset].encode()))


def stream_regular_csv(
    connection: duckdb.DuckDBPyConnection,
    path: Path,
    top: FileTop,
    layout: CsvLayout,
    options: TableOptions,
    declared: Collection[str],
) -> tuple[TextSource, TextColumns] | None:
    """The file's cells and a summary of each column, or None if it has rows to drop or to mend."""
    sample, suggested, names = top.sample, top.suggested, list(top.sample)
    raw = {name: f"c{place}" for place, name in enumerate(names)}
    source = TextSource(
        connection, _reader(path, layout, raw, {}), {n: _tidy_cell(c, options) for n, c in raw.items()}
    )
    checks = [
        _typed_check(raw[name], found.fits) if found else _text_check(raw[name], sample[name], options)
        for name, found in suggested.items()
    ]
    try:
        if not _begins_with(source, sample):
            return None
        irregular, *found = source.select([f"bool_or({_irregular_row(names[0], raw, options)})", *checks])
    except duckdb.InvalidInputException:
        return None
    flags = dict(zip(names, found, strict=True))
    if flags[names[0]] and not irregular:
        [irregular] = source.select([f"bool_or({_irregular_row(names[0], source.cells, options)})"])
    if irregular or not _note_odd_cells(
        source, {name: raw[name] for name in names if flags[name] >= ODD}, options
    ):
        return None
    evidence = sample | source.summarize([name for name in names if flags[name] & UNFIT])
    if options.missing_markers:
        return source, evidence
    # DuckDB parses a clean column faster than it casts one, and a clean cell needs no tidying.
    parsed = {
        n: kind.parsed_as for n, kind in suggested.items() if kind and flags[n] == CLEAN and n not in declared
    }
    quick = {name: cell for name, cell in raw.items() if flags[name] == CLEAN}
    if options.strip_values:
        quick |= {name: f"nullif(trim({cell}), '')" for name, cell in raw.items() if flags[name] == UNTIDY}
    return TextSource(connection, _reader(path, layout, raw, parsed), {**source.cells, **quick}), evidence


def _reader(path: Path, layout: CsvLayout, raw: Mapping[str, str], types: Mapping[str, str]) -> str:
    columns = {cell: types.get(name, "VARCHAR") for name, cell in raw.items()}
    # A thread reads a buffer at a time, so a smaller file needs smaller ones to keep the cores busy.
    buffer = 8 << 20 if path.stat().st_size > 64 << 20 else 2 << 20
    return (
        f"read_csv({sql_path(path)}, columns = {columns}, header = false, skip = {layout.body.line - 1}, "
        f"delim = {sql_string(layout.delimiter)}, quote = '\"', escape = '\"', auto_detect = false, "
        f"strict_mode = true, compression = 'none', hive_partitioning = false, buffer_size = {buffer})"
    )


def _begins_with(source: TextSource, sample: TextColumns) -> bool:
    """DuckDB may count the lines above the first row in another way, if their line ends differ."""
    names = list(sample)[:COMPARED_COLUMNS]
    rows = list(zip(*(sample[name].head(3) for name in names), strict=True))
    query = (
        f"SELECT {', '.join(source.cells[name] for name in names)} FROM {source.relation} LIMIT {len(rows)}"
    )
    return source.connection.execute(query).fetchall() == rows


def _may_end_in_margin(path: Path, layout: CsvLayout) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - TAIL_BYTES, 0))
        line = file.read().decode(errors="ignore").rstrip().rpartition("\n")[2].lower()
    cells = [cell.strip('":* ') for cell in line.split(layout.delimiter)]
    is_footnote = re.match(FOOTNOTE_PATTERN, line.lstrip('" ')) is not None
    return is_footnote or not cells[0] or any(re.fullmatch(TOTAL_PATTERN, cell) for cell in cells)


def _tidy_cell(cell: str, options: TableOptions) -> str:
    """Trimming with a set of characters is slow, so only the cells that may need it get it."""
    tidied = f"nullif(trim({cell}, {sql_string(WHITE_SPACE)}), '')" if options.strip_values else cell
    if options.detect:
        tidied = f"nfc_normalize({tidied})"
    padded = " OR ".join([f"{cell} < '!'", *(f"suffix({cell}, '{space}')" for space in " \t\n\r\v\f")])
    tidied = f"CASE WHEN {padded} OR strlen({cell}) <> length({cell}) THEN {tidied} ELSE {cell} END"
    if options.missing_markers:
        return f"CASE WHEN {tidied} NOT IN ({sql_strings(options.missing_markers)}) THEN {tidied} END"
    return tidied


def _suggested_type(name: str, sample: pl.Series, cell: str) -> Suggestion | None:
    cells = sample.filter(~is_missing_marker(sample))
    if cells.is_empty():
        return Suggestion("VARCHAR", "false")
    with collecting_notes():
        is_number = type_cells(cells).dtype != pl.String
        kind = number_type(name, cells) if is_number else text_type(name, cells)
    # Unless some number shows that the point is the decimal mark, a later cell must decide it.
    shows_point = (cells.str.contains(".", literal=True) & ~cells.str.contains(AMBIGUOUS_PATTERN)).any()
    if kind.name == "BIGINT":
        fits = f"try_cast({cell} AS BIGINT)::VARCHAR = {cell}"
    elif kind.via and shows_point and (scale := int(re.findall("[0-9]+", kind.via)[1])) < 11:
        fits = f"regexp_full_match({cell}, '-?(?:0|[1-9][0-9]{{0,{17 - scale}}})(?:\\.[0-9]{{0,{scale}}})?')"
    elif kind.name == "DOUBLE" and shows_point and cells.str.contains("[eE]|\\.[0-9]{11}").any():
        fits = (
            f"regexp_full_match({cell}, '-?(?:0|[1-9][0-9]{{0,15}})(?:\\.[0-9]*)?(?:[eE][+-]?[0-9]{{1,2}})?')"
        )
        if not cells.str.contains("[eE]").any():
            fits += f" AND strlen(ltrim(replace({cell}, '.', ''), '-0')) <= 17"
    elif kind.name == "DATE":
        fits = f"strlen({cell}) = 10 AND try_cast({cell} AS DATE)::VARCHAR = {cell}"
    elif kind.name in TEXT_TYPES:
        pattern = TEXT_TYPES[kind.name].replace("{1,9}", "{1,6}")
        day = f"try_cast(left({cell}, 10) AS DATE) >= '0001-01-01' AND " if "STAMP" in kind.name else ""
        fits = f"{day}regexp_full_match({cell}, '{pattern}')"
    elif is_number or not (split_amounts(cells).digits.is_null() | cells.str.contains("^-?0[0-9]")).any():
        fits = "false"
    else:
        return None
    return Suggestion(kind.via or kind.name if kind.name == "DATE" or is_number else "VARCHAR", fits)


def _typed_check(cell: str, fits: str) -> str:
    other = f"WHEN {is_missing_sql(cell)} THEN {UNTIDY} ELSE {UNFIT}"
    return f"bit_or(CASE WHEN {cell} IS NULL OR ({fits}) THEN {CLEAN} {other} END)"


def _text_check(cell: str, sample: pl.Series, options: TableOptions) -> str:
    """A text column can change only by a cell such as `1.200`, which may have to be respelled."""
    usual = sample.filter(sample.str.contains("^[A-Za-z][A-Za-z0-9 _-]*$")).unique(maintain_order=True)
    is_usual = f" OR {cell} IN ({sql_strings(usual)})" if 0 < len(usual) <= FEW_VALUES else ""
    doubtful = f"regexp_matches(trim({cell}), '{options.number_marks().doubtful_pattern()}')"
    unusual = f"regexp_matches({cell}, '[\t-\r\x85\u2028\u2029{INVISIBLE_CHARACTERS}]|^ +\"')"
    trimmed = f"trim({cell})"
    return f"""bit_or(CASE WHEN {cell} IS NULL{is_usual} THEN {CLEAN}
        WHEN CASE WHEN contains({cell}, '.') OR contains({cell}, ',') THEN {doubtful} END THEN {UNFIT}
        WHEN strlen({cell}) <> length({cell})
            THEN CASE WHEN nfc_normalize({cell}) <> {cell} OR {unusual} THEN {ODD} ELSE {UNTIDY} END
        WHEN {cell} < '!' OR right({cell}, 1) < '!'
            THEN CASE WHEN {trimmed} < '#' OR right({trimmed}, 1) < '!' THEN {ODD} ELSE {UNTIDY} END
        ELSE {CLEAN} END)"""


def _irregular_row(first: str, cells: Mapping[str, str], options: TableOptions) -> str:
    """An empty row, a repeat of the header, or a subtotal."""
    if not options.detect:
        return "false"
    labels = sql_strings([first, *INNER_TOTAL_LABELS])
    return f"coalesce({', '.join(cells.values())}) IS NULL OR {cells[first]} IN ({labels})"


def _note_odd_cells(source: TextSource, raw: dict[str, str], options: TableOptions) -> bool:
    """False if a quote follows spaces, where DuckDB keeps text and `scan_rows` opens a quoted cell."""
    checks = [
        f"(bool_or(regexp_matches({cell}, '^ +\"')), bool_or(nfc_normalize({cell}) <> {cell}), "
        f"min({cell}) FILTER (regexp_matches({cell}, '[{INVISIBLE_CHARACTERS}]')))"
        for cell in raw.values()
    ]
    for name, (is_quoted, is_decomposed, invisible) in zip(
        raw, source.select(checks) if raw else (), strict=True
    ):
        if is_quoted:
            return False
        if is_decomposed and options.detect:
            note(ACCENTS_NOTE)
        note_invisible(name, pl.Series([invisible], dtype=pl.String))
    return True
