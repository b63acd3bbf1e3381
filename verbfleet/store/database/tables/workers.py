from sqlalchemy import Double
from sqlmodel import Field

from verbfleet.store.database.tables import Record, table_of


class WorkerRecord(Record, table=True):
    """One start of one worker."""

    __tablename__ = "workers"

    id: str = Field(primary_key=True)
    name: str
    queues: str
    """Each name has a space on both sides."""
    concurrency: int
    release: int
    sandbox: str
    packs: str | None = None
    """Each pack that it has or could not load, as JSON."""
    node_sets: str | None = None
    """The sets of nodes that it has all of, separated by spaces."""
    started_at: float = Field(sa_type=Double)
    seen_at: float = Field(sa_type=Double)
    alive_until: float = Field(sa_type=Double)
    steady_since: float = Field(sa_type=Double)
    """Since when it has reached the database without a gap."""


workers = table_of(WorkerRecord)
