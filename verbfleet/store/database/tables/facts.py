from sqlmodel import Field

from verbfleet.store.database.tables import Record, table_of


class FactRecord(Record, table=True):
    __tablename__ = "facts"

    name: str = Field(primary_key=True)
    text: str


facts = table_of(FactRecord)
