"""Whole tables out of SQLite and into it. A column there can hold anything, so its cells decide its type."""

import json
import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from verbfleet.connectors.databases.sqlite import SqliteSession
from verbfleet.connectors.databases.statements import quote, with_parameters, without_semicolon
from verbfleet.connectors.databases.tables import NOT_A_SELECT, Load, TableColumn, TableName, Tables
from verbfleet.connectors.link import SOURCE_NOT_FOUND
from verbfleet.connectors.staging import Rows, SourceColumns, Spool
from verbfleet.errors import Refusal

BATCH_ROWS = 256
SOURCE = TableName(None, "verbfleet source")
ZONED = "TIMESTAMP WITH TIME ZONE"
DECLARED = {
    **{kind: kind for kind in ("BOOLEAN", "DATE", "TIME", "UUID", "BLOB")},
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), "TIMESTAMP"),
    **dict.fromkeys(("FLOAT", "DOUBLE"), "REAL"),
    ZONED: "TIMESTAMPTZ",
}
OF_TEXT = {
    "DATE": ["DATE", "TIMESTAMP", ZONED],
    "DATETIME": ["TIMESTAMP", ZONED],
    "TIMESTAMP": ["TIMESTAMP", ZONED],
    "TIMESTAMPTZ": [ZONED, "TIMESTAMP"],
    "TIME": ["TIME"],
    "UUID": ["UUID"],
    "JSON": ["JSON"],
}
"""What text may turn out to be, by the type that its column was declared with."""

_INTEGER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|BIGNUM|DECIMAL\(\d+,0\)")
_DECIMAL = re.compile(r"(?:DECIMAL|NUMERIC)(_TEXT)? ?\((\d+)(?:, ?(\d+))?\)")


class SqliteTables(Tables):
    session: SqliteSession

    def __init__(self, session: SqliteSession) -> None:
        self.session = session

    def read(self, query: str, params: Mapping[str, Any], head: int | None, spool: Spool) -> SourceColumns:
        session, query = self.session, without_semicolon(query, "sqlite")
        session.begin()
        unbound = with_parameters(query, "sqlite", "$", params, lambda _: "NULL")
        # Only a view tells the declared types of a query's columns, and only one SELECT can make a view.
        try:
            session.execute(f"CREATE TEMP VIEW {SOURCE} AS\n{unbound}")
        except Refusal as refusal:
            raise Refusal(f"{refusal.message}. {NOT_A_SELECT}", code=refusal.code) from None
        try:
            with session.guarded(), session.errors():
                cursor = session.connection.execute(query, dict(params))
                found = _spooled(cursor, head, spool)
        except Refusal as refusal:
            if "no such table" in refusal.message:
                refusal.code = SOURCE_NOT_FOUND
            raise
        declared = (self.describe(SOURCE) or {}).values()
        return [
            (name, _read_as(column.declared.upper(), classes))
            for (name, *_), column, classes in zip(cursor.description, declared, found, strict=True)
        ]

    def name_of(self, target: str) -> TableName:
        return TableName(None, target)

    def describe(self, table: TableName) -> dict[str, TableColumn] | None:
        found = self.session.execute(f"PRAGMA table_info({table})")
        return {
            row["name"]: TableColumn(
                row["type"], row["notnull"] and row["dflt_value"] is None and not row["pk"]
            )
            for row in found
        } or None

    def declare(self, rows: Rows, name: str) -> str:
        """A number that SQLite would round is kept as text, which TEXT in its type's name ensures."""
        kind = rows.types[name]
        if _INTEGER.fullmatch(kind):
            return "INTEGER" if rows.misfit(name, "BIGINT") is None else "DECIMAL_TEXT(38,0)"
        if _DECIMAL.fullmatch(kind):
            return kind if rows.misfit(name, "DOUBLE") is None else kind.replace("DECIMAL", "DECIMAL_TEXT")
        return DECLARED.get(kind, "TEXT")

    def held_as(self, declared: str, kind: str) -> str:
        """By SQLite's rules of affinity."""
        declared = declared.upper()
        number = "BIGINT" if _INTEGER.fullmatch(kind) else "DOUBLE"
        if "INT" in declared:
            return "BIGINT"
        if re.search("CHAR|CLOB|TEXT", declared):
            return ZONED if kind == ZONED else "VARCHAR"
        if declared in ("", "ANY", "BLOB"):
            is_number = number == "BIGINT" or kind in ("FLOAT", "DOUBLE") or _DECIMAL.fullmatch(kind)
            return number if is_number else kind if kind in DECLARED else "VARCHAR"
        if re.search("REAL|FLOA|DOUB", declared):
            return "DOUBLE"
        if kinds := OF_TEXT.get(declared):
            return kind if kind.startswith("TIMESTAMP") and "TIMESTAMP" in kinds[:1] else kinds[0]
        return "BOOLEAN" if declared.startswith("BOOL") else number

    def cascades_to(self, table: TableName) -> list[str]:
        found = self.session.execute(
            """SELECT DISTINCT m.name FROM sqlite_master AS m, pragma_foreign_key_list(m.name) AS k
            WHERE m.type = 'table' AND k."table" = :name COLLATE NOCASE AND m.name <> :name COLLATE NOCASE
            AND k.on_delete IN ('CASCADE', 'SET NULL', 'SET DEFAULT') ORDER BY 1""",
            {"name": table.name},
        )
        return [row["name"] for row in found]

    def begin_writing(self, key: str, loads: Sequence[Load]) -> None:
        self.session.begin()
        self.session.create_markers(str(loads[0].table.markers))

    def copy(self, table: str, load: Load) -> None:
        blobs = [place for place, kind in enumerate(load.types) if kind == "BLOB"]

        def rows() -> Iterator[list[Any]]:
            while lines := load.file.readlines(1 << 18):
                self.link.pulse()
                for row in json.loads(b"[%s]" % b",".join(lines)):
                    for place in blobs:
                        row[place] = None if row[place] is None else bytes.fromhex(row[place])
                    yield row

        names, places = ", ".join(map(quote, load.columns)), ", ".join("?" * len(load.columns))
        # OR ABORT overrules a table's own ON CONFLICT, which could drop rows without a word.
        with self.session.errors():
            self.session.connection.executemany(
                f"INSERT OR ABORT INTO {table} ({names}) VALUES ({places})", rows()
            )

    def check_constraints(self) -> None:
        """SQLite can check deferred foreign keys only by committing."""


