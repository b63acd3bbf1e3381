from sqlalchemy import Double
from sqlmodel import Field

from verbfleet.store.database.tables import Record, table_of


class TokenRecord(Record, table=True):
    """A bearer token's digest. Rows stay after revocation: an empty table means an open loopback API."""

    __tablename__ = "tokens"

    sha256: str = Field(primary_key=True)
    name: str
    scope: str
    role: str
    queues: str | None = None
    """Those that it may use, separated by spaces. Null allows any."""
    created_at: float = Field(sa_type=Double)
    revoked_at: float | None = Field(default=None, sa_type=Double)


tokens = table_of(TokenRecord)
