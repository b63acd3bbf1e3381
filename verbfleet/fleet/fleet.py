"""The one place where a fleet's parts are built from its settings."""

import threading
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from verbfleet.broker.caches import open_cache
from verbfleet.fleet.attempt import Stop
from verbfleet.fleet.bell import Bell
from verbfleet.fleet.desk import Desk
from verbfleet.fleet.dispatch import Dispatcher
from verbfleet.fleet.identity import Identity
from verbfleet.fleet.in_process import InProcess
from verbfleet.fleet.intake import Intake, Sender
from verbfleet.schemas.job import DEFAULT_SCOPE, Meta
from verbfleet.settings import Settings
from verbfleet.store.blobs import open_blobs
from verbfleet.store.store import Store

if TYPE_CHECKING:
    from verbfleet.broker.mailbox import Mailbox
    from verbfleet.fleet.runner import Runner
    from verbfleet.verbs.base import Verb
    from verbfleet.verbs.toolkit import Toolkit

IN_PROCESS_WORKER = "local"


class Fleet:
    """Threads may share one. Nothing connects, and nothing slow is imported, until it is needed."""

    def __init__(self, settings: Settings, verbs: "Mapping[str, Verb[Any]] | None" = None) -> None:
        self.settings = settings
        self.store = Store(settings)
        self.blobs = open_blobs(settings)
        self.cache = open_cache(settings)
        self.identity = Identity(self.store, self.blobs)
        self.intake = Intake(self.store, self.blobs, settings)
        self.bell = Bell()
        self.mailbox: Mailbox | None = None
        self.dispatcher = self._dispatcher()
        self._verbs = verbs
        self._toolkit: Toolkit | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def desk(self, scope: str = DEFAULT_SCOPE, actor: str | None = None, *, trusted: bool = True) -> Desk:
        """Unless the caller is `trusted`, the `scope` and `actor` in a request's `meta` are ignored."""
        Meta.parse({"scope": scope, "actor": actor}, "the caller")
        return Desk(self, Sender(scope, actor, trusted=trusted))

    @cached_property
    def verbs(self) -> "Mapping[str, Verb[Any]]":
        if self._verbs is not None:
            return self._verbs
        from verbfleet.verbs.registry import VERBS

        return VERBS

    @property
    def toolkit(self) -> "Toolkit":
        from verbfleet.verbs.toolkit import Toolkit

        with self._lock:
            if self._toolkit is None:
                self._toolkit = Toolkit(
                    settings=self.settings,
                    database=self.store.database,
                    nouns=self.store.nouns,
                    facts=self.store.facts,
                    blobs=self.blobs,
                    cache=self.cache,
                )
            return self._toolkit

    def runner(self, name: str, stop: Stop) -> "Runner":
        from verbfleet.fleet.runner import Runner

        return Runner(
            name,
            settings=self.settings,
            store=self.store,
            verbs=self.verbs,
            tools=self.toolkit,
            announce=self.dispatcher.announce,
            stop=stop,
        )

    def close(self) -> None:
        """With no broker, this first finishes the jobs that are queued. Further use reconnects."""
        try:
            self.dispatcher.close()
        finally:
            if self._toolkit is not None:
                self._toolkit.close()
            self.store.database.close()

    def _dispatcher(self) -> Dispatcher:
        settings = self.settings
        if settings.broker_url is None:
            return InProcess(
                lambda: self.runner(IN_PROCESS_WORKER, Stop()), self.store, self.identity, self.bell, settings
            )
        from verbfleet.broker.mailbox import Mailbox
        from verbfleet.fleet.brokered import Brokered

        self.mailbox = Mailbox(settings.broker_url, settings.result_ttl_seconds)
        return Brokered(self.mailbox, self.store.overdue, self.identity, self.bell, settings)
