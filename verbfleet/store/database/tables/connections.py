from sqlalchemy import Boolean, Column, Double, ForeignKey, String, Table

from verbfleet.store.database.tables import SCHEMA

connections = Table(
    "connections",
    SCHEMA,
    Column("scope", String, primary_key=True),
    Column("name", String, primary_key=True),
    Column("kind", String, nullable=False),
    Column("url", String, nullable=False),
    Column("password_env", String),
    Column("header", String),
    Column("writable", Boolean, nullable=False),
    Column("restricted", Boolean, nullable=False),
    Column("added_by", String),
    Column("added_at", Double, nullable=False),
)
"""It names the variable that holds its secret, and never holds the secret."""

source_snapshots = Table(
    "source_snapshots",
    SCHEMA,
    Column("job_id", String, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    # JSON.
    Column("snapshot", String, nullable=False),
    # The job got as far as committing a write, so its retries must keep to these rows too.
    Column("committing", Boolean, nullable=False),
)
"""What a job read from its sources, so that each of its attempts works on the same rows."""