def _spooled(cursor: sqlite3.Cursor, head: int | None, spool: Spool) -> list[set[type]]:
    """The classes of each column's cells."""
    found: list[set[type]] = [set() for _ in cursor.description]
    count = 0
    while (head is None or count < head) and (rows := cursor.fetchmany(BATCH_ROWS)):
        count += len(rows)
        columns = list(zip(*rows, strict=True))
        for classes, cells in zip(found, columns, strict=True):
            classes.update(map(type, cells))
        spool.write([f"{','.join(row)}\n".encode() for row in zip(*map(_spelled, columns), strict=True)])
    return found


def _spelled(cells: Sequence[Any]) -> list[str]:
    return [
        '"' + cell.replace('"', '""') + '"'
        if type(cell) is str
        else r"\N"
        if cell is None
        else rf"\x{cell.hex()}"
        if type(cell) is bytes
        else repr(cell)
        for cell in cells
    ]


def _read_as(declared: str, classes: set[type]) -> list[str]:
    classes = classes - {type(None)}
    decimal = _DECIMAL.fullmatch(declared)
    if decimal and (classes <= {int, float} or decimal[1]):
        digits, scale = int(decimal[2]), int(decimal[3] or 0)
        if max(scale, 1) <= digits <= 38:
            return [f"DECIMAL({digits},{scale})", "VARCHAR" if decimal[1] else "DOUBLE"]
    if declared.startswith("BOOL") and classes <= {int}:
        return ["BOOLEAN", "BIGINT"]
    if not classes:
        by_affinity = (
            ("INT", int),
            ("CHAR|CLOB|TEXT", str),
            ("BLOB", bytes),
            ("REAL|FLOA|DOUB|NUM|DEC", float),
        )
        classes = {next((kind for pattern, kind in by_affinity if re.search(pattern, declared)), str)}
    if classes == {str}:
        return [*OF_TEXT.get(declared, ()), "VARCHAR"]
    if classes <= {int, float}:
        return ["BIGINT" if classes == {int} else "DOUBLE"]
    # Text beside numbers stays text, with a warning, unless all of it spells numbers.
    return ["BLOB"] if classes == {bytes} else ["NUMERIC", "VARCHAR"]
