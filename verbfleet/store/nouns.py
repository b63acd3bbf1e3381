"""Immutable documents, by scope and pin."""

from collections.abc import Mapping

from sqlalchemy import Connection, bindparam, select

from verbfleet.schemas.canonical import is_pin, pin_of
from verbfleet.store.database import NOW, Database
from verbfleet.store.tables.nouns import nouns

_GET = select(nouns.c.body).where(nouns.c.scope == bindparam("scope"), nouns.c.pin == bindparam("pin"))


class Nouns:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._insert = database.insert(nouns).values(created_at=NOW).on_conflict_do_nothing()

    def get(self, scope: str, pin: str) -> bytes | None:
        row = self._database.first(_GET, {"scope": scope, "pin": pin}) if is_pin(pin) else None
        return None if row is None else bytes(row.body)

    def put(self, scope: str, body: bytes) -> str:
        pin = pin_of(body)
        self._database.run(self._insert, {"scope": scope, "pin": pin, "body": body})
        return pin

    def put_within(self, connection: Connection, scope: str, bodies: Mapping[str, bytes]) -> None:
        # Sorted, so that two jobs that insert the same nouns cannot deadlock.
        rows = [{"scope": scope, "pin": pin, "body": bodies[pin]} for pin in sorted(bodies)]
        if rows:
            connection.execute(self._insert, rows)
