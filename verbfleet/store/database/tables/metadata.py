from sqlalchemy import Column, String, Table

from verbfleet.store.database.tables import SCHEMA

fleet_metadata = Table(
    "facts",
    SCHEMA,
    Column("name", String, primary_key=True),
    Column("text", String, nullable=False),
)
