"""Jobs, nouns, receipts, workers and facts."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, LargeBinary, String, text

revision = "0001"
down_revision = None

DIGESTS = ("receipt_sha256", "recipe_sha256", "plan_sha256", "input_sha256", "output_sha256")


def upgrade() -> None:
    _create_jobs()
    op.create_table(
        "nouns",
        Column("scope", String, primary_key=True),
        Column("pin", String, primary_key=True),
        *_required(Double, "used_at"),
        *_required(LargeBinary, "body"),
    )
    op.create_table(
        "receipts",
        Column("job_id", String, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        *_required(String, "scope", *DIGESTS),
        *_required(Double, "created_at"),
        *_required(String, "receipt"),
        *_optional(String, "envelope"),
    )
    for name in DIGESTS:
        op.create_index(f"ix_receipts_{name}", "receipts", [name])
    op.create_table(
        "workers",
        Column("id", String, primary_key=True),
        *_required(String, "name", "queues", "sandbox"),
        *_required(Integer, "concurrency", "release"),
        *_required(Double, "started_at", "seen_at", "alive_until", "steady_since"),
    )
    op.create_table("facts", Column("name", String, primary_key=True), *_required(String, "text"))


def _create_jobs() -> None:
    op.create_table(
        "jobs",
        Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        *_required(String, "id", "scope", "verb", "queue", "state", "aliases"),
        *_optional(String, "actor", "parent_id", "idempotency_key", "outcome", "result_pin", "worker"),
        *_required(Boolean, "brokered"),
        *_required(Integer, "release", "attempt", "crashes", "setbacks", "open_children"),
        *_required(Double, "spent_seconds", "created_at"),
        *_optional(Double, "started_at", "finished_at", "due_at"),
        # The large ones come last, since SQLite reads a row from its start.
        *_optional(String, "progress", "question", "answerers", "answer", "memory", "findings"),
        *_required(String, "request"),
    )
    op.create_index("jobs_by_id", "jobs", ["id"], unique=True)
    op.create_index("jobs_by_scope", "jobs", ["scope", "seq"])
    op.create_index("jobs_by_state", "jobs", ["state", "scope", "seq"])
    _sparse_index("jobs_by_due", ["state", "due_at"], "due_at")
    _sparse_index("jobs_by_parent", ["parent_id", "seq"], "parent_id")
    _sparse_index("jobs_by_result", ["result_pin"], "result_pin")
    _sparse_index("jobs_by_key", ["scope", "idempotency_key"], "idempotency_key", unique=True)


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names]


def _sparse_index(name: str, columns: list[str], where_set: str, unique: bool = False) -> None:
    where = text(f"{where_set} IS NOT NULL")
    op.create_index(name, "jobs", columns, unique=unique, sqlite_where=where, postgresql_where=where)
