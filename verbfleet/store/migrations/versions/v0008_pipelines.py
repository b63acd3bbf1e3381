"""Published recipes and drafts, schedules and their ticks, webhooks and their deliveries."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, String, column

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    _recipes()
    _schedules()
    _webhooks()


def _recipes() -> None:
    op.add_column("jobs", Column("recipe_name", String))
    op.add_column("jobs", Column("recipe_versions", String))
    _sparse_index("jobs_by_recipe", "jobs", ["scope", "recipe_name", "seq"], "recipe_name")
    op.create_table("recipe_names", *_key("scope", "name"), Column("live", Integer))
    op.create_table(
        "recipe_versions",
        *_key("scope", "name"),
        Column("version", Integer, primary_key=True),
        *_required("title", "pin", "document"),
        Column("actor", String),
        Column("created_at", Double, nullable=False),
    )
    op.create_table(
        "drafts",
        *_key("scope", "name"),
        *_required("title", "pin"),
        Column("actor", String),
        Column("saved_at", Double, nullable=False),
    )


def _schedules() -> None:
    op.create_table(
        "schedules",
        *_key("id"),
        *_required("scope", "name", "definition", "queue"),
        Column("next_tick", BigInteger),
        Column("last_job_id", String),
        Column("actor", String),
        Column("changed_at", Double, nullable=False),
    )
    op.create_index("schedules_by_name", "schedules", ["scope", "name"], unique=True)
    op.create_table(
        "ticks",
        Column("schedule_id", String, ForeignKey("schedules.id", ondelete="CASCADE"), primary_key=True),
        Column("time", BigInteger, primary_key=True),
        Column("pending", Boolean),
        Column("backfill", Boolean),
        Column("skipped", String),
        Column("job_id", String),
    )
    _sparse_index("ticks_pending", "ticks", ["schedule_id", "time"], "pending")


def _webhooks() -> None:
    op.create_table(
        "webhooks",
        *_key("id"),
        *_required("scope", "name", "url", "secret"),
        Column("actor", String),
        Column("created_at", Double, nullable=False),
    )
    op.create_index("webhooks_by_name", "webhooks", ["scope", "name"], unique=True)
    op.create_table(
        "deliveries",
        Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        *_required("target", "scope", "event_id"),
        Column("job_id", String, ForeignKey("jobs.id", ondelete="CASCADE"), index=True),
        Column("created_at", Double, nullable=False),
        Column("due_at", Double),
        Column("tries", Integer, nullable=False, server_default="0"),
        Column("first_tried_at", Double),
        Column("error", String),
    )
    op.create_index("deliveries_by_target", "deliveries", ["target", "seq"])
    _sparse_index("deliveries_by_due", "deliveries", ["target", "due_at"], "due_at")
    _sparse_index("deliveries_with_errors", "deliveries", ["target"], "error")


def _key(*names: str) -> list[Column[str]]:
    return [Column(name, String, primary_key=True) for name in names]


def _required(*names: str) -> list[Column[str]]:
    return [Column(name, String, nullable=False) for name in names]


def _sparse_index(name: str, table: str, columns: list[str], where_set: str) -> None:
    condition = column(where_set).is_not(None)
    op.create_index(name, table, columns, sqlite_where=condition, postgresql_where=condition)
