"""Runs a user's query on datasets: checks it, makes it repeatable, and stores its rows."""

import copy
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from difflib import get_close_matches
from functools import cached_property
from typing import Any, NamedTuple

import duckdb

from verbfleet.data.datasets import syntax
from verbfleet.data.datasets.database import DATABASE, Database, data_errors, plain_message, select_from
from verbfleet.data.datasets.guard import checked
from verbfleet.data.datasets.ordering import Ordering, Unsettled, ascending, position
from verbfleet.data.datasets.row_keys import numbered_view
from verbfleet.data.datasets.storage import write_dataset
from verbfleet.data.datasets.syntax import QueryFailure, Tree
from verbfleet.data.datasets.values import Columns, Dataset
from verbfleet.data.steps import StepFailure, note

DESCRIBE_BYTES = len("DESCRIBE ")
MOST_PREPARED = 256
NO_SUCH_COLUMN = 100_000
UNKNOWN_NAME = re.compile(
    r'(?:Referenced column|does not have a column named|Could not find key|Column) "([^"]+)"'
    r"|Function with name (\w+) does not exist"
)


class Prepared(NamedTuple):
    columns: Columns
    sql: str
    """What is run: the user's text, or that text with an order for whatever it left open."""
    is_rewritten: bool = False
    notes: Sequence[str] = ()
    obstacle: str | None = None
    """Why it must run on one thread, if it must."""


PREPARED: dict[str, Prepared] = {}
"""A query is checked, run and proved with the same schemas, and need be rewritten only once."""


def run_query(sql: str, named: Mapping[str, Any]) -> Dataset:
    """`named` has each table by its name, and each parameter by its name with `$` in front."""
    database = DATABASE.get()
    tables = {name: value for name, value in named.items() if not name.startswith("$")}
    params = {name[1:]: _bound(value) for name, value in named.items() if name.startswith("$")}
    with data_errors():
        key = repr([sql, params, {name: table.columns for name, table in tables.items()}])
        query = PREPARED.get(key) or Query(database, sql, tables, params).prepared()
        if len(PREPARED) >= MOST_PREPARED:
            PREPARED.clear()
        PREPARED[key] = query
        if database.schema_only:
            return Dataset(query.columns, 0)
        if query.obstacle is None:
            return _execute(database, query, tables, params)
        why = (
            f"The query ran on one thread and in memory, so that its result is repeatable: {query.obstacle}."
        )
        note(why)
        try:
            with database.on_one_thread() as alone:
                return _execute(alone, query, tables, params)
        except MemoryError:
            raise StepFailure(
                f"{why} It needed more memory than VERBFLEET_SANDBOX_MEMORY_BYTES leaves"
            ) from None


def _execute(
    database: Database, query: Prepared, tables: Mapping[str, Dataset], params: Mapping[str, Any]
) -> Dataset:
    _create_views(database, tables, query.sql)
    for text in query.notes:
        note(text)
    names = [name for name, _ in query.columns]
    return write_dataset(database, query.sql, params, names=names, unsigned_zeros=query.is_rewritten)


def _create_views(database: Database, tables: Mapping[str, Dataset], sql: str) -> None:
    for name, dataset in tables.items():
        # DuckDB ignores the case of ASCII letters only.
        for spelled in {name} if name.isascii() else {name, *re.findall(re.escape(name), sql, re.IGNORECASE)}:
            database.create_view(spelled, select_from(dataset))
        if numbered_view(name) in sql:
            database.create_view(numbered_view(name), select_from(dataset, numbered=True))


