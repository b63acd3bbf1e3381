from sqlalchemy import Column, Double, String, Table

from verbfleet.store.database.tables import SCHEMA

sign_ins = Table(
    "sign_ins",
    SCHEMA,
    # Of its cookie.
    Column("sha256", String, primary_key=True),
    Column("token_sha256", String, nullable=False),
    Column("expires_at", Double, nullable=False),
)
"""A browser that has shown the console a token."""
