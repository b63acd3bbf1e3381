"""Streaming a large CSV file through DuckDB's reader, where that gives what the reader of `records` would.

The top of the file suggests each column's type, and one pass checks every cell against it. Only the columns
with a cell that does not fit take the slower `summarize`.
"""

import re
from pathlib import Path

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

SAMPLE_CHARS = 300_000
TAIL_BYTES = 65_536


def stream_regular_csv(
    connection: duckdb.DuckDBPyConnection,
    path: Path,
    top: str,
    layout: CsvLayout,
    names: list[str],
    options: TableOptions,
) -> tuple[TextSource, TextColumns] | None:
    """The file's cells and a summary of each column, or None if it has rows to drop or to mend."""
    if (
        len(names) < 2
        or options.skip_first_rows
        or options.skip_last_rows
        or _may_end_in_margin(path, layout)
    ):
        return None
    splitter = RowSplitter(layout.delimiter, len(names), options.strip_values, True, layout.body)
    cells = splitter.split(top, top.rfind("\n", 0, layout.body.offset + SAMPLE_CHARS) + 1)
    with collecting_notes():
        cells = list(map(composed_accents, cells)) if options.detect else cells
        sample = tidy_rows(dict(zip(names, cells, strict=True)), options, is_top=True)
    if not 0 < table_height(sample) == len(cells[0]):
        return None
    raw = {name: f"c{place}" for place, name in enumerate(names)}
    relation = (
        f"read_csv({sql_path(path)}, columns = {dict.fromkeys(raw.values(), 'VARCHAR')}, header = false, "
        f"skip = {layout.body.line - 1}, delim = {sql_string(layout.delimiter)}, quote = '\"', "
        "escape = '\"', auto_detect = false, strict_mode = true, compression = 'none', "
        "hive_partitioning = false, buffer_size = 8388608)"
    )
    tidy = {name: _tidy_cell(cell, options) for name, cell in raw.items()}
    checks = {name: _fit_check(name, sample[name], raw[name]) for name in names}
    texts = [name for name in names if checks[name] is None]
    doubtful = options.number_marks().doubtful_pattern()
    fits = [f"bool_and({checks[name] or _word_check(raw[name], doubtful)})" for name in names]
    odd = [f"bool_or({_odd_text(raw[name])})" for name in texts]
    try:
        first = connection.execute(f"SELECT {', '.join(tidy.values())} FROM {relation} LIMIT 3").fetchall()
        if first[: table_height(sample)] != list(zip(*(c.head(3) for c in sample.values()), strict=True)):
            return None
        source = TextSource(connection, relation, tidy)
        irregular, *found = source.select([f"bool_or({_irregular_row(names, tidy, options)})", *fits, *odd])
    except duckdb.InvalidInputException:
        return None
    unfit = [name for name, fit in zip(names, found, strict=False) if fit is False]
    suspects = [*unfit, *(name for name, is_odd in zip(texts, found[len(names) :], strict=True) if is_odd)]
    if irregular or not _note_odd_cells(source, {name: raw[name] for name in suspects}, options):
        return None
    plain = {
        name: raw[name]
        for name in names
        if name not in texts and name not in unfit and not options.missing_markers
    }
    return TextSource(connection, relation, tidy | plain), sample | source.summarize(unfit)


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


def _fit_check(name: str, sample: pl.Series, cell: str) -> str | None:
    """What a cell must meet to leave the sample's type unchanged. None where a word has made it text."""
    cells = sample.filter(~is_missing_marker(sample))
    if cells.is_empty():
        return f"{cell} IS NULL"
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
    return f"CASE WHEN {cell} IS NULL OR ({fits}) THEN true ELSE {is_missing_sql(cell)} END"


def _word_check(cell: str, doubtful: str) -> str:
    """A text column needs a closer look only if it holds a cell such as `1.200`."""
    has_mark = f"strlen({cell}) < 60 AND (contains({cell}, '.') OR contains({cell}, ','))"
    return f"CASE WHEN {has_mark} THEN NOT regexp_matches({cell}, '{doubtful}') ELSE true END"


def _odd_text(cell: str) -> str:
    """Whether `_note_odd_cells` has something to find."""
    unusual = f"nfc_normalize({cell}) <> {cell} OR regexp_matches({cell}, '[{INVISIBLE_CHARACTERS}]')"
    return (
        f"CASE WHEN prefix({cell}, ' ') AND contains({cell}, '\"') THEN true "
        f"WHEN strlen({cell}) <> length({cell}) THEN {unusual} END"
    )


def _irregular_row(names: list[str], cells: dict[str, str], options: TableOptions) -> str:
    """An empty row, a repeat of the header, or a subtotal."""
    if not options.detect:
        return "false"
    labels = sql_strings([names[0], *INNER_TOTAL_LABELS])
    return f"coalesce({', '.join(cells.values())}) IS NULL OR {cells[names[0]]} IN ({labels})"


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
