"""Writing an output to a table: whether it fits, and the statements of each mode."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, ClassVar, NamedTuple

from verbfleet.connectors.databases.session import MARKERS, Session
from verbfleet.connectors.databases.statements import quote
from verbfleet.connectors.link import Link
from verbfleet.connectors.staging import MISFIT, Rows, SourceColumns, Spool
from verbfleet.errors import Refusal
from verbfleet.schemas.base import clip
from verbfleet.schemas.connections import Write

STAGED = '"verbfleet staged"'
NOT_A_SELECT = "A source is one SELECT"


class TableColumn(NamedTuple):
    declared: str
    """Its type, as the database spells it."""
    required: bool = False
    """It is NOT NULL, and has no default."""


class TableName(NamedTuple):
    schema: str | None
    name: str

    def __str__(self) -> str:
        return ".".join(quote(part) for part in self if part is not None)

    @property
    def markers(self) -> "TableName":
        """They lie beside the table, where the user is likeliest to have rights."""
        return self._replace(name=MARKERS)


@dataclass(frozen=True)
class Load:
    """An output that fits its table, and is ready to be sent."""

    write: Write
    table: TableName
    columns: dict[str, TableColumn]
    """Those that get a value, by the table's names and in the file's order."""
    types: list[str]
    """The DuckDB type that each was cast to."""
    keys: list[str]
    file: BinaryIO


class Tables(ABC):
    """One kind of database's part in sources and sinks."""

    insert_option: ClassVar[str] = ""
    session: Session

    @property
    def link(self) -> Link:
        return self.session.link

    @abstractmethod
    def read(self, query: str, params: Mapping[str, Any], head: int | None, spool: Spool) -> SourceColumns:
        """Spool the rows of one SELECT, or the first `head` of them."""

    @abstractmethod
    def name_of(self, target: str) -> TableName: ...

    @abstractmethod
    def describe(self, table: TableName) -> dict[str, TableColumn] | None:
        """None if there is no such table."""

    @abstractmethod
    def declare(self, rows: Rows, name: str) -> str:
        """The type of a new table's column."""

    @abstractmethod
    def held_as(self, declared: str, kind: str) -> str:
        """The DuckDB type with the same values as a table's column, for an output's column of type `kind`."""

    @abstractmethod
    def cascades_to(self, table: TableName) -> list[str]:
        """The other tables whose rows change when this one's are deleted."""

    @abstractmethod
    def copy(self, table: str, load: Load) -> None: ...

    @abstractmethod
    def begin_writing(self, key: str, loads: Sequence[Load]) -> None:
        """Begin the transaction, with the markers' table in place and other writers held off."""

    @abstractmethod
    def check_constraints(self) -> None:
        """Those that would wait for the commit, which must not fail once another connection's has passed."""

    def prepare(self, write: Write, rows: Rows) -> Load:
        """It changes nothing."""
        table = self.name_of(write.target)
        if table.name.lower() == MARKERS:
            raise self.link.refusal(f"{MARKERS} is where verbfleet notes what it has written")
        found = self.describe(table) or {name: TableColumn(self.declare(rows, name)) for name in rows.types}
        names = {name: _match(name, found) for name in rows.types}
        if unknown := [name for name, match in names.items() if match is None]:
            raise self._misfit(write, f"it has no column {_listed(unknown)}; it has {_listed(found)}")
        columns = {match: found[match] for match in names.values() if match is not None}
        missing = [name for name, column in found.items() if column.required and name not in columns]
        if missing and write.mode != "merge":
            raise self._misfit(write, f"it needs a value for {_listed(missing)}, which the output lacks")
        types = {}
        for (name, kind), column in zip(rows.types.items(), columns.values(), strict=True):
            types[name] = self.held_as(column.declared, kind)
            if (cell := rows.misfit(name, types[name])) is not None:
                why = f"its column {name!r} is {column.declared}, which cannot hold the {kind} {cell!r}"
                raise self._misfit(write, f"{why} exactly; round or cast it in the recipe")
        keys = [_match(key, rows.types) or key for key in dict.fromkeys(write.keys)]
        if unknown := [key for key in keys if key not in rows.types]:
            raise self._misfit(write, f"the key {_listed(unknown)} is none of {_listed(rows.types)}")
        if write.mode == "replace" and (others := self.cascades_to(table)):
            raise self._misfit(
                write, f"replacing its rows would change those of {_listed(others)}; use merge"
            )
        file = rows.for_database(self.link.connection.kind, types, keys)
        return Load(write, table, columns, list(types.values()), [names[key] or key for key in keys], file)

    def load(self, load: Load) -> None:
        """DELETE, not TRUNCATE or a swap: readers go on seeing the old rows, and views and grants stay."""
        execute, table = self.session.execute, load.table
        if (found := self.describe(table)) is None:
            parts = [f"{quote(name)} {column.declared}" for name, column in load.columns.items()]
            parts += [f"PRIMARY KEY ({', '.join(map(quote, load.keys))})"] if load.keys else []
            execute(f"CREATE TABLE {table} ({', '.join(parts)})")
        elif any(
            name not in found or found[name].declared != load.columns[name].declared for name in load.columns
        ):
            raise self.link.failure(f"the table {table} changed while the output was being prepared for it")
        if load.write.mode == "replace":
            execute(f"DELETE FROM {table}")
        if load.write.mode == "merge":
            self._merge(load)
        else:
            self.copy(str(table), load)

    def _merge(self, load: Load) -> None:
        """Not ON CONFLICT, which would need a unique index on the keys."""
        execute, table, names = self.session.execute, load.table, [*map(quote, load.columns)]
        execute(f"CREATE TEMP TABLE {STAGED} AS SELECT {', '.join(names)} FROM {table} LIMIT 0")
        self.copy(STAGED, load)
        execute(f"ANALYZE {STAGED}")
        keys = [*map(quote, load.keys)]
        same = " AND ".join(f"old.{key} = new.{key}" for key in keys)
        if changes := [f"{name} = new.{name}" for name in names if name not in keys]:
            execute(f"UPDATE {table} AS old SET {', '.join(changes)} FROM {STAGED} AS new WHERE {same}")
        execute(
            f"INSERT INTO {table} ({', '.join(names)}) {self.insert_option} SELECT new.* "
            f"FROM {STAGED} AS new LEFT JOIN {table} AS old ON {same} WHERE old.{keys[0]} IS NULL"
        )
        execute(f"DROP TABLE {STAGED}")

    def _misfit(self, write: Write, why: str) -> Refusal:
        return self.link.refusal(f"{write.output} does not fit the table {write.target!r}: {why}", MISFIT)


def _match(name: str, others: Mapping[str, object]) -> str | None:
    """The same name, or else the only one that differs just in case."""
    found = [name] if name in others else [other for other in others if other.lower() == name.lower()]
    return found[0] if len(found) == 1 else None


def _listed(names: Sequence[str] | Mapping[str, object]) -> str:
    return clip(", ".join(map(repr, names)), 400)
