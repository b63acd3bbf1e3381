"""Refuses, by name and before it runs, a query that reaches for anything but its inputs."""

import re
from collections.abc import Iterator
from typing import Any

import duckdb

from verbfleet.data.datasets import syntax
from verbfleet.data.datasets.syntax import QueryFailure, Tree

CLOCK_FUNCTIONS = (
    *("now", "today", "transaction_timestamp", "get_current_time", "get_current_timestamp"),
    *("current_date", "current_localtime", "current_localtimestamp"),
)
RANDOM_FUNCTIONS = ("random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid")
CLOCK_KEYWORDS = ("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp")
STATE_FUNCTIONS = re.compile(
    r"current_\w+|pg_(?!typeof|size_pretty)\w+|json_(de)?serialize_\w+|getvariable|getenv|in_search_path|version"
    r"|txid_current|(next|curr|set)val|stats|vector_type|write_log|sleep_ms|get_block_size|format_type"
)
SYSTEM_TABLES = re.compile(
    r"(duckdb|pragma|sqlite)_\w+|pg_(settings|tables|views|database)|(pg_catalog|information_schema)\.\w+"
)
TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "repeat", "repeat_row", "unnest")
QUERY_KINDS = ("SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE")
FILE_ENDINGS = re.compile(r".*\.(csv|tsv|txt|json|jsonl|ndjson|parquet|xlsx|db|duckdb|gz|zst)")

READS_THE_CLOCK = (
    "reads the clock, so the result would not be repeatable; pass the date as a parameter, such as $today"
)
IS_RANDOM = "is random, so the result would not be repeatable; to pick rows, order them by hash(id, $seed)"
READS_STATE = "reads the engine's settings or state, and a query sees only its inputs; pass a parameter"
READS_A_FILE = "a query reads no file or URL; write FROM orders, and give the file as the input orders"


def read_query(connection: duckdb.DuckDBPyConnection, sql: str) -> dict[str, Any]:
    """For the compiler: the `tables` that it reads, each with its place, and its `params`; or an `error`."""
    try:
        statement = checked(connection, sql)
    except QueryFailure as failure:
        return {"error": str(failure), **failure.details}
    except RecursionError:
        return {"error": "the query is nested too deeply"}
    tables: dict[str, Any] = {}
    for node in sorted(syntax.tables_read(statement), key=lambda node: node["query_location"]):
        tables.setdefault(syntax.table_name(node).lower(), syntax.place_of(sql, node["query_location"]))
    return {"tables": tables, "params": [item["key"] for item in statement.get("named_param_map", ())]}


def checked(connection: duckdb.DuckDBPyConnection, sql: str) -> Tree:
    statement = syntax.parse(connection, sql)
    for node, fault in _faults(statement, sql):
        raise QueryFailure(fault, sql, node.get("query_location"))
    return statement


def _faults(statement: Tree, sql: str) -> Iterator[tuple[Tree, str]]:
    for node in syntax.walk(statement):
        if fault := _fault(node, sql):
            yield node, fault
    for node in syntax.tables_read(statement):
        name, path = syntax.table_name(node), node["qualified_name"]["path"]
        if SYSTEM_TABLES.fullmatch(name.lower()):
            yield node, f"{name} {READS_STATE}"
        elif len(path) > 2 or not all(map(str.isidentifier, path)) or FILE_ENDINGS.fullmatch(name.lower()):
            yield node, f"{name[:200]!r} is not the name of a step or an input, and {READS_A_FILE}"


def _fault(node: Tree, sql: str) -> str | None:
    kind = syntax.kind_of(node)
    if syntax.is_query(node) and kind not in QUERY_KINDS:
        return f"a query only reads its inputs, and this has {kind.partition('_')[0]}"
    if (sample := node.get("sample")) and sample["seed"] < 0:
        return "a SAMPLE is random unless it has a seed; write USING SAMPLE 10% (bernoulli, 42)"
    if kind == "SHOW_REF" and "query" not in node:
        return f"SHOW {READS_STATE}"
    if kind == "PARAMETER" and not node["identifier"].isidentifier():
        return "a parameter needs a name, such as $day"
    if kind == "TABLE_FUNCTION" and (name := syntax.function_name(node["function"])) not in TABLE_FUNCTIONS:
        is_state = re.match("duckdb_|pragma_|pg_|which_", name)
        allowed = f"The table functions are {', '.join(TABLE_FUNCTIONS)}"
        return (
            f"{name}() {READS_STATE}" if is_state else f"{name}() is not available: {READS_A_FILE}. {allowed}"
        )
    if kind == "COLUMN_REF" and (name := ".".join(node["column_names"]).lower()) in CLOCK_KEYWORDS:
        is_quoted = sql.encode()[node["query_location"] :].startswith(b'"')
        return None if is_quoted else f"{name} {READS_THE_CLOCK}"
    return _function_fault(node) if kind in ("FUNCTION", "WINDOW") else None


def _function_fault(node: Tree) -> str | None:
    name = syntax.function_name(node)
    is_method = node.get("schema", "").lower() not in ("", "main", "system", "pg_catalog")
    if name in (*CLOCK_FUNCTIONS, *CLOCK_KEYWORDS, "ago", "pg_postmaster_start_time", "pg_conf_load_time"):
        return f"{name}() {READS_THE_CLOCK}"
    if name == "age" and len(node["arguments"]) + is_method < 2:
        return f"age() with one argument {READS_THE_CLOCK}"
    if name in (*RANDOM_FUNCTIONS, "setseed", "reservoir_quantile"):
        return f"{name}() {IS_RANDOM}"
    return f"{name}() {READS_STATE}" if STATE_FUNCTIONS.fullmatch(name) else None
