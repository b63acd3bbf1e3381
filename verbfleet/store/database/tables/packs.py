from sqlalchemy import Column, Double, String, Table

from verbfleet.store.database.tables import SCHEMA

packs = Table(
    "packs",
    SCHEMA,
    Column("name", String, primary_key=True),
    Column("version", String, primary_key=True),
    # When a worker last started with it.
    Column("registered_at", Double, nullable=False),
    Column("manifest", String, nullable=False),
)
"""What a version of a pack offers, for the servers and clients that do not have it installed."""

pack_values = Table(
    "pack_values",
    SCHEMA,
    Column("scope", String, primary_key=True),
    Column("pack", String, primary_key=True),
    Column("key", String, primary_key=True),
    Column("value", String, nullable=False),
)
"""One value of a pack's `flow.store`, as JSON."""
