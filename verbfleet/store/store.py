"""Everything that one database keeps, under one name."""

from verbfleet.settings import Settings
from verbfleet.store.database import Database
from verbfleet.store.facts import Facts
from verbfleet.store.jobs import Jobs
from verbfleet.store.nouns import Nouns
from verbfleet.store.overdue import Overdue
from verbfleet.store.receipts import Receipts
from verbfleet.store.transitions import Transitions
from verbfleet.store.workers import Workers


class Store:
    def __init__(self, settings: Settings) -> None:
        self.database = Database(settings)
        self.facts = Facts(self.database)
        self.nouns = Nouns(self.database)
        self.receipts = Receipts(self.database)
        self.workers = Workers(self.database)
        self.jobs = Jobs(self.database, settings)
        self.transitions = Transitions(self.database, self.nouns, settings)
        self.overdue = Overdue(self.database, settings)
