"""Jobs' priorities, labels, expiry and traces; Celery callbacks; and the queues of a token."""

from typing import Any

from alembic import op
from sqlalchemy import Boolean, Column, Double, ForeignKey, Integer, String, column, text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("jobs", Column("priority", Integer, nullable=False, server_default="0"))
    op.add_column("jobs", Column("expires_at", Double))
    for name in ("labels", "traceparent"):
        op.add_column("jobs", Column(name, String))
    for name in ("has_callbacks", "stopping"):
        op.add_column("jobs", Column(name, Boolean))
    expires, queued = column("expires_at").is_not(None), text("state || '' = 'queued'")
    op.create_index("jobs_by_expiry", "jobs", ["expires_at"], sqlite_where=expires, postgresql_where=expires)
    order: list[Any] = ["queue", text("coalesce(needs, '')"), "scope", text("priority DESC"), "seq"]
    op.create_index("jobs_in_queue", "jobs", order, sqlite_where=queued, postgresql_where=queued)
    op.add_column("workers", Column("node_sets", String))
    op.add_column("tokens", Column("queues", String))
    op.create_table(
        "callbacks",
        Column("job_id", String, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        Column("task_id", String, primary_key=True),
        Column("signatures", String),
    )
