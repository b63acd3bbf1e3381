"""Putting users' names, text and types into DuckDB's SQL, so that they stay what they are."""

import glob
from collections.abc import Iterable
from pathlib import Path

import duckdb

from verbfleet.data.records.columns import quoted
from verbfleet.data.steps import StepFailure


def sql_string(text: str) -> str:
    literal = "'" + text.replace("'", "''") + "'"
    return "(" + literal.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else literal


def sql_strings(texts: Iterable[str]) -> str:
    return ", ".join(map(sql_string, texts))


def sql_name(name: str) -> str:
    if not name or "\0" in name:
        raise StepFailure(f"{quoted(name)} cannot be the name of a column; rename it")
    return '"' + name.replace('"', '""') + '"'


def sql_path(path: Path) -> str:
    return sql_string(glob.escape(str(path)))


def sql_type(connection: duckdb.DuckDBPyConnection, column: str, text: str) -> str:
    """The type as DuckDB spells it, which leaves nothing else of the user's text."""
    try:
        return str(connection.sqltype(text))
    except duckdb.Error:
        raise StepFailure(
            f"`types` gives {quoted(text)} for {quoted(column)}, which is no type; use one such as VARCHAR, "
            "BIGINT, DECIMAL(18,2), DOUBLE, BOOLEAN, DATE or TIMESTAMP"
        ) from None
