"""A scope's webhooks."""

import uuid
from collections.abc import Sequence

from sqlalchemy import delete, select

from verbfleet.store.database.connection import NOW, Database, Row
from verbfleet.store.database.tables.webhooks import deliveries, webhooks


class Webhooks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self, scope: str) -> Sequence[Row]:
        return self._database.run(select(webhooks).filter_by(scope=scope).order_by(webhooks.c.name))

    def get(self, webhook_id: str) -> Row | None:
        return self._database.first(select(webhooks).filter_by(id=webhook_id))

    def add(self, scope: str, name: str, url: str, secret: str, actor: str | None) -> Row | None:
        """None if the name is taken."""
        insert = self._database.insert(webhooks).values(
            id=uuid.uuid4().hex, scope=scope, name=name, url=url, secret=secret, actor=actor, created_at=NOW
        )
        return self._database.first(insert.on_conflict_do_nothing().returning(webhooks))

    def remove(self, webhook_id: str) -> None:
        self._database.run(delete(webhooks).filter_by(id=webhook_id))
        self._database.run(delete(deliveries).filter_by(target=webhook_id))
