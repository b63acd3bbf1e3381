from sqlalchemy import Column, Double, ForeignKey, String, Table

from verbfleet.store.database.tables import SCHEMA

receipts = Table(
    "receipts",
    SCHEMA,
    Column("job_id", String, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("scope", String, nullable=False),
    Column("receipt_sha256", String, nullable=False, index=True),
    Column("recipe_sha256", String, nullable=False, index=True),
    Column("plan_sha256", String, nullable=False, index=True),
    Column("input_sha256", String, nullable=False, index=True),
    Column("output_sha256", String, nullable=False, index=True),
    Column("created_at", Double, nullable=False),
    # Canonical JSON, whose digest is `receipt_sha256`.
    Column("receipt", String, nullable=False),
    # The signed form, as JSON.
    Column("envelope", String),
)
"""The receipt of one job. Identical runs have equal receipts, a row each."""
