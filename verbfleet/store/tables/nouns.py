from sqlalchemy import Double
from sqlmodel import Field

from verbfleet.store.tables import Record, table_of


class NounRecord(Record, table=True):
    """An immutable document, as canonical JSON."""

    __tablename__ = "nouns"

    scope: str = Field(primary_key=True)
    pin: str = Field(primary_key=True)
    created_at: float = Field(sa_type=Double)
    body: bytes


nouns = table_of(NounRecord)
