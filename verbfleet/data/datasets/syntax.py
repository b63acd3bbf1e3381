"""A query's syntax tree, as DuckDB's own parser gives it in JSON."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import duckdb

from verbfleet.data.steps import StepFailure

Tree = dict[str, Any]

NOWHERE = 2**64 - 1


class QueryFailure(StepFailure):
    """A fault in a query's text. `details` has its line and column, and the name that may have been meant."""

    def __init__(
        self, message: str, sql: str, offset: int | None = None, suggestion: str | None = None
    ) -> None:
        """`offset` counts bytes, as DuckDB does."""
        self.details: dict[str, Any] = {"suggestion": suggestion} if suggestion else {}
        if offset is not None and 0 <= offset < NOWHERE:
            self.details |= place_of(sql, offset)
            message = f"line {self.details['line']}, column {self.details['column']}: {message}"
        super().__init__(message + (f". Did you mean {suggestion!r}?" if suggestion else ""))


def place_of(sql: str, offset: int) -> dict[str, int]:
    lines = sql.encode()[:offset].decode(errors="ignore").split("\n")
    return {"line": len(lines), "column": len(lines[-1]) + 1}


def parse(connection: duckdb.DuckDBPyConnection, sql: str) -> Tree:
    """The one SELECT statement that `sql` must be."""
    [(text,)] = connection.execute("SELECT json_serialize_sql($1, skip_null := true)", [sql]).fetchall()
    parsed = json.loads(text)
    if parsed.get("error_type") == "parser":
        position = parsed.get("position")
        raise QueryFailure(parsed["error_message"], sql, int(position) if position else None)
    if parsed["error"] and (pivot := re.search(rb"(?i)\bpivot(_wider)?\b", sql.encode())):
        message = "PIVOT must list its values, as in ON month IN ('Jan', 'Feb'), or it is two statements"
        raise QueryFailure(message, sql, pivot.start())
    if parsed["error"] or len(parsed["statements"]) > 1:
        first = re.findall(r"(?:^|;)\s*(\w+)", re.sub(r"--.*|/\*(?s:.*?)\*/|'[^']*'", " ", sql))
        found = " and ".join(word.upper() for word in first[:4]) or "something else"
        raise QueryFailure(
            f"a query is one SELECT statement, which only reads its inputs; this has {found}", sql
        )
    if not parsed["statements"]:
        raise QueryFailure("the query is empty", sql)
    statement: Tree = parsed["statements"][0]
    return statement


def unparse(connection: duckdb.DuckDBPyConnection, statement: Tree) -> str:
    document = json.dumps({"error": False, "statements": [statement]})
    return str(connection.execute("SELECT json_deserialize_sql($1)", [document]).fetchall()[0][0])


def walk(tree: Any, *, into_queries: bool = True) -> Iterator[Tree]:
    """Every object in it, parents first. Without `into_queries`, a nested query is given but not entered."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if type(node) is list:
            pending += reversed(node)
        elif type(node) is dict:
            yield node
            if into_queries or not is_query(node):
                pending += [part for part in reversed(node.values()) if part and type(part) in (dict, list)]


def is_query(node: Tree) -> bool:
    return "cte_map" in node


def kind_of(node: Tree) -> str:
    """An expression's class, or else the type of a query, a table or a modifier."""
    return str(node.get("class") or node.get("type"))


def function_name(node: Tree) -> str:
    return str(node.get("function_name", "")).lower()


def table_name(node: Tree) -> str:
    return ".".join(node["qualified_name"]["path"])


def named_queries(query: Tree) -> list[tuple[str, Tree]]:
    """Its WITH clause."""
    return [(item["key"].lower(), item["value"]) for item in query["cte_map"].get("map", ())]


def tables_read(tree: Any, named: frozenset[str] = frozenset()) -> Iterator[Tree]:
    """The references to tables, other than to those that a WITH clause in scope defines."""
    for node in walk(tree, into_queries=False):
        if is_query(node):
            inner = named
            for name, definition in named_queries(node):
                yield from tables_read(definition, inner)
                inner |= {name}
            for key, part in node.items():
                own = {node["cte_name"].lower()} if key == "right" and "cte_name" in node else set()
                if key != "cte_map":
                    yield from tables_read(part, inner | own)
        elif (
            kind_of(node) == "BASE_TABLE" and table_name(node).lower().removeprefix("recurring.") not in named
        ):
            yield node


def words_of(tree: Any) -> Counter[str]:
    """Every name, literal and option in it, wherever it stands."""
    pairs = (pair for node in walk(tree) for pair in node.items() if not pair[0].startswith("query_location"))
    return Counter(f"{key}={value}" for key, value in pairs if _is_word(value))


def _is_word(value: Any) -> bool:
    return (
        all(isinstance(item, str) for item in value)
        if isinstance(value, list)
        else not isinstance(value, dict)
    )
