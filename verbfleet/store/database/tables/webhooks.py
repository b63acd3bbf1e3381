from sqlalchemy import BigInteger, Column, Double, Index, Integer
from sqlmodel import Field

from verbfleet.store.database.tables import Record, sparse_index, table_of

LINEAGE = "openlineage"
"""The `target` of deliveries to the fleet's OpenLineage endpoint."""


class WebhookRecord(Record, table=True):
    __tablename__ = "webhooks"
    __table_args__ = (Index("webhooks_by_name", "scope", "name", unique=True),)

    id: str = Field(primary_key=True)
    scope: str
    name: str
    url: str
    secret: str
    actor: str | None = None
    created_at: float = Field(sa_type=Double)


class DeliveryRecord(Record, table=True):
    """An event that is owed to one receiver. It is written in the event's own transaction."""

    __tablename__ = "deliveries"
    __table_args__ = (
        Index("deliveries_by_target", "target", "seq"),
        sparse_index("deliveries_by_due", "target", "due_at", where_set="due_at"),
        sparse_index("deliveries_with_errors", "target", where_set="error"),
    )

    seq: int = Field(sa_column=Column(BigInteger().with_variant(Integer, "sqlite"), primary_key=True))
    target: str
    """A webhook's id, or `LINEAGE`."""
    scope: str
    event_id: str
    job_id: str | None = Field(default=None, foreign_key="jobs.id", ondelete="CASCADE", index=True)
    """Null for a test."""
    created_at: float = Field(sa_type=Double)
    due_at: float | None = Field(default=None, sa_type=Double)
    """When it is tried next. Null once it has been delivered or given up."""
    tries: int = Field(default=0, sa_column_kwargs={"server_default": "0"})
    first_tried_at: float | None = Field(default=None, sa_type=Double)
    error: str | None = None
    """Of the last try."""


webhooks = table_of(WebhookRecord)
deliveries = table_of(DeliveryRecord)
