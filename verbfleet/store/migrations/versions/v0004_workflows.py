"""Workflows: their journals, timers and children; events; and packs."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, String, column

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for name in ("needs", "home_queue", "retry_of", "first_id"):
        op.add_column("jobs", Column(name, String))
    op.add_column("jobs", Column("wake_at", Double))
    op.add_column("jobs", Column("journaled", Boolean))
    _sparse_index("jobs_by_wake", "jobs", "wake_at")
    op.add_column("workers", Column("packs", String))
    op.create_table(
        "journal",
        Column("job_id", String, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        Column("position", Integer, primary_key=True),
        *(Column(name, String, nullable=False) for name in ("scope", "name", "kind", "arguments", "state")),
        *(Column(name, Integer, nullable=False) for name in ("occurrence", "tries")),
        *(Column(name, String) for name in ("actor", "value", "error")),
        Column("started_at", Double, nullable=False),
        *(Column(name, Double) for name in ("finished_at", "wake_at")),
    )
    op.create_table(
        "pending_children",
        Column("job_id", String, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        Column("position", Integer, primary_key=True),
        *(Column(name, String, nullable=False) for name in ("scope", "child")),
    )
    op.create_table(
        "events",
        Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("job_id", String, ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False, index=True),
        *(Column(name, String, nullable=False) for name in ("id", "scope", "kind", "state")),
        Column("outcome", String),
        Column("created_at", Double, nullable=False),
        Column("due_at", Double),
    )
    _sparse_index("events_by_due", "events", "due_at")
    op.create_table(
        "packs",
        *(Column(name, String, primary_key=True) for name in ("name", "version")),
        Column("registered_at", Double, nullable=False),
        Column("manifest", String, nullable=False),
    )
    op.create_table(
        "pack_values",
        *(Column(name, String, primary_key=True) for name in ("scope", "pack", "key")),
        Column("value", String, nullable=False),
    )


def _sparse_index(name: str, table: str, indexed: str) -> None:
    is_set = column(indexed).is_not(None)
    op.create_index(name, table, [indexed], sqlite_where=is_set, postgresql_where=is_set)
