from sqlalchemy import Double
from sqlmodel import Field

from verbfleet.store.database.tables import Record, table_of


class EntryRecord(Record, table=True):
    """One call that a workflow made: a step, a question, a timer, or child jobs."""

    __tablename__ = "journal"

    job_id: str = Field(primary_key=True, foreign_key="jobs.id", ondelete="CASCADE")
    position: int = Field(primary_key=True)
    scope: str
    name: str
    occurrence: int
    kind: str
    arguments: str
    state: str
    tries: int
    actor: str | None = None
    started_at: float = Field(sa_type=Double)
    finished_at: float | None = Field(default=None, sa_type=Double)
    wake_at: float | None = Field(default=None, sa_type=Double)
    value: str | None = None
    error: str | None = None


class PendingChildRecord(Record, table=True):
    """A child that becomes a job once one of its siblings has ended."""

    __tablename__ = "pending_children"

    job_id: str = Field(primary_key=True, foreign_key="jobs.id", ondelete="CASCADE")
    """The parent."""
    position: int = Field(primary_key=True)
    scope: str
    child: str
    """The columns of its future row, as JSON."""


journal = table_of(EntryRecord)
pending_children = table_of(PendingChildRecord)
