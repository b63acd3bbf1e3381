from sqlmodel import Field

from verbfleet.store.database.tables import Record, table_of


class MetadataRecord(Record, table=True):
    __tablename__ = "facts"

    name: str = Field(primary_key=True)
    text: str


fleet_metadata = table_of(MetadataRecord)
