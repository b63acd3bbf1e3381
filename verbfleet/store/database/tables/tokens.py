from sqlalchemy import Column, Double, String, Table

from verbfleet.store.database.tables import SCHEMA

tokens = Table(
    "tokens",
    SCHEMA,
    Column("sha256", String, primary_key=True),
    Column("name", String, nullable=False),
    Column("scope", String, nullable=False),
    Column("role", String, nullable=False),
    # Those that it may use, separated by spaces. Null allows any.
    Column("queues", String),
    Column("created_at", Double, nullable=False),
    Column("revoked_at", Double),
)
"""A bearer token's digest. Rows stay after revocation: an empty table means an open loopback API."""
