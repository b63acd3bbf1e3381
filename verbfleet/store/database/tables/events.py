from sqlalchemy import Column, Double, ForeignKey, String, Table

from verbfleet.store.database.tables import SCHEMA, SERIAL

events = Table(
    "events",
    SCHEMA,
    Column("seq", SERIAL, primary_key=True),
    # The same in every delivery: `JOB:ended`, or `QUESTION:asks`.
    Column("id", String, nullable=False),
    Column("job_id", String, ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("scope", String, nullable=False),
    # `ended` or `asks`.
    Column("kind", String, nullable=False),
    Column("state", String, nullable=False),
    Column("outcome", String),
    Column("created_at", Double, nullable=False),
    # When a sweeper delivers it to Celery. Null once that is done, or if there is nothing to deliver.
    Column("due_at", Double),
)
"""A change of a job that outsiders may care about, written in the transaction that made it."""
