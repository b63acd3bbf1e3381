"""The database's query classes, built once."""

from verbfleet.settings import Settings
from verbfleet.store.database.callbacks import Callbacks
from verbfleet.store.database.connection import Database
from verbfleet.store.database.events import Events
from verbfleet.store.database.jobs import Jobs
from verbfleet.store.database.metadata import FleetMetadata
from verbfleet.store.database.nouns import Nouns
from verbfleet.store.database.overdue import Overdue
from verbfleet.store.database.pipelines.deliveries import Deliveries
from verbfleet.store.database.pipelines.drafts import Drafts
from verbfleet.store.database.pipelines.published import PublishedRecipes
from verbfleet.store.database.pipelines.schedules import Schedules
from verbfleet.store.database.pipelines.webhooks import Webhooks
from verbfleet.store.database.receipts import Receipts
from verbfleet.store.database.transitions import Transitions
from verbfleet.store.database.updates import JobUpdates
from verbfleet.store.database.workers import Workers
from verbfleet.store.database.workflows.journal import Journal
from verbfleet.store.database.workflows.packs import Packs


class Store:
    def __init__(self, settings: Settings) -> None:
        self.database = Database(settings)
        self.metadata = FleetMetadata(self.database)
        self.nouns = Nouns(self.database)
        self.receipts = Receipts(self.database)
        self.workers = Workers(self.database)
        self.packs = Packs(self.database)
        self.events = Events(self.database, settings)
        self.callbacks = Callbacks(self.database)
        self.journal = Journal(self.database, self.nouns)
        self.jobs = Jobs(self.database, self.events, settings)
        self.transitions = Transitions(self.database, self.nouns, self.journal, self.events, settings)
        self.overdue = Overdue(self.database, settings)
        self.published = PublishedRecipes(self.database)
        self.drafts = Drafts(self.database)
        self.schedules = Schedules(self.database)
        self.webhooks = Webhooks(self.database)
        self.deliveries = Deliveries(self.database)

    def undelivered(self) -> JobUpdates:
        """The ended jobs whose events nobody has delivered to Celery in time."""
        updates = JobUpdates()
        for row in filter(None, self.jobs.rows(self.events.take_undelivered())):
            updates.settle(row, self.jobs.in_full(row))
        return updates
