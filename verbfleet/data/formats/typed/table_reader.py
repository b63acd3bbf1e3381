"""Delimited text and sheets as typed rows.

A small table is read whole. A large file that is plain goes straight to Parquet, one that is regular streams
through DuckDB's reader, and any other goes through the reader of `records` a block at a time. All are typed
by `column_types`.
"""

import codecs
import re
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

import duckdb
import polars as pl

from verbfleet.data.formats.csv_layout import CsvLayout
from verbfleet.data.formats.csv_split import MAX_ROW_CHARS, RowSplitter, TextPlace
from verbfleet.data.formats.encodings import undecodable
from verbfleet.data.formats.headers import is_figure, name_columns, note_figures_in_header
from verbfleet.data.formats.margin_rows import (
    MAX_FOOTNOTES,
    ColumnTotal,
    TextColumns,
    drop_footnotes,
    ends_in_totals,
    note_inner_totals,
    slice_table,
    table_height,
)
from verbfleet.data.formats.tables import (
    TableOptions,
    TextTable,
    compose_accents,
    layout_of,
    tidy_rows,
    tidy_table,
)
from verbfleet.data.formats.typed.column_summary import TextSource, declared_types, infer_types, typed_select
from verbfleet.data.formats.typed.csv_stream import read_top, stream_regular_csv
from verbfleet.data.formats.typed.plain_csv import convert_plain_csv
from verbfleet.data.formats.typed.sql_text import sql_path
from verbfleet.data.records.cells import note_invisible
from verbfleet.data.steps import StepFailure, collecting_notes, note

BLOCK_BYTES = 8 << 20


@dataclass
class TableReader:
    connection: duckdb.DuckDBPyConnection
    options: TableOptions
    types: Mapping[str, str]
    scratch: Path

    def new_file(self) -> Path:
        return self.scratch / f"read-{uuid.uuid4().hex}"

    def whole(self, table: TextTable, path: Path | None) -> str:
        self.options = table.options
        columns = tidy_table(table)
        if not columns:
            raise StepFailure("the file holds no data: it has no rows and no header")
        if not table_height(columns) and not self.types:
            note("with no rows to go by, every column is VARCHAR; `types` declares others")
        source = self._source([self._write(columns)], list(columns))
        if path:
            source = replace(source, place=partial(_line_of, path, table.first_line))
        return self._select(source, columns)

    def streamed(self, path: Path) -> str | Path:
        blocks = _text_blocks(path)
        text = next(blocks)
        layout = layout_of(text, self.options)
        self.options = options = self.options._replace(delimiter=layout.delimiter)
        if options.detect:
            layout = layout._replace(header=compose_accents(layout.header, [])[0])
            if not options.column_names:
                note_figures_in_header(layout.header)
        with collecting_notes():
            names = list(name_columns(layout.header, [pl.Series([""])] * len(layout.header)))
        if not names:
            raise StepFailure("the file holds no data: it has no rows and no header")
        declared = declared_types(self.connection, names, options, self.types)
        top = read_top(path, text, layout, names, options)
        if top and not declared:
            if convert_plain_csv(path, layout, top, options, parquet := self.new_file()):
                return parquet
            parquet.unlink(missing_ok=True)
        found = top and stream_regular_csv(self.connection, path, top, layout, options, declared)
        source, evidence = found or self._in_blocks(chain([text], blocks), layout, names)
        evidence = name_columns(layout.header, list(evidence.values()))
        return self._select(replace(source, place=partial(_line_of, path, layout.body.line)), evidence)

    def _select(self, source: TextSource, evidence: TextColumns) -> str:
        declared = declared_types(self.connection, list(evidence), self.options, self.types)
        return typed_select(source, infer_types(source, evidence, self.options, declared))

    def _write(self, columns: TextColumns) -> Path:
        for name, column in columns.items():
            note_invisible(name, column)
        part = self.new_file()
        frame = pl.DataFrame({f"c{place}": column for place, column in enumerate(columns.values())})
        with part.open("wb") as file:
            frame.write_parquet(file, compression="lz4", statistics=False)
        return part

    def _source(self, parts: list[Path], names: list[str]) -> TextSource:
        relation = f"read_parquet([{', '.join(map(sql_path, parts))}], hive_partitioning = false)"
        return TextSource(self.connection, relation, {name: f"c{place}" for place, name in enumerate(names)})

    def _in_blocks(
        self, blocks: Iterator[str], layout: CsvLayout, names: list[str]
    ) -> tuple[TextSource, TextColumns]:
        """The last rows are held back until the end, since they may be footnotes or totals."""
        options, parts, height, nulls = self.options, [], 0, 0
        held: TextColumns = {name: pl.Series(dtype=pl.String) for name in names}
        for number, cells in enumerate(_split_blocks(blocks, layout, options)):
            columns = tidy_rows(dict(zip(names, cells, strict=True)), options, is_top=not number)
            held = {name: held[name].alias("").append(columns[name].alias("")) for name in names}
            ready = slice_table(held, last=options.skip_last_rows + MAX_FOOTNOTES + 1)
            held = slice_table(held, first=table_height(ready))
            if options.detect and not options.skip_last_rows:
                note_inner_totals(ready[names[0]], height)
            parts.append(self._write(ready))
            height, nulls = height + table_height(ready), nulls + ready[names[0]].null_count()
        held = slice_table(held, last=options.skip_last_rows)
        if options.detect and not options.skip_last_rows:
            held = drop_footnotes(held)
            first = held[names[0]]
            note_inner_totals(first.head(-1), height)
            totals = partial(self._column_totals, parts, held)
            if ends_in_totals(held, height + len(first), nulls + first.null_count(), totals):
                held = slice_table(held, last=1)
        source = self._source([*parts, self._write(held)], names)
        return source, source.summarize(names)

    def _column_totals(self, parts: list[Path], tail: TextColumns) -> dict[str, ColumnTotal]:
        names = list(tail)
        above, last = (
            [*parts, self._write(slice_table(tail, last=1))],
            [self._write(slice_table(tail, table_height(tail) - 1))],
        )
        source = self._source(above + last, names)
        figures = [name for name, cells in tail.items() if is_figure(cells[-1] or "")]
        with collecting_notes():
            kept = declared_types(self.connection, names, self.options, {})
            types = infer_types(source, source.summarize(figures), self.options, kept)
        numbers = {
            name: f"try_cast({kind.value(source.cells[name])} AS DOUBLE)"
            for name, kind in types.items()
            if name not in kept and (kind.is_number or kind.name == "VARCHAR")
        }
        sums = self._source(above, names).select(
            [f"[fsum({value}), count({value})]" for value in numbers.values()] or ["1"]
        )
        lasts = self._source(last, names).select(list(numbers.values()) or ["1"])
        return {
            name: ColumnTotal(lasts[place], sums[place][0] or 0.0, int(sums[place][1]))
            for place, name in enumerate(numbers)
            if sums[place][1] or types[name].is_number
        }


