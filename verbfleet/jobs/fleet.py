"""The one place where a fleet's parts are built from its settings."""

import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from verbfleet.engine.cache.stores import open_cache
from verbfleet.jobs.attempt import StopSignal
from verbfleet.jobs.dispatch import Dispatcher
from verbfleet.jobs.events import JobEvents
from verbfleet.jobs.identity import Identity
from verbfleet.jobs.in_process import InProcessDispatcher
from verbfleet.jobs.intake import JobIntake, Sender
from verbfleet.jobs.packs import InstalledPacks
from verbfleet.jobs.service import JobService
from verbfleet.jobs.verbs import Verbs
from verbfleet.schemas.job import DEFAULT_SCOPE, Meta
from verbfleet.settings import Settings
from verbfleet.store.blobs.store import open_blobs
from verbfleet.store.store import Store

if TYPE_CHECKING:
    from verbfleet.broker.publisher import Publisher
    from verbfleet.jobs.erasure import Eraser
    from verbfleet.jobs.runner import Runner
    from verbfleet.workflow.resources import WorkerResources
    from verbfleet.workflow.verb import Verb

IN_PROCESS_WORKER = "local"


class Fleet:
    """Threads may share one. Nothing connects, and nothing slow is imported, until it is needed."""

    def __init__(
        self,
        settings: Settings,
        verbs: "Mapping[str, Verb[Any]] | None" = None,
        packs: InstalledPacks | None = None,
    ) -> None:
        """`verbs` replace the built-in ones, and `packs` the installed ones."""
        self.settings = settings
        self.store = Store(settings)
        self.blobs = open_blobs(settings)
        self.cache = open_cache(settings, self.store.metadata)
        self.identity = Identity(self.store, self.blobs)
        self.intake = JobIntake(self.store, self.blobs, settings)
        self.events = JobEvents()
        self.publisher: Publisher | None = None
        self.dispatcher = self._dispatcher()
        self.verbs = Verbs(self.store, verbs, packs, brokered=settings.broker_url is not None)
        self._resources: WorkerResources | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def service(
        self, scope: str = DEFAULT_SCOPE, actor: str | None = None, *, trusted: bool = True
    ) -> JobService:
        """Unless the caller is `trusted`, the `scope` and `actor` in a request's `meta` are ignored."""
        Meta.parse({"scope": scope, "actor": actor}, "the caller")
        return JobService(self, Sender(scope, actor, trusted=trusted))

    @property
    def resources(self) -> "WorkerResources":
        from verbfleet.workflow.resources import WorkerResources

        with self._lock:
            if self._resources is None:
                self._resources = WorkerResources(
                    settings=self.settings,
                    database=self.store.database,
                    nouns=self.store.nouns,
                    metadata=self.store.metadata,
                    blobs=self.blobs,
                    cache=self.cache,
                    packs=lambda: self.verbs.packs.loaded,
                )
            return self._resources

    def eraser(self) -> "Eraser":
        from verbfleet.jobs.erasure import Eraser

        return Eraser(self.settings, self.store, self.blobs, self.cache, self.identity, self.dispatcher)

    def runner(self, name: str, stop: StopSignal) -> "Runner":
        from verbfleet.jobs.runner import Runner

        return Runner(
            name,
            settings=self.settings,
            store=self.store,
            verbs=self.verbs,
            resources=self.resources,
            announce=self.dispatcher.announce,
            stop=stop,
        )

    def close(self) -> None:
        """With no broker, this first finishes the jobs that are queued. Further use reconnects."""
        try:
            self.dispatcher.close()
        finally:
            if self._resources is not None:
                self._resources.close()
            self.store.database.close()

    def _dispatcher(self) -> Dispatcher:
        settings = self.settings
        if settings.broker_url is None:
            return InProcessDispatcher(
                lambda: self.runner(IN_PROCESS_WORKER, StopSignal()),
                self.store,
                self.identity,
                self.events,
                settings,
            )
        from verbfleet.broker.publisher import Publisher
        from verbfleet.jobs.brokered import BrokerDispatcher

        self.publisher = Publisher(settings.broker_url, settings.result_ttl_seconds)
        return BrokerDispatcher(self.publisher, self.store, self.identity, self.events, settings)
