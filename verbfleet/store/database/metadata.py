"""Small named texts about the fleet itself, such as its id."""

from sqlalchemy import select

from verbfleet.store.database.connection import Database
from verbfleet.store.database.tables.metadata import fleet_metadata


class FleetMetadata:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, name: str) -> str | None:
        row = self._database.first(select(fleet_metadata.c.text).where(fleet_metadata.c.name == name))
        return None if row is None else str(row.text)

    def starting_with(self, prefix: str) -> dict[str, str]:
        rows = self._database.run(select(fleet_metadata).where(fleet_metadata.c.name.startswith(prefix)))
        return {row.name: row.text for row in rows}

    def set(self, name: str, text: str) -> None:
        insert = self._database.insert(fleet_metadata).values(name=name, text=text)
        self._database.run(insert.on_conflict_do_update(index_elements=["name"], set_={"text": text}))

    def setdefault(self, name: str, text: str) -> str:
        """The stored text, which is `text` unless somebody came first."""
        if (found := self.get(name)) is not None:
            return found
        self._database.run(
            self._database.insert(fleet_metadata).values(name=name, text=text).on_conflict_do_nothing()
        )
        return self.get(name) or text
