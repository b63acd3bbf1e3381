from sqlalchemy import Double
from sqlmodel import Field

from verbfleet.store.database.tables import Record, table_of


class RecipeNameRecord(Record, table=True):
    __tablename__ = "recipe_names"

    scope: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    live: int | None = None
    """The version that the name stands for. Null once it is unpublished."""


class RecipeVersionRecord(Record, table=True):
    """Rows are only added, so `name@version` always means the same recipe."""

    __tablename__ = "recipe_versions"

    scope: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    version: int = Field(primary_key=True)
    title: str
    pin: str
    document: str
    """As JSON. A noun would not do: its keys are sorted, which reorders the columns of samples."""
    actor: str | None = None
    created_at: float = Field(sa_type=Double)


class DraftRecord(Record, table=True):
    __tablename__ = "drafts"

    scope: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    title: str
    pin: str
    actor: str | None = None
    saved_at: float = Field(sa_type=Double)


recipe_names = table_of(RecipeNameRecord)
recipe_versions = table_of(RecipeVersionRecord)
drafts = table_of(DraftRecord)
