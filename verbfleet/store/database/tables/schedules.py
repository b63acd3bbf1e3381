from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, String, Table

from verbfleet.store.database.tables import SCHEMA

schedules = Table(
    "schedules",
    SCHEMA,
    Column("id", String, primary_key=True),
    Column("scope", String, nullable=False),
    Column("name", String, nullable=False),
    # A `NewSchedule` without `paused`, as JSON.
    Column("definition", String, nullable=False),
    # The queue of its jobs, unless the request names one.
    Column("queue", String, nullable=False),
    # The first tick that has not been dealt with. Null while it is paused.
    Column("next_tick", BigInteger),
    Column("last_job_id", String),
    Column("actor", String),
    Column("changed_at", Double, nullable=False),
)
"""Whoever changes a schedule or its ticks locks this row first."""

ticks = Table(
    "ticks",
    SCHEMA,
    Column("schedule_id", String, ForeignKey("schedules.id", ondelete="CASCADE"), primary_key=True),
    Column("time", BigInteger, primary_key=True),
    Column("pending", Boolean),
    Column("backfill", Boolean),
    # Why, if it was.
    Column("skipped", String),
    Column("job_id", String),
)
"""It outlives its job, so that a backfill after `gc` does not write the same rows again."""
