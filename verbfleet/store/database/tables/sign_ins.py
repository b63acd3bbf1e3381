from sqlalchemy import Double
from sqlmodel import Field

from verbfleet.store.database.tables import Record, table_of


class SignInRecord(Record, table=True):
    """A browser that has shown the console a token."""

    __tablename__ = "sign_ins"

    sha256: str = Field(primary_key=True)
    """Of its cookie."""
    token_sha256: str
    expires_at: float = Field(sa_type=Double)


sign_ins = table_of(SignInRecord)
