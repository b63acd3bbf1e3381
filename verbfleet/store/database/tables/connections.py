from sqlalchemy import Double
from sqlmodel import Field

from verbfleet.store.database.tables import Record, table_of


class ConnectionRecord(Record, table=True):
    """It names the variable that holds its secret, and never holds the secret."""

    __tablename__ = "connections"

    scope: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    kind: str
    url: str
    password_env: str | None = None
    header: str | None = None
    writable: bool
    restricted: bool
    added_by: str | None = None
    added_at: float = Field(sa_type=Double)


class SourceSnapshotRecord(Record, table=True):
    """What a job read from its sources, so that each of its attempts works on the same rows."""

    __tablename__ = "source_snapshots"

    job_id: str = Field(primary_key=True, foreign_key="jobs.id", ondelete="CASCADE")
    snapshot: str
    """JSON."""
    committing: bool
    """The job got as far as committing a write, so its retries must keep to these rows too."""


connections = table_of(ConnectionRecord)
source_snapshots = table_of(SourceSnapshotRecord)
