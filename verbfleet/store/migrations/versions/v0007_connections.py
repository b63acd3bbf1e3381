"""Connections, and what jobs have read through them."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, ForeignKey, String

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "connections",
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
    op.create_table(
        "source_snapshots",
        Column("job_id", String, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        Column("snapshot", String, nullable=False),
        Column("committing", Boolean, nullable=False),
    )
