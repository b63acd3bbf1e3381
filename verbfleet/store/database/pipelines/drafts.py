"""Saved drafts: a name for a noun, which keeps `gc` from it."""

from datetime import UTC, datetime

from sqlalchemy import delete, select

from verbfleet.schemas.published import SavedDraft
from verbfleet.store.database.connection import NOW, Database, Row
from verbfleet.store.database.tables.published import drafts


class Drafts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self, scope: str) -> list[SavedDraft]:
        """The latest saved first."""
        query = select(drafts).filter_by(scope=scope).order_by(drafts.c.saved_at.desc())
        return list(map(_draft_of, self._database.run(query)))

    def save(self, scope: str, name: str, title: str, pin: str, actor: str | None) -> SavedDraft:
        values = {"title": title, "pin": pin, "actor": actor, "saved_at": NOW}
        insert = self._database.insert(drafts).values(scope=scope, name=name, **values)
        upsert = insert.on_conflict_do_update(index_elements=["scope", "name"], set_=values)
        return _draft_of(self._database.run(upsert.returning(drafts))[0])

    def remove(self, scope: str, name: str) -> SavedDraft | None:
        row = self._database.first(delete(drafts).filter_by(scope=scope, name=name).returning(drafts))
        return _draft_of(row) if row else None


def _draft_of(row: Row) -> SavedDraft:
    saved_at = datetime.fromtimestamp(row.saved_at, UTC)
    return SavedDraft(name=row.name, title=row.title, pin=row.pin, saved_by=row.actor, saved_at=saved_at)
