from sqlalchemy import Double
from sqlmodel import Field

from verbfleet.store.database.tables import Record, table_of


class PackRecord(Record, table=True):
    """What a version of a pack offers, for the servers and clients that do not have it installed."""

    __tablename__ = "packs"

    name: str = Field(primary_key=True)
    version: str = Field(primary_key=True)
    registered_at: float = Field(sa_type=Double)
    """When a worker last started with it."""
    manifest: str


class PackValueRecord(Record, table=True):
    """One value of a pack's `flow.store`, as JSON."""

    __tablename__ = "pack_values"

    scope: str = Field(primary_key=True)
    pack: str = Field(primary_key=True)
    key: str = Field(primary_key=True)
    value: str


packs = table_of(PackRecord)
pack_values = table_of(PackValueRecord)
