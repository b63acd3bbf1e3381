from sqlalchemy import Double
from sqlmodel import Field

from verbfleet.store.database.tables import Record, table_of


class ReceiptRecord(Record, table=True):
    """The receipt of one job. Identical runs have equal receipts, a row each."""

    __tablename__ = "receipts"

    job_id: str = Field(primary_key=True, foreign_key="jobs.id", ondelete="CASCADE")
    scope: str
    receipt_sha256: str = Field(index=True)
    recipe_sha256: str = Field(index=True)
    plan_sha256: str = Field(index=True)
    input_sha256: str = Field(index=True)
    output_sha256: str = Field(index=True)
    created_at: float = Field(sa_type=Double)
    receipt: str
    """Canonical JSON, whose digest is `receipt_sha256`."""
    envelope: str | None = None
    """The signed form, as JSON."""


receipts = table_of(ReceiptRecord)
