"""Jobs' titles, what a search reads, who first sent a retried request, and the console's sign-ins."""

from alembic import op
from sqlalchemy import Column, Double, String, text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    for name in ("title", "words", "first_actor"):
        op.add_column("jobs", Column(name, String))
    filters = ["created_at", "state", "outcome", "verb", "parent_id", "actor", "labels", "id", "words"]
    op.create_index("jobs_to_filter", "jobs", ["scope", "seq", *filters], postgresql_where=text("false"))
    for name, condition in (
        ("jobs_untitled", text("words IS NULL")),
        ("jobs_asking", text("question IS NOT NULL")),
        ("jobs_reviewing", text("verb = 'review-node'")),
    ):
        op.create_index(name, "jobs", ["scope", "seq"], sqlite_where=condition, postgresql_where=condition)
    op.create_table(
        "sign_ins",
        Column("sha256", String, primary_key=True),
        Column("token_sha256", String, nullable=False),
        Column("expires_at", Double, nullable=False),
    )