class Query:
    def __init__(
        self, database: Database, sql: str, tables: Mapping[str, Dataset], params: Mapping[str, Any]
    ) -> None:
        self._database = database
        self._tables = tables
        self._params = params
        self._statement = checked(database.connection, sql)
        _create_views(database, tables, sql)
        is_summary = syntax.kind_of(self._statement["node"].get("from_table", {})) == "SHOW_REF"
        self.sql = f"SELECT * FROM ({self._text(self._statement)})" if is_summary else sql
        self.columns = self._described()

    def prepared(self) -> Prepared:
        statement = copy.deepcopy(self._statement)
        ordering = Ordering(
            statement,
            self._tables,
            self._template,
            lambda order: self._width(statement, order),
            self._on_floats,
        )
        try:
            ordering.settle()
            sql = self._rewritten(statement) if ordering.changed else self.sql
        except Unsettled as obstacle:
            return Prepared(self.columns, self.sql, obstacle=str(obstacle))
        return Prepared(self.columns, sql, ordering.changed, ordering.notes)

    def _rewritten(self, statement: Tree) -> str:
        """The statement as text, which must still say all that the user's did, and give the same columns."""
        with suppress(duckdb.Error, QueryFailure):
            sql = self._text(statement)
            lost = syntax.words_of(statement) - syntax.words_of(syntax.parse(self._database.connection, sql))
            kinds = [kind for _, kind in self._database.columns_of(sql, self._params)]
            if not lost and kinds == [kind for _, kind in self.columns]:
                return sql
        raise Unsettled("it could not be rewritten with an order for its ties")

    def _text(self, statement: Tree) -> str:
        sql = syntax.unparse(self._database.connection, statement)
        _create_views(self._database, self._tables, sql)
        return sql

    def _template(self, sql: str) -> Tree:
        query: Tree = syntax.parse(self._database.connection, sql)["node"]
        return query

    def _width(self, statement: Tree, order: Tree) -> int:
        """How many columns the query with this ORDER BY has. Only the binder can expand a nested `*`."""
        if any(modifier is order for modifier in statement["node"]["modifiers"]):
            return len(self.columns)
        order["orders"].append(ascending(position(NO_SUCH_COLUMN)))
        try:
            self._database.columns_of(self._text(statement), self._params)
        except duckdb.Error as error:
            if found := re.search(r"should be between 1 and (\d+)", str(error)):
                return int(found[1])
        finally:
            order["orders"].pop()
        raise Unsettled("the columns of a subquery could not be counted")

    def _on_floats(self, function: str) -> bool:
        return self._float_aggregates is None or function in self._float_aggregates

    @cached_property
    def _float_aggregates(self) -> set[str] | None:
        """Those that get floats anywhere in the bound plan. None if there is no plan to tell by."""
        # A plan that has files or parameters cannot be had as JSON. This one is never run.
        probe = copy.deepcopy(self._statement)
        for table in list(syntax.tables_read(probe)):
            empty = select_from(Dataset(self._tables[syntax.table_name(table).lower()].columns, 0))
            names = {
                "alias": table["alias"] or table["table_name"],
                "column_name_alias": table["column_name_alias"],
            }
            table.clear()
            table.update(self._template(f"FROM ({empty})")["from_table"], **names)
        for node in syntax.walk(probe):
            if syntax.kind_of(node) == "PARAMETER":
                value = next(
                    v for name, v in self._params.items() if name.lower() == node["identifier"].lower()
                )
                constant = self._template(f"SELECT {duckdb.ConstantExpression(value)}")["select_list"][0]
                alias = node["alias"]
                node.clear()
                node.update(constant, alias=alias)
        plan = json.loads(self._database.fetch("SELECT json_serialize_plan($1)", [self._text(probe)])[0][0])
        if plan["error"]:
            return None
        calls = (
            node
            for node in syntax.walk(plan)
            if node.get("expression_class") in ("BOUND_AGGREGATE", "BOUND_WINDOW")
        )
        floats = (
            call for call in calls if any(a["id"] in ("DOUBLE", "FLOAT") for a in call.get("arguments", ()))
        )
        return {call["qname"]["path"][-1].replace("mean", "avg") for call in floats if "qname" in call}

    def _described(self) -> Columns:
        """The result's columns. Finding them reads no row, and finds any wrong name or type."""
        try:
            return self._database.columns_of(self.sql, self._params)
        except duckdb.Error:
            self._database.fetch("SET errors_as_json = true")
        try:
            return self._database.columns_of(self.sql, self._params)
        except duckdb.Error as error:
            raise self._failure(json.loads(str(error)[str(error).index("{") :])) from None
        finally:
            self._database.fetch("SET errors_as_json = false")

    def _failure(self, error: Mapping[str, str]) -> QueryFailure:
        text = error["exception_message"]
        message = plain_message(
            re.split(r"\s*(?:Candidate (?:bindings|functions|Entries)|Did you mean)", text)[0]
        )
        suggestion = None
        if unknown := UNKNOWN_NAME.search(text):
            own = [name for table in self._tables.values() for name in table.names] if unknown[1] else []
            offered = re.findall(r'"(?:\w+\.)?([^"]+)"', text[unknown.end() :])
            by_lower = {name.lower(): name for name in (*own, *offered)}
            wrong = (unknown[1] or unknown[2]).lower()
            close = get_close_matches(wrong, by_lower.keys() - {wrong}, n=1)
            suggestion = by_lower[close[0]] if close else None
            if own and not close:
                message = (
                    f"{message.rstrip('!.')}. The inputs have {', '.join(map(repr, dict.fromkeys(own[:30])))}"
                )
        elif "VARCHAR" in message:
            hint = "TRY_CAST converts text, and `ingest.dataset` can read a column as another type"
            message = f"{message.rstrip('!.')}. {hint}"
        offset = int(error["position"]) - DESCRIBE_BYTES if "position" in error else None
        return QueryFailure(message.rstrip("!."), self.sql, offset, suggestion)


def _bound(value: Any) -> Any:
    """A fraction is a decimal, as it would be in the query's text, so that money stays exact."""
    if isinstance(value, list):
        return list(map(_bound, value))
    return Decimal(repr(value)) if isinstance(value, float) and "e" not in repr(value) else value
