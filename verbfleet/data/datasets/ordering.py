"""Rewrites a query so that its result depends on neither threads nor memory.

Only what SQL leaves open is settled: the order inside an aggregate, ties in a window or before a LIMIT, and
the order of the result. Where a SELECT reads one table that has an order, such as an input, that order
settles them. Elsewhere the values do.
"""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from verbfleet.data.datasets import functions, syntax
from verbfleet.data.datasets.row_keys import RowKeys, Template
from verbfleet.data.datasets.syntax import Tree, function_name, kind_of, walk
from verbfleet.data.datasets.values import Dataset

CLAUSES = ("select_list", "where_clause", "group_expressions", "having", "qualify", "modifiers")
ORDER_DEPENDENT_JOINS = {
    "ASOF": "an ASOF join may take any of the rows that tie on its time",
    "POSITIONAL": "a POSITIONAL join pairs rows by their order",
    "NEAREST": "a NEAREST join may take any of the rows that tie",
}


class Unsettled(Exception):
    """Says what in the query cannot be made independent of the order of rows."""


class Ordering:
    def __init__(
        self,
        statement: Tree,
        tables: Mapping[str, Dataset],
        template: Template,
        width: Callable[[Tree], int],
        on_floats: Callable[[str], bool],
    ) -> None:
        """`width` counts a query node's columns. `on_floats` says whether `sum` or `avg` ever gets floats."""
        self._statement = statement
        self._tables = tables
        self._template = template
        self._width = width
        self._on_floats = on_floats
        self._inputs = {id(node) for node in syntax.tables_read(statement)}
        references = (node for node in walk(statement) if kind_of(node) == "BASE_TABLE")
        self._uses = Counter(
            syntax.table_name(node).lower() for node in references if id(node) not in self._inputs
        )
        self._definitions = {
            n: d["query_node"]
            for q in filter(syntax.is_query, walk(statement))
            for n, d in syntax.named_queries(q)
        }
        self._ordered: dict[int, bool] = {}
        self.changed = False
        self.notes: list[str] = []

    def settle(self) -> None:
        """Changes the statement in place, or raises Unsettled."""
        for node in walk(self._statement):
            if reason := _obstacle(node):
                raise Unsettled(reason)
        self._query(self._statement["node"], {}, correlated=False, is_result=True)

    def _query(
        self, query: Tree, named: Mapping[str, bool], correlated: bool, is_result: bool = False
    ) -> bool:
        """Returns whether the query's rows now have an order.

        A query that may be `correlated` is run as a join, which keeps no order that is not spelled out.
        """
        named = dict(named)
        for name, definition in syntax.named_queries(query):
            is_inlined = self._uses[name] == 1 and definition["materialized"] != "CTE_MATERIALIZE_ALWAYS"
            named[name] = self._query(definition["query_node"], named, correlated) and is_inlined
        keys = None
        if kind_of(query) == "SELECT_NODE":
            keeps_order, keys = self._select(query, named, correlated)
        elif kind_of(query) == "SET_OPERATION_NODE":
            sides = [self._query(side, named, correlated) for side in query["children"]]
            keeps_order = all(sides) and query["setop_all"] and query["setop_type"].startswith("UNION")
        else:
            for side in ("left", "right"):
                self._query(query[side], {**named, query["cte_name"].lower(): False}, correlated=True)
            keeps_order = False
        modifiers = {kind_of(modifier): modifier for modifier in query["modifiers"]}
        picks_rows = any(
            kind.startswith("LIMIT") or m.get("distinct_on_targets") for kind, m in modifiers.items()
        )
        if "ORDER_MODIFIER" in modifiers or (not keeps_order and (is_result or picks_rows)):
            self._order_totally(query, modifiers, keys)
            keeps_order = True
        return bool(keeps_order) and not correlated

    def _select(
        self, select: Tree, named: Mapping[str, bool], correlated: bool
    ) -> tuple[bool, RowKeys | None]:
        """Whether it keeps its table's order, and keys if that order can break the ties of its result."""
        has_order = self._table(select["from_table"], named, correlated)
        own = list(walk([select.get(clause) for clause in CLAUSES], into_queries=False))
        subqueries = [node for node in own if syntax.is_query(node)]
        for subquery in subqueries:
            self._query(subquery, named, correlated=True)
        keys = RowKeys(select, self._template, self._inputs, self._ordered, self._known_columns)
        aggregates, windows = list(filter(_is_aggregate, own)), [n for n in own if kind_of(n) == "WINDOW"]
        groups_rows = bool(
            aggregates or select["group_sets"] or select["aggregate_handling"] != "STANDARD_HANDLING"
        )
        for call in aggregates:
            self._aggregate(call, keys)
        for call in windows:
            self._window(call, lambda: self._group_keys(select) if groups_rows else self._row_keys(keys))
        distinct = next((m for m in select["modifiers"] if kind_of(m) == "DISTINCT_MODIFIER"), None)
        merges_rows = groups_rows or (distinct is not None and not distinct["distinct_on_targets"])
        keeps_order = has_order and not (correlated or groups_rows or distinct or windows or subqueries)
        return keeps_order, keys if keys.follow_the_input and not merges_rows else None

    def _table(self, table: Tree, named: Mapping[str, bool], correlated: bool) -> bool:
        kind, has_order = kind_of(table), False
        if kind == "JOIN":
            self._table(table["left"], named, correlated)
            self._table(table["right"], named, correlated=True)
        elif kind == "PIVOT":
            self._table(table["source"], named, correlated)
            for call in filter(_is_aggregate, walk(table["aggregates"], into_queries=False)):
                self._aggregate(call, None)
        elif kind == "SUBQUERY":
            has_order = self._query(table["subquery"]["node"], named, correlated)
        elif kind == "BASE_TABLE":
            name = syntax.table_name(table).lower()
            has_order = id(table) in self._inputs or (named.get(name, False) and not correlated)
        else:
            has_order = not correlated
        rest = [part for key, part in table.items() if key not in ("left", "right", "source", "subquery")]
        for subquery in filter(syntax.is_query, list(walk(rest, into_queries=False))):
            self._query(subquery, named, correlated=True)
            has_order = False
        self._ordered[id(table)] = has_order
        return has_order

    def _aggregate(self, call: Tree, keys: RowKeys | None) -> None:
        name, orders = function_name(call), call["order_bys"]["orders"]
        # DuckDB itself drops the order of a sum of exact numbers, which spares finding out the type.
        if name != "sum" and not self._depends_on_order(name):
            return
        if call["schema"] or not call["arguments"]:
            raise Unsettled(f"{name}(), written this way, takes no order")
        if name in functions.CHOOSING and keys and keys.follow_the_input and not call["distinct"]:
            self._append(orders, keys.expressions)
            return
        if name in functions.SEQUENTIAL and not orders and not call["distinct"]:
            self.notes.append(
                f"{name}() has no ORDER BY and its rows have no order, so it took them in ascending order. "
                f"To choose another, write {name}(x ORDER BY y)."
            )
        self._append(orders, _varying_arguments(call))

    def _window(self, call: Tree, keys: Callable[[], list[Tree]]) -> None:
        name, frame = function_name(call), f"{call['start']} {call['end']}"
        if name in functions.RANKING:
            return
        is_whole = frame == "UNBOUNDED_PRECEDING UNBOUNDED_FOLLOWING" or not (
            "ROWS" in frame or call["orders"]
        )
        is_whole &= call["exclude_clause"] == "NO_OTHER" and "EXPR" not in frame
        counts_rows = "ROWS" in frame and name not in functions.COUNTING
        if counts_rows and call["exclude_clause"] in ("GROUP", "TIES"):
            raise Unsettled(f"the frame of {name}() both counts rows and excludes ties")
        if name in functions.ROUNDING and self._depends_on_order(name):
            if not is_whole or call["distinct"]:
                raise Unsettled(
                    f"{name}() over a moving frame rounds floats in an order of the engine's choosing"
                )
            self._append(call["arg_orders"], _varying_arguments(call))
        elif name in functions.COUNTING or counts_rows:
            self._append(call["orders"], keys())
            self._append(call["arg_orders"], keys() if call["arg_orders"] else [])
        elif name in functions.FRAME_VALUES or (
            name in functions.CHOOSING and is_whole and not call["distinct"]
        ):
            # In its ORDER BY, a key would change which rows are peers, and with that the frame.
            call["arg_orders"] += copy.deepcopy(call["orders"])
            self._append(call["arg_orders"], keys())
        elif name not in functions.ORDER_FREE | functions.EXACT_UNLESS_FLOAT:
            raise Unsettled(f"{name}() over this frame takes tied rows in any order; a ROWS frame would not")

    def _depends_on_order(self, name: str) -> bool:
        if name in functions.EXACT_UNLESS_FLOAT:
            return self._on_floats("sum" if name == "sum" else "avg")
        return name not in functions.ORDER_FREE

    def _known_columns(self, table: Tree) -> set[str]:
        """Names that surely are columns of this table, though it may have more."""
        name = syntax.table_name(table).lower() if kind_of(table) == "BASE_TABLE" else ""
        if id(table) in self._inputs:
            return (
                set()
                if table["column_name_alias"]
                else {column.lower() for column in self._tables[name].names}
            )
        query = self._definitions.get(name) or table.get("subquery", {}).get("node", {})
        return {(i["alias"] or i.get("column_names", [""])[-1]).lower() for i in query.get("select_list", ())}

    def _row_keys(self, keys: RowKeys) -> list[Tree]:
        if not keys.possible:
            raise Unsettled(
                "ties in a window cannot be broken beside COLUMNS, or a table's name used as a value"
            )
        return keys.expressions

    def _group_keys(self, select: Tree) -> list[Tree]:
        items = select["select_list"]
        if len(select["group_sets"]) > 1:
            raise Unsettled("ties in a window cannot be broken over several grouping sets")
        if select["aggregate_handling"] != "STANDARD_HANDLING":
            return [i for i in items if not any(_is_aggregate(n) or kind_of(n) == "WINDOW" for n in walk(i))]
        return [
            items[int(key["literal"]["text"]) - 1] if _is_position(key) else key
            for key in select["group_expressions"]
        ]

    def _order_totally(self, query: Tree, modifiers: Mapping[str, Tree], keys: RowKeys | None) -> None:
        order = modifiers.get("ORDER_MODIFIER")
        if order is None:
            order = {"type": "ORDER_MODIFIER", "orders": []}
            query["modifiers"].insert("DISTINCT_MODIFIER" in modifiers, order)
        terms = [term["expression"] for term in order["orders"]]
        if any(kind_of(term) == "STAR" and "expr" not in term for term in terms):
            return  # ORDER BY ALL
        distinct = modifiers.get("DISTINCT_MODIFIER")
        if (
            distinct
            and not distinct["distinct_on_targets"]
            and not all(_is_selected(t, query) for t in terms)
        ):
            raise Unsettled("SELECT DISTINCT is ordered by something that it does not select")
        items = list(walk(query.get("select_list"), into_queries=False))
        if keys:
            self._append(order["orders"], keys.expressions)
        if not keys or any(function_name(item) in functions.UNNESTING for item in items):
            is_plain = items and not any(
                kind_of(i) == "STAR" or function_name(i) in functions.UNNESTING for i in items
            )
            width = len(query["select_list"]) if is_plain else self._width(order)
            self._append(order["orders"], [position(place) for place in range(1, width + 1)])

    def _append(self, orders: list[Tree], expressions: Iterable[Tree]) -> None:
        for expression in expressions:
            orders.append(ascending({**copy.deepcopy(expression), "alias": ""}))
            self.changed = True


