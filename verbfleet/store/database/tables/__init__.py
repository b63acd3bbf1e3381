"""The SQL tables, a module each. Times are seconds since 1970 on the database's clock."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from sqlalchemy import ColumnElement, Index, MetaData, Table, column
from sqlalchemy.orm import registry
from sqlmodel import SQLModel


class Record(SQLModel, registry=registry()):
    """Has a registry of its own, since a service that imports the client may have a `jobs` table too."""


def table_of(record: type[Record]) -> Table:
    return Record.metadata.tables[str(record.__tablename__)]


def sparse_index(name: str, *columns: str, where_set: str, unique: bool = False) -> Index:
    """An index of only those rows in which the column `where_set` is not null."""
    condition: ColumnElement[Any] = column(where_set).is_not(None)
    return Index(name, *columns, unique=unique, sqlite_where=condition, postgresql_where=condition)


def all_tables() -> MetaData:
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return Record.metadata