def _text_blocks(path: Path) -> Iterator[str]:
    decoder, lines = codecs.getincrementaldecoder("utf-8")(), 0
    with path.open("rb") as file:
        while data := file.read(BLOCK_BYTES):
            try:
                yield decoder.decode(data, final=not file.peek(1))
            except UnicodeDecodeError as error:
                raise undecodable(error, lines) from None
            lines += data.count(b"\n")


def _split_blocks(
    blocks: Iterator[str], layout: CsvLayout, options: TableOptions
) -> Iterator[list[pl.Series]]:
    """A row is split only once the longest that it may be has been read, so none is ever cut."""
    splitter = RowSplitter(
        layout.delimiter, len(layout.header), options.strip_values, not options.detect, layout.body
    )

    def split(text: str, end: int | None) -> list[pl.Series]:
        cells = splitter.split(text, end)
        return compose_accents([], cells)[1] if options.detect and not text.isascii() else cells

    text = ""
    for block in blocks:
        text += block
        limit = max(len(text) - MAX_ROW_CHARS - 2, 0)
        end = text.rfind("\n", 0, limit) + 1 or limit
        if end > splitter.place.offset:
            yield split(text, end)
            text, splitter.place = text[splitter.place.offset :], TextPlace(0, splitter.place.line)
    yield split(text, None)
    splitter.report()


def _line_of(path: Path, first_line: int, row: int, cell: str) -> str:
    """Skipped lines and quoted line breaks put a row further down than its number says."""
    start, wanted = first_line + row - 1, re.split('["\r\n]', cell)[0]
    with path.open(encoding="utf-8") as file:
        lines = (number for number, line in islice(enumerate(file, 1), start - 1, None) if wanted in line)
        return next((f"line {number}" for number in lines), f"row {row}")
