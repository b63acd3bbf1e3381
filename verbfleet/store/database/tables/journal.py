from sqlalchemy import Column, Double, ForeignKey, Integer, String, Table

from verbfleet.store.database.tables import SCHEMA

journal = Table(
    "journal",
    SCHEMA,
    Column("job_id", String, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("scope", String, nullable=False),
    Column("name", String, nullable=False),
    Column("occurrence", Integer, nullable=False),
    Column("kind", String, nullable=False),
    Column("arguments", String, nullable=False),
    Column("state", String, nullable=False),
    Column("tries", Integer, nullable=False),
    Column("actor", String),
    Column("started_at", Double, nullable=False),
    Column("finished_at", Double),
    Column("wake_at", Double),
    Column("value", String),
    Column("error", String),
)
"""One call that a workflow made: a step, a question, a timer, or child jobs."""

pending_children = Table(
    "pending_children",
    SCHEMA,
    # The parent.
    Column("job_id", String, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("scope", String, nullable=False),
    # The columns of its future row, as JSON.
    Column("child", String, nullable=False),
)
"""A child that becomes a job once one of its siblings has ended."""
