"""The database's query classes, built once."""

from verbfleet.settings import Settings
from verbfleet.store.database.connection import Database
from verbfleet.store.database.jobs import Jobs
from verbfleet.store.database.metadata import FleetMetadata
from verbfleet.store.database.nouns import Nouns
from verbfleet.store.database.overdue import Overdue
from verbfleet.store.database.receipts import Receipts
from verbfleet.store.database.transitions import Transitions
from verbfleet.store.database.workers import Workers


class Store:
    def __init__(self, settings: Settings) -> None:
        self.database = Database(settings)
        self.metadata = FleetMetadata(self.database)
        self.nouns = Nouns(self.database)
        self.receipts = Receipts(self.database)
        self.workers = Workers(self.database)
        self.jobs = Jobs(self.database, settings)
        self.transitions = Transitions(self.database, self.nouns, settings)
        self.overdue = Overdue(self.database, settings)
