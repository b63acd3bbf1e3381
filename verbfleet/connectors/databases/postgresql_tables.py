"""Whole tables out of PostgreSQL and into it, by COPY."""

import re
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

from psycopg import sql

from verbfleet.connectors.databases.postgresql import PostgresSession
from verbfleet.connectors.databases.statements import quote, with_parameters, without_semicolon
from verbfleet.connectors.databases.tables import NOT_A_SELECT, Load, TableColumn, TableName, Tables
from verbfleet.connectors.staging import MISFIT, Rows, SourceColumns, Spool
from verbfleet.errors import Refusal

MAX_NAME_BYTES = 63
CHUNK_BYTES = 1 << 20
CSV = r"FORMAT csv, NULL '\N'"

TYPES = {
    "boolean": "BOOLEAN",
    "smallint": "SMALLINT",
    "integer": "INTEGER",
    "bigint": "BIGINT",
    "real": "FLOAT",
    "double precision": "DOUBLE",
    "date": "DATE",
    "time without time zone": "TIME",
    "time with time zone": "TIME WITH TIME ZONE",
    "timestamp without time zone": "TIMESTAMP",
    "timestamp with time zone": "TIMESTAMP WITH TIME ZONE",
    "interval": "INTERVAL",
    "uuid": "UUID",
    "bytea": "BLOB",
    "text": "VARCHAR",
    "json": "JSON",
    "jsonb": "JSON",
}
"""DuckDB's type for each of PostgreSQL's. Any other, but for `numeric` and arrays, travels as text."""
DECLARED = {
    **{kind: declared for declared, kind in TYPES.items()},
    **dict.fromkeys(("TINYINT", "UTINYINT"), "smallint"),
    "USMALLINT": "integer",
    "UINTEGER": "bigint",
    **dict.fromkeys(("UBIGINT", "HUGEINT", "UHUGEINT", "BIGNUM"), "numeric"),
    **dict.fromkeys(("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), "timestamp without time zone"),
}

_NUMBER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|BIGNUM|FLOAT|DOUBLE|DECIMAL\(.*\)")
_PART = r'"(?:[^"]|"")+"|[^.]+'
_COLUMNS = """
    SELECT a.attname AS name,
        CASE t.typtype WHEN 'd' THEN format_type(t.typbasetype, t.typtypmod)
            ELSE format_type(a.atttypid, a.atttypmod) END AS declared,
        a.attnotnull AND NOT a.atthasdef AND a.attidentity = '' AND t.typdefault IS NULL AS required
    FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
    WHERE a.attrelid = to_regclass(:table) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum"""
_CASCADES = """SELECT DISTINCT conrelid::regclass::text AS name FROM pg_catalog.pg_constraint
    WHERE confrelid = to_regclass(:table) AND conrelid <> confrelid AND confdeltype IN ('c', 'n', 'd')"""
_END_HOLDER = """SELECT pg_terminate_backend(pid) FROM pg_catalog.pg_locks
    WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = :lock"""


class PostgresTables(Tables):
    insert_option = "OVERRIDING SYSTEM VALUE"
    session: PostgresSession

    def __init__(self, session: PostgresSession) -> None:
        self.session = session

    def read(self, query: str, params: Mapping[str, Any], head: int | None, spool: Spool) -> SourceColumns:
        session = self.session
        session.begin()
        # COPY takes no parameters, so the driver spells them.
        with session.errors():
            spelled = {
                name: sql.Literal(value).as_string(session.connection) for name, value in params.items()
            }
        query = without_semicolon(query, "postgresql")
        query = with_parameters(query, "postgresql", "$", params, lambda name: f"({spelled[name]})")
        described = self._result_columns(query)
        places = [f"c{place}" for place in range(len(described))]
        cells = (_as_text(place, declared) for place, (_, declared) in zip(places, described, strict=True))
        rows = f"SELECT {', '.join(cells)} FROM (\n{query}\n) AS source ({', '.join(places)})"
        rows += f" LIMIT {head:d}" if head else ""
        session.copy_out(f"COPY ({rows}) TO STDOUT ({CSV}, FORCE_QUOTE *)", spool.write)
        return [(name, _read_as(declared)) for name, declared in described]

    def _result_columns(self, query: str) -> list[tuple[str, str]]:
        """A cursor takes one whole SELECT and no more, so a text that passes cannot break out of COPY."""
        session = self.session
        try:
            session.execute(f"DECLARE source NO SCROLL CURSOR FOR\n{query}")
        except Refusal as refusal:
            if re.search(
                "syntax error|multiple commands|DECLARE CURSOR|INTO is not allowed", refusal.message
            ):
                raise Refusal(f"{refusal.message}. {NOT_A_SELECT}", code=refusal.code) from None
            raise
        with session.errors():
            result = session.connection.execute("FETCH 0 FROM source").pgresult
        if result is None or not result.nfields:
            raise self.link.refusal("the query gives no columns")
        places = range(result.nfields)
        declared = session.execute(
            "SELECT format_type(oid, mod) AS declared FROM unnest(:oids::oid[], :mods::int[]) t (oid, mod)",
            {"oids": [*map(result.ftype, places)], "mods": [*map(result.fmod, places)]},
        )
        session.execute("CLOSE source")
        return [((result.fname(place) or b"").decode(), declared[place]["declared"]) for place in places]

    def name_of(self, target: str) -> TableName:
        if not (found := re.fullmatch(rf"(?:({_PART})\.)?({_PART})", target)):
            raise self.link.refusal(f'a target is table, schema.table or "a name.with dots", not {target!r}')
        schema, name = (part and self._whole(_unquoted(part)) for part in found.groups())
        table, folded = TableName(schema, name), TableName(schema and schema.lower(), name.lower())
        # `Orders` names the table that `CREATE TABLE Orders` made, rather than a new one beside it.
        is_folded = (
            table != folded and '"' not in target and not self.describe(table) and self.describe(folded)
        )
        return folded if is_folded else table

    def describe(self, table: TableName) -> dict[str, TableColumn] | None:
        found = self.session.execute(_COLUMNS, {"table": str(table)})
        return {row["name"]: TableColumn(row["declared"], row["required"]) for row in found} or None

    def declare(self, rows: Rows, name: str) -> str:
        kind = rows.types[self._whole(name)]
        item = re.sub(r"\[\d*\]$", "", kind)
        if item.endswith("]") or item.startswith(("STRUCT", "MAP", "TUPLE", "UNION")):
            return "jsonb"
        declared = (
            item.replace("DECIMAL", "numeric") if item.startswith("DECIMAL") else DECLARED.get(item, "text")
        )
        return declared if item == kind else f"{declared}[]"

    def held_as(self, declared: str, kind: str) -> str:
        if declared.endswith("[]"):
            return self.held_as(declared[:-2], re.sub(r"\[\d*\]$", "", kind)) + "[]"
        if declared == "money":
            return "DECIMAL(19,2)"
        [first, *others] = _read_as(declared)
        return first if not others else kind if _NUMBER.fullmatch(kind) else others[-1]

    def cascades_to(self, table: TableName) -> list[str]:
        return sorted(row["name"] for row in self.session.execute(_CASCADES, {"table": str(table)}))

    def begin_writing(self, key: str, loads: Sequence[Load]) -> None:
        session, markers = self.session, str(loads[0].table.markers)
        session.begin()
        session.create_markers(markers)
        session.commit()
        session.begin()
        # An earlier attempt at this job may be frozen in its transaction. This one has the job now.
        lock = {"lock": int.from_bytes(sha256(key.encode()).digest()[:7])}
        session.execute(_END_HOLDER, lock)
        session.execute("SELECT pg_advisory_xact_lock(:lock::bigint)", lock)
        for load in sorted(loads, key=lambda load: load.table.name):
            if load.write.mode != "append" or not self.describe(load.table):
                session.lock(load.table.name)
            if load.write.mode != "append" and self.describe(load.table):
                session.execute(f"LOCK TABLE {load.table} IN SHARE ROW EXCLUSIVE MODE")

    def copy(self, table: str, load: Load) -> None:
        statement = f"COPY {table} ({', '.join(map(quote, load.columns))}) FROM STDIN ({CSV})"
        session = self.session
        with session.errors(), session.connection.cursor().copy(statement.encode()) as copy:
            while chunk := load.file.read(CHUNK_BYTES):
                self.link.pulse()
                copy.write(chunk)
                session.flush()

    def check_constraints(self) -> None:
        self.session.execute("SET CONSTRAINTS ALL IMMEDIATE")

    def _whole(self, name: str) -> str:
        if len(name.encode()) > MAX_NAME_BYTES:
            why = (
                f"PostgreSQL would cut the name {name[:100]!r} to {MAX_NAME_BYTES} bytes; give a shorter one"
            )
            raise self.link.refusal(why, MISFIT)
        return name


def _unquoted(part: str) -> str:
    return part[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]|"")+"', part) else part


def _read_as(declared: str) -> list[str]:
    if declared.endswith("[]"):
        return [f"{kind}[]" for kind in _read_as(declared[:-2])]
    if (found := re.fullmatch(r"numeric\((\d+),(\d+)\)", declared)) and int(found[2]) <= int(found[1]) <= 38:
        return [f"DECIMAL({found[1]},{found[2]})"]
    if declared.startswith("numeric") or declared == "money":
        return ["NUMERIC", "DOUBLE"]
    return [TYPES.get(re.sub(r"\(\d+\)|(?<=^interval) .*", "", declared), "VARCHAR")]


def _as_text(cell: str, declared: str) -> str:
    if declared.endswith("[]"):
        return f"to_json({cell}{'::numeric[]' if declared == 'money[]' else ''}::text[])"
    # The padding of `character(n)` means nothing to PostgreSQL, and would to DuckDB.
    return (
        f"{cell}::numeric" if declared == "money" else f"{cell}::text" if "character(" in declared else cell
    )
