"""JSON and JSON Lines as typed rows: objects become STRUCTs and arrays LISTs.

DuckDB finds the structure of all the rows. Numbers and strings are then typed from a summary of all their
values: `19.99` is a DECIMAL and `"2026-01-31"` a DATE, but `"42"` stays text.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from verbfleet.data.formats.encodings import decode_text
from verbfleet.data.formats.files import json_rows
from verbfleet.data.formats.json_files import finite_or_null, require_shallow
from verbfleet.data.formats.typed.column_summary import (
    TextSource,
    checked_type,
    declared_types,
    distinct_names,
    note_lookalikes,
    summarize_cells,
)
from verbfleet.data.formats.typed.column_types import TEXT, ColumnType, column_types, number_type, text_type
from verbfleet.data.formats.typed.sql_text import sql_name, sql_path, sql_string
from verbfleet.data.formats.typed.table_reader import TableReader
from verbfleet.data.ports import kind_of
from verbfleet.data.records.amounts import NumberMarks, split_amounts
from verbfleet.data.records.cells import (
    composed_accents,
    is_missing_marker,
    note_invisible,
)
from verbfleet.data.records.columns import quoted
from verbfleet.data.steps import StepFailure, note

MOST_STRUCT_FIELDS = 500
"""An object with more keys is a map from ids, and stays JSON."""
MOST_COLUMNS = 10_000
MAX_OBJECT_BYTES = 1 << 24
NUMBER_KINDS = ("BIGINT", "UBIGINT", "HUGEINT", "DOUBLE")

Structure = Any
"""As `json_structure` gives it: an object, a list of one structure, or the name of a type."""


def json_query(reader: TableReader, path: Path, file_format: str, is_small: bool, head: int | None) -> str:
    with path.open("rb") as file:
        top = file.read(1 << 20)
    is_array = top.lstrip().startswith(b"[")
    # The head of JSON Lines has been cut from the file, perhaps within a line.
    if is_small or not (is_array or (is_by_line(top) and head is None)):
        path, is_array = _as_json_lines(path, file_format, head, reader.new_file()), False
    layout = "array" if is_array else "newline_delimited"
    file_sql = (
        f"{sql_path(path)}, format = '{layout}', compression = 'uncompressed', hive_partitioning = false, "
        f"maximum_object_size = {MAX_OBJECT_BYTES}"
    )
    try:
        return _typed_rows(reader, file_sql, "" if head is None else f" LIMIT {head}")
    except (duckdb.InvalidInputException, duckdb.ConversionException) as error:
        if "maximum_object_size" in str(error):
            raise StepFailure(
                f"a row of the file is longer than the limit of {MAX_OBJECT_BYTES:,} bytes"
            ) from None
        cause = re.sub(r'^[^:]*: | in file "[^"]*",?|\s*Try .*', "", str(error).splitlines()[0])
        raise StepFailure(f"the file is not valid JSON for a table: {cause[:300]}") from None


def is_by_line(top: bytes) -> bool:
    """Whether the JSON is an object per line, so that its first lines are its first rows."""
    return re.match(rb"(?:\xef\xbb\xbf)?\s*\{[^\n]*\}\s*\n\s*\{", top) is not None


def _as_json_lines(path: Path, file_format: str, head: int | None, target: Path) -> Path:
    """Read as `records` reads it, which finds the rows in an answer such as `{"data": [...]}`."""
    rows = json_rows(decode_text(path.read_bytes(), "utf-8"), file_format, head)
    if not isinstance(rows, list):
        raise StepFailure(f"a dataset takes a list of objects, not {kind_of(rows)}")
    with target.open("w", encoding="utf-8") as file:
        for number, row in enumerate(rows, 1):
            if not isinstance(row, dict):
                raise StepFailure(f"a dataset takes a list of objects, but item {number} is {kind_of(row)}")
            file.write(json.dumps(row, ensure_ascii=False) + "\n")
    return target


def _typed_rows(reader: TableReader, file_sql: str, limit: str) -> str:
    connection = reader.connection
    objects = f"(FROM read_json_objects({file_sql}){limit})"
    # Merging structures holds its rows in memory, so it gets one row of each. Their order decides that of
    # the columns, so it is fixed, with the file's first row leading.
    examples = f"SELECT any_value(json) AS json, json_structure(json) AS shape FROM {objects} GROUP BY shape"
    first = f"SELECT json, NULL AS shape FROM {objects} LIMIT 1"
    merged = "json_structure(to_json(list(json ORDER BY shape NULLS FIRST))) -> 0"
    found = connection.execute(f"SELECT {merged} FROM (({first}) UNION ALL ({examples}))").fetchall()[0][0]
    structure = json.loads(found or "null")
    if not isinstance(structure, dict):
        raise StepFailure("the file holds no data, or not a list of objects, so it names no columns")
    if len(structure) > MOST_COLUMNS:
        raise StepFailure(
            f"the rows have {len(structure):,} different keys, and the limit is {MOST_COLUMNS:,}"
        )
    require_shallow([structure])
    structure = {name: _readable(name, member) for name, member in structure.items()}
    members = dict(zip(distinct_names(list(structure)), structure.values(), strict=True))
    if list(members) == list(structure):
        columns = ", ".join(f"{sql_name(name)}: {sql_string(_type_sql(m))}" for name, m in members.items())
        relation = f"(FROM read_json({file_sql}, records = true, columns = {{{columns}}}){limit})"
    else:
        picked = map(_member_sql, structure, members, members.values())
        relation = f"(SELECT {', '.join(picked)} FROM {objects})"
    source = TextSource(connection, relation, {name: f"{sql_name(name)}::VARCHAR" for name in members})
    declared = declared_types(connection, list(members), reader.options, reader.types)
    leaves = [
        leaf for name, member in members.items() for leaf in _leaves(member, (name,), sql_name(name), 0)
    ]
    lists = ", ".join(
        f"[{{place: {place}, cell: leaf}} FOR leaf IN {sql}]" for place, (_, _, sql) in enumerate(leaves)
    )
    summaries = (
        summarize_cells(connection, f"SELECT unnest(flatten([{lists}]), recursive := true) FROM {relation}")
        if leaves
        else {}
    )
    types = {
        path: _leaf_type(path, kind, summaries.get(place, pl.Series(dtype=pl.String)))
        for place, (path, kind, _) in enumerate(leaves)
    }
    values = {}
    for name, member in members.items():
        kind = types.get((name,)) if isinstance(member, str) else None
        if name in declared:
            values[name] = _declared_value(source, name, member, declared[name], kind or TEXT)
        elif kind:
            values[name] = kind.value(sql_name(name))
        else:
            values[name] = f"try_cast({sql_name(name)} AS {_type_sql(member, (name,), types)})"
    selected = ", ".join(f"{value} AS {sql_name(name)}" for name, value in values.items())
    return f"SELECT {selected} FROM {relation}"


def _member_sql(key: str, name: str, member: Structure) -> str:
    pointer = sql_string("/" + key.replace("~", "~0").replace("/", "~1"))
    text = (
        f"json_extract_string(json, {pointer})"
        if isinstance(member, str) and member != "JSON"
        else f"json_extract(json, {pointer})"
    )
    return f"{text}::{_type_sql(member)} AS {sql_name(name)}"


def _declared_value(source: TextSource, name: str, member: Structure, declared: str, kind: ColumnType) -> str:
    if isinstance(member, str):
        return checked_type(source, name, declared, kind).value(source.cells[name])
    raise StepFailure(f"`types` names {quoted(name)}, which holds lists or objects; cast it in the query")


def _readable(name: str, member: Structure) -> Structure:
    """The structure, with JSON in the place of an object that no STRUCT can hold."""
    if isinstance(member, list):
        return [_readable(name, member[0])]
    if not isinstance(member, dict):
        return member
    names = {key.lower() for key in member if key and "\0" not in key}
    if not len(member) == len(names) <= MOST_STRUCT_FIELDS:
        note(
            f"kept objects in {quoted(name)} as JSON, since their keys are too many or too alike for a STRUCT"
        )
        return "JSON"
    return {key: _readable(name, item) for key, item in member.items()}


def _type_sql(
    member: Structure, path: tuple[str, ...] = (), types: dict[tuple[str, ...], ColumnType] | None = None
) -> str:
    """With no `types`, numbers and strings are read as text."""
    if isinstance(member, list):
        return _type_sql(member[0], (*path, ""), types) + "[]"
    if isinstance(member, dict):
        fields = (f"{sql_name(key)} {_type_sql(item, (*path, key), types)}" for key, item in member.items())
        return f"STRUCT({', '.join(fields)})"
    return str(member) if member in ("JSON", "BOOLEAN") else (types or {}).get(path, TEXT).name


def _leaves(
    member: Structure, path: tuple[str, ...], sql: str, depth: int
) -> Iterator[tuple[tuple[str, ...], str, str]]:
    """Each number's or string's path and kind, and the SQL of the list of its values in a row."""
    if isinstance(member, list):
        for leaf, kind, values in _leaves(member[0], (*path, ""), f"item{depth}", depth + 1):
            yield leaf, kind, f"flatten(list_transform({sql}, lambda item{depth}: {values}))"
    elif isinstance(member, dict):
        for key, item in member.items():
            yield from _leaves(item, (*path, key), f"struct_extract({sql}, {sql_string(key)})", depth)
    elif member == "VARCHAR" or member in NUMBER_KINDS:
        yield path, member, f"[{sql}]"
    elif member == "JSON" and len(path) == 1:
        note(f"{quoted(path[0])} mixes kinds of value, so it stays JSON; cast it in the query")


def _leaf_type(path: tuple[str, ...], kind: str, texts: pl.Series) -> ColumnType:
    name, cells = ".".join(filter(None, path)), texts.filter(~is_missing_marker(texts))
    if kind in NUMBER_KINDS:
        for special in set(texts.filter(texts.str.contains("(?i)nan|inf"))):
            finite_or_null(float(special))
        return number_type(name, cells)
    note_invisible(name, cells)
    note_lookalikes(name, composed_accents(cells) if len(path) == 1 else cells)
    found = text_type(name, cells)
    if found != TEXT and found.name != "BOOLEAN":
        return found
    if len(path) > 1 or cells.is_empty():
        return TEXT
    if (split_amounts(cells).unit.fill_null("") != "").any() and (
        money := column_types({name: texts}, NumberMarks())[name]
    ).is_number:
        return money
    return ColumnType("VARCHAR", lambda cell: f"nfc_normalize({cell})")
