from sqlalchemy import BigInteger, Double, Index
from sqlmodel import Field

from verbfleet.store.database.tables import Record, sparse_index, table_of


class ScheduleRecord(Record, table=True):
    """Whoever changes a schedule or its ticks locks this row first."""

    __tablename__ = "schedules"
    __table_args__ = (Index("schedules_by_name", "scope", "name", unique=True),)

    id: str = Field(primary_key=True)
    scope: str
    name: str
    definition: str
    """A `NewSchedule` without `paused`, as JSON."""
    queue: str
    """The queue of its jobs, unless the request names one."""
    next_tick: int | None = Field(default=None, sa_type=BigInteger)
    """The first tick that has not been dealt with. Null while it is paused."""
    last_job_id: str | None = None
    actor: str | None = None
    changed_at: float = Field(sa_type=Double)


class TickRecord(Record, table=True):
    """It outlives its job, so that a backfill after `gc` does not write the same rows again."""

    __tablename__ = "ticks"
    __table_args__ = (sparse_index("ticks_pending", "schedule_id", "time", where_set="pending"),)

    schedule_id: str = Field(primary_key=True, foreign_key="schedules.id", ondelete="CASCADE")
    time: int = Field(primary_key=True, sa_type=BigInteger)
    pending: bool | None = None
    backfill: bool | None = None
    skipped: str | None = None
    """Why, if it was."""
    job_id: str | None = None


schedules = table_of(ScheduleRecord)
ticks = table_of(TickRecord)
