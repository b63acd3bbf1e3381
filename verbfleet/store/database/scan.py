"""Reads a whole table in short queries, which hold up no writer and take little memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sqlalchemy import Executable, Select, Table, literal_column, select, tuple_

from verbfleet.store.database.connection import Row

BATCH = 200


def pages(run: Callable[[Executable], Sequence[Row]], table: Table, *where: Any) -> Iterator[Sequence[Row]]:
    """Rows in key order, with every column that the database has, those of a newer release included."""
    key = list(table.primary_key)
    everything: Select[Any] = select(literal_column("*"))
    query = everything.select_from(table).where(*where).order_by(*key).limit(BATCH)
    rows = run(query)
    while rows:
        yield rows
        last = tuple(rows[-1]._mapping[part.name] for part in key)
        rows = run(query.where(tuple_(*key) > last))
