from sqlalchemy import Column, Double, LargeBinary, String, Table

from verbfleet.store.database.tables import SCHEMA

nouns = Table(
    "nouns",
    SCHEMA,
    Column("scope", String, primary_key=True),
    Column("pin", String, primary_key=True),
    # When it was last stored or named by a request, to within a few minutes. `gc` goes by this.
    Column("used_at", Double, nullable=False),
    Column("body", LargeBinary, nullable=False),
)
"""An immutable document, as canonical JSON."""
