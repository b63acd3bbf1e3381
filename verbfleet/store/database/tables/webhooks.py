from sqlalchemy import Column, Double, ForeignKey, Integer, String, Table

from verbfleet.store.database.tables import SCHEMA, SERIAL

LINEAGE = "openlineage"
"""The `target` of deliveries to the fleet's OpenLineage endpoint."""

webhooks = Table(
    "webhooks",
    SCHEMA,
    Column("id", String, primary_key=True),
    Column("scope", String, nullable=False),
    Column("name", String, nullable=False),
    Column("url", String, nullable=False),
    Column("secret", String, nullable=False),
    Column("actor", String),
    Column("created_at", Double, nullable=False),
)

deliveries = Table(
    "deliveries",
    SCHEMA,
    Column("seq", SERIAL, primary_key=True),
    # A webhook's id, or `LINEAGE`.
    Column("target", String, nullable=False),
    Column("scope", String, nullable=False),
    Column("event_id", String, nullable=False),
    # Null for a test.
    Column("job_id", String, ForeignKey("jobs.id", ondelete="CASCADE"), index=True),
    Column("created_at", Double, nullable=False),
    # When it is tried next. Null once it has been delivered or given up.
    Column("due_at", Double),
    Column("tries", Integer, nullable=False, default=0, server_default="0"),
    Column("first_tried_at", Double),
    # Of the last try.
    Column("error", String),
)
"""An event that is owed to one receiver. It is written in the event's own transaction."""