def ascending(expression: Tree) -> Tree:
    return {"type": "ASCENDING", "null_order": "NULLS LAST", "expression": expression}


def position(place: int) -> Tree:
    return {"class": "CONSTANT", "type": "VALUE_CONSTANT", "literal": {"kind": "INTEGER", "text": str(place)}}


def _obstacle(node: Tree) -> str | None:
    kind = kind_of(node)
    if kind == "COLLATE" or node.get("collation"):
        return "COLLATE makes different texts equal"
    if node.get("sample"):
        return "a SAMPLE depends on the order of rows"
    if kind == "SHOW_REF":
        return "SUMMARIZE and DESCRIBE cannot be given an order"
    if node.get("key_targets"):
        return "USING KEY keeps whichever row comes last"
    if kind == "FUNCTION" and function_name(node) in functions.TAKING_NO_ORDER:
        return f"{function_name(node)}() depends on the order of rows, and takes no ORDER BY"
    return ORDER_DEPENDENT_JOINS.get(node["ref_type"]) if kind == "JOIN" else None


def _is_aggregate(node: Tree) -> bool:
    return kind_of(node) == "FUNCTION" and function_name(node) in functions.AGGREGATES


def _is_position(expression: Tree) -> bool:
    return kind_of(expression) == "CONSTANT" and expression["literal"]["kind"] == "INTEGER"


def _varying_arguments(call: Tree) -> list[Tree]:
    arguments = (argument["expression"] for argument in call["arguments"])
    return [argument for argument in arguments if kind_of(argument) not in ("CONSTANT", "PARAMETER")]


def _is_selected(term: Tree, select: Tree) -> bool:
    def meaning(expression: Tree) -> Any:
        names = expression.get("column_names")
        return names[-1].lower() if names else syntax.words_of({**expression, "alias": ""})

    items = select["select_list"]
    selected = [*map(meaning, items), *(item["alias"].lower() for item in items)]
    return _is_position(term) or meaning(term) in selected or any(kind_of(item) == "STAR" for item in items)
