"""Immutable documents, by scope and pin."""

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, bindparam, select, update

from verbfleet.schemas.canonical import is_pin, pin_of
from verbfleet.store.database.connection import NOW, Database
from verbfleet.store.database.tables.nouns import nouns

FRESH_SECONDS = 300
PINS_AT_ONCE = 5000

_IN_SCOPE = nouns.c.scope == bindparam("in_scope")
_THESE = nouns.c.pin.in_(bindparam("pins", expanding=True))
_STALE = nouns.c.used_at < NOW - FRESH_SECONDS
_GET = select(nouns.c.body).where(_IN_SCOPE, nouns.c.pin == bindparam("pin"))
_FRESH = select(nouns.c.pin).where(_IN_SCOPE, _THESE, ~_STALE)
_TOUCH = update(nouns).where(_IN_SCOPE, _THESE, _STALE).values(used_at=NOW)


class Nouns:
    def __init__(self, database: Database) -> None:
        self._database = database
        insert = database.insert(nouns).values(used_at=NOW)
        self._upsert = insert.on_conflict_do_update(index_elements=["scope", "pin"], set_={"used_at": NOW})

    def get(self, scope: str, pin: str) -> bytes | None:
        row = self._database.first(_GET, {"in_scope": scope, "pin": pin}) if is_pin(pin) else None
        return None if row is None else bytes(row.body)

    def put(self, scope: str, body: bytes) -> str:
        pin = pin_of(body)
        self._database.run(self._upsert, {"scope": scope, "pin": pin, "body": body})
        return pin

    def put_within(self, connection: Connection, scope: str, bodies: Mapping[str, bytes]) -> None:
        """Nouns that were stored a moment ago are left alone: a repeated run would queue on their rows."""
        if not bodies:
            return
        values = {"in_scope": scope, "pins": list(bodies)[:PINS_AT_ONCE]}
        fresh = connection.execute(_FRESH, values).scalars().all()
        # Sorted, so that two jobs that store the same nouns cannot deadlock.
        if pins := sorted(bodies.keys() - fresh):
            connection.execute(
                self._upsert, [{"scope": scope, "pin": pin, "body": bodies[pin]} for pin in pins]
            )

    def touch(self, scope: str, pins: Sequence[str]) -> None:
        """Count these as just used, which keeps `gc` from them."""
        for start in range(0, len(pins), PINS_AT_ONCE):
            self._database.run(_TOUCH, {"in_scope": scope, "pins": pins[start : start + PINS_AT_ONCE]})
