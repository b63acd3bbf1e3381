"""Numbers the rows of a SELECT's tables, so that there is something to break any tie by."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from verbfleet.data.datasets.database import ROW_NUMBER
from verbfleet.data.datasets.syntax import Tree, kind_of, table_name, walk
from verbfleet.data.datasets.values import identifier

Template = Callable[[str], Tree]
"""Parses a SELECT into a query node."""


def numbered_view(table: str) -> str:
    """The name of the view that has an input's rows with their numbers."""
    return f"{table.lower().replace('.', ' ')} numbered"


class RowKeys:
    def __init__(
        self,
        select: Tree,
        template: Template,
        inputs: set[int],
        ordered: Mapping[int, bool],
        columns: Callable[[Tree], set[str]],
    ) -> None:
        """`inputs` and `ordered` say, by `id`, which tables are the step's inputs and which have an order."""
        self._select = select
        self._template = template
        self._inputs = inputs
        self._ordered = ordered
        self._columns = columns
        self._tables = [t for t in _visible_tables(select["from_table"]) if kind_of(t) != "EMPTY"]

    @cached_property
    def possible(self) -> bool:
        """Whether a further column would go unnoticed. It would not in `to_json(t)` or `COLUMNS('regex')`."""
        aliases = {_alias(table).lower() for table in self._tables}.difference(
            *map(self._columns, self._tables)
        )
        for node in walk([part for key, part in self._select.items() if key != "cte_map"]):
            kind = kind_of(node)
            is_whole_row = kind == "COLUMN_REF" and ".".join(node["column_names"]).lower() in aliases
            if is_whole_row or (kind == "POSITIONAL_REFERENCE" and len(self._tables) > 1):
                return False
        return not any("expr" in star for star in self._stars())

    @property
    def follow_the_input(self) -> bool:
        """Whether there is one table, and it has an order."""
        return len(self._tables) == 1 and self._ordered.get(id(self._tables[0]), False) and self.possible

    @cached_property
    def expressions(self) -> list[Tree]:
        """Together they tell any two rows apart. Asking for them adds them to the tables."""
        names = [f"{ROW_NUMBER} {place}" for place in range(len(self._tables))]
        for star in self._stars():
            for table, name in zip(self._tables, names, strict=True):
                if star["relation_name"].lower() in ("", _alias(table).lower()):
                    star["exclude_list"].append(name)
        for table, name in zip(self._tables, names, strict=True):
            self._number(table, identifier(name))
        return [self._template(f"SELECT {identifier(name)}")["select_list"][0] for name in names]

    def _stars(self) -> list[Tree]:
        parts = [
            part for key, part in self._select.items() if key not in ("cte_map", "from_table", "modifiers")
        ]
        return [node for node in walk(parts, into_queries=False) if kind_of(node) == "STAR"]

    def _number(self, table: Tree, column: str) -> None:
        if id(table) in self._inputs:
            view = identifier(numbered_view(table_name(table)))
            inner = f"SELECT * RENAME ({identifier(ROW_NUMBER)} AS {column}) FROM {view}"
        else:
            # Rows that tie on every column cannot be told apart, so it does not matter which comes first.
            order = "" if self._ordered.get(id(table)) else "ORDER BY row(*COLUMNS(*))"
            inner = f"SELECT *, row_number() OVER ({order}) AS {column} FROM t"
        wrapper = self._template(f"SELECT 1 FROM ({inner})")["from_table"]
        wrapper["alias"] = _alias(table)
        if id(table) in self._inputs:
            wrapper["column_name_alias"] = table["column_name_alias"]
        else:
            wrapper["subquery"]["node"]["from_table"] = dict(table)
        table.clear()
        table.update(wrapper)


def _visible_tables(table: Tree) -> Iterator[Tree]:
    if kind_of(table) != "JOIN":
        yield table
        return
    yield from _visible_tables(table["left"])
    if table["join_type"] not in ("SEMI", "ANTI"):
        yield from _visible_tables(table["right"])


def _alias(table: Tree) -> str:
    return str(
        table.get("alias") or table.get("table_name") or table.get("function", {}).get("function_name", "")
    )
