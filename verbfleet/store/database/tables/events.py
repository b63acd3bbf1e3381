from sqlalchemy import BigInteger, Column, Double, Integer
from sqlmodel import Field

from verbfleet.store.database.tables import Record, sparse_index, table_of


class EventRecord(Record, table=True):
    """A change of a job that outsiders may care about, written in the transaction that made it."""

    __tablename__ = "events"
    __table_args__ = (sparse_index("events_by_due", "due_at", where_set="due_at"),)

    seq: int = Field(sa_column=Column(BigInteger().with_variant(Integer, "sqlite"), primary_key=True))
    id: str
    """The same in every delivery: `JOB:ended`, or `QUESTION:asks`."""
    job_id: str = Field(foreign_key="jobs.id", ondelete="CASCADE", index=True)
    scope: str
    kind: str
    """`ended` or `asks`."""
    state: str
    outcome: str | None = None
    created_at: float = Field(sa_type=Double)
    due_at: float | None = Field(default=None, sa_type=Double)
    """When a sweeper delivers it to Celery. Null once that is done, or if there is nothing to deliver."""


events = table_of(EventRecord)
