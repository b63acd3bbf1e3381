from sqlalchemy import Double
from sqlmodel import Field

from verbfleet.store.database.tables import Record, table_of


class CatalogChangeRecord(Record, table=True):
    """An adoption or a quarantine. Rows are only added, so every version that ever ran is kept."""

    __tablename__ = "catalog_changes"

    scope: str = Field(primary_key=True)
    seq: int = Field(primary_key=True)
    """1, 2, 3... within the scope, with no gaps: a reader needs only the rows after the last it saw."""
    review_pin: str
    actor: str | None = None
    created_at: float = Field(sa_type=Double)
    contract: str
    """The node as it stands after the change, source included, as JSON."""


class NodeAuthorRecord(Record, table=True):
    """Somebody who had a hand in this source, and so may not review it."""

    __tablename__ = "node_authors"

    scope: str = Field(primary_key=True)
    code_sha256: str = Field(primary_key=True)
    actor: str = Field(primary_key=True)


catalog_changes = table_of(CatalogChangeRecord)
node_authors = table_of(NodeAuthorRecord)
