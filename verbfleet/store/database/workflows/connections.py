"""A scope's connections, and what jobs have read through them."""

from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import delete, select, update

from verbfleet.errors import NotFound
from verbfleet.schemas.base import clip
from verbfleet.schemas.connections import Connection, NewConnection
from verbfleet.store.database.connection import NOW, Database, Row
from verbfleet.store.database.tables.connections import connections, source_snapshots


class Connections:
    def __init__(self, database: Database, scope: str) -> None:
        self._database = database
        self._scope = scope

    def put(self, new: NewConnection, kind: str, *, restricted: bool, actor: str | None) -> Connection:
        """It takes the place of any that has its name."""
        values = new.to_json() | {"kind": kind, "restricted": restricted, "added_by": actor, "added_at": NOW}
        insert = self._database.insert(connections).values(scope=self._scope, **values)
        upsert = insert.on_conflict_do_update(index_elements=["scope", "name"], set_=values)
        return _connection_of(self._database.run(upsert.returning(connections))[0])

    def all(self) -> list[Connection]:
        rows = self._database.run(select(connections).filter_by(scope=self._scope))
        return sorted(map(_connection_of, rows), key=lambda connection: connection.name)

    def get(self, name: str) -> Connection:
        found = {connection.name: connection for connection in self.all()}
        if name not in found:
            hint = f"it has {', '.join(found)}" if found else "add one with `verbfleet connection add`"
            message = f"there is no connection {clip(name, 80)!r} in this scope; {clip(hint, 500)}"
            raise NotFound(message, code="connection_not_found")
        return found[name]

    def remove(self, name: str) -> Connection:
        found = self.get(name)
        self._database.run(delete(connections).filter_by(scope=self._scope, name=name))
        return found


class SourceSnapshots:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, job_id: str, earlier_ids: Sequence[str]) -> str | None:
        """The job's own, or else that of an earlier try at its request which may have written."""
        table = source_snapshots.c
        usable = (table.job_id == job_id) | (table.job_id.in_(earlier_ids) & table.committing)
        row = self._database.first(select(table.snapshot).where(usable))
        return None if row is None else str(row.snapshot)

    def setdefault(self, job_id: str, snapshot: str) -> str:
        """Of two attempts that race, both get the first one's."""
        table = source_snapshots.c
        insert = self._database.insert(source_snapshots)
        upsert = insert.values(job_id=job_id, snapshot=snapshot, committing=False).on_conflict_do_update(
            index_elements=["job_id"], set_={"snapshot": table.snapshot}
        )
        return str(self._database.run(upsert.returning(table.snapshot))[0].snapshot)

    def mark_committing(self, job_id: str) -> None:
        self._database.run(update(source_snapshots).filter_by(job_id=job_id).values(committing=True))


def _connection_of(row: Row) -> Connection:
    fields = {name: value for name, value in row._mapping.items() if name != "scope"}
    return Connection(**fields | {"added_at": datetime.fromtimestamp(row.added_at, UTC)})
