from sqlalchemy import Column, ForeignKey, String, Table

from verbfleet.store.database.tables import SCHEMA

callbacks = Table(
    "callbacks",
    SCHEMA,
    Column("job_id", String, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("task_id", String, primary_key=True),
    # JSON. Null once they are sent, so that a repeated message does not send them again.
    Column("signatures", String),
)
"""The Celery tasks that follow one task that awaits a job: its links, its chain and its chord."""
