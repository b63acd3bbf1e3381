from sqlalchemy import Double
from sqlmodel import Field

from verbfleet.store.database.tables import Record, table_of


class NounRecord(Record, table=True):
    """An immutable document, as canonical JSON."""

    __tablename__ = "nouns"

    scope: str = Field(primary_key=True)
    pin: str = Field(primary_key=True)
    used_at: float = Field(sa_type=Double)
    """When it was last stored or named by a request, to within a few minutes. `gc` goes by this."""
    body: bytes


nouns = table_of(NounRecord)
