"""Bearer tokens for the HTTP API."""

from alembic import op
from sqlalchemy import Column, Double, String

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "tokens",
        Column("sha256", String, primary_key=True),
        Column("name", String, nullable=False),
        Column("scope", String, nullable=False),
        Column("role", String, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("revoked_at", Double),
    )
