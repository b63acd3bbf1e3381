"""The packs that workers have registered, and the values that packs keep."""

from sqlalchemy import ColumnElement, delete, func, select

from verbfleet.schemas.packs import PackManifest
from verbfleet.store.database.connection import NOW, Database
from verbfleet.store.database.tables.packs import pack_values, packs


class Packs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def register(self, manifest: PackManifest) -> None:
        latest = {"manifest": manifest.model_dump_json(), "registered_at": NOW}
        insert = self._database.insert(packs).values(name=manifest.name, version=manifest.version, **latest)
        self._database.run(insert.on_conflict_do_update(index_elements=["name", "version"], set_=latest))

    def registered(self) -> list[PackManifest]:
        """Every version of every pack, the one that was registered last at the end."""
        rows = self._database.run(select(packs.c.manifest).order_by(packs.c.registered_at))
        return [PackManifest.model_validate_json(row.manifest) for row in rows]


class PackValues:
    """One pack's JSON texts by key, in one scope."""

    def __init__(self, database: Database, scope: str, pack: str) -> None:
        self._database = database
        self._owner = {"scope": scope, "pack": pack}
        self._ours = (pack_values.c.scope == scope) & (pack_values.c.pack == pack)

    def get(self, key: str) -> str | None:
        row = self._database.first(select(pack_values.c.value).where(self._at(key)))
        return None if row is None else str(row.value)

    def put(self, key: str, value: str, *, replace: bool) -> str:
        """Returns what the key holds afterwards."""
        insert = self._database.insert(pack_values).values(**self._owner, key=key, value=value)
        kept = {"value": value if replace else pack_values.c.value}
        upsert = insert.on_conflict_do_update(index_elements=["scope", "pack", "key"], set_=kept)
        return str(self._database.run(upsert.returning(pack_values.c.value))[0].value)

    def delete(self, key: str) -> bool:
        return bool(self._database.run(delete(pack_values).where(self._at(key)).returning(pack_values.c.key)))

    def keys(self) -> list[str]:
        return sorted(row.key for row in self._database.run(select(pack_values.c.key).where(self._ours)))

    def count(self) -> int:
        return int(self._database.run(select(func.count()).where(self._ours))[0][0])

    def _at(self, key: str) -> ColumnElement[bool]:
        return self._ours & (pack_values.c.key == key)
