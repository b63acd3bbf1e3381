"""Adopted nodes, and the authors of proposed ones."""

from alembic import op
from sqlalchemy import Column, Double, Integer, String

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "catalog_changes",
        Column("scope", String, primary_key=True),
        Column("seq", Integer, primary_key=True),
        Column("review_pin", String, nullable=False),
        Column("actor", String),
        Column("created_at", Double, nullable=False),
        Column("contract", String, nullable=False),
    )
    op.create_table(
        "node_authors",
        *(Column(name, String, primary_key=True) for name in ("scope", "code_sha256", "actor")),
    )
    op.add_column("jobs", Column("kept_catalog_seq", Integer))
