from sqlalchemy import Column, Double, Integer, String, Table

from verbfleet.store.database.tables import SCHEMA

catalog_changes = Table(
    "catalog_changes",
    SCHEMA,
    Column("scope", String, primary_key=True),
    # 1, 2, 3... within the scope, with no gaps: a reader needs only the rows after the last it saw.
    Column("seq", Integer, primary_key=True),
    Column("review_pin", String, nullable=False),
    Column("actor", String),
    Column("created_at", Double, nullable=False),
    # The node as it stands after the change, source included, as JSON.
    Column("contract", String, nullable=False),
)
"""An adoption or a quarantine. Rows are only added, so every version that ever ran is kept."""

node_authors = Table(
    "node_authors",
    SCHEMA,
    Column("scope", String, primary_key=True),
    Column("code_sha256", String, primary_key=True),
    Column("actor", String, primary_key=True),
)
"""Somebody who had a hand in this source, and so may not review it."""
