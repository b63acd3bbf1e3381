"""What a verb is given to work with."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from verbfleet.engine.compiler.catalog import Catalog
from verbfleet.engine.run.context import RunContext
from verbfleet.engine.run.queries import QueryParser
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Progress
from verbfleet.store.database.updates import Claim
from verbfleet.store.database.workflows.entries import StoredEntry
from verbfleet.store.store import Store
from verbfleet.workflow.model import Model
from verbfleet.workflow.resources import WorkerResources
from verbfleet.workflow.storage import JobStorage
from verbfleet.workflow.verb import Verb


@dataclass(kw_only=True)
class Context:
    """One attempt at one job."""

    resources: WorkerResources
    store: Store
    claim: Claim
    verb: Verb[Any]
    worker: str
    storage: JobStorage
    pulse: Callable[[], None]
    """Called often during long work. It raises when the attempt must stop or its time is up."""
    report: Callable[[Progress], None]
    write_entry: Callable[[StoredEntry, float], None]
    """Commits an entry of the journal that took so many seconds, with the nouns kept since the last."""
    require_verb: Callable[[str], object]
    max_slot_sleep_seconds: float

    @property
    def job_id(self) -> str:
        return self.claim.version.job_id

    @property
    def scope(self) -> str:
        return self.claim.version.scope

    @property
    def actor(self) -> str | None:
        """Who wrote the request. A retry by somebody else makes them neither its author nor its reviewer."""
        return self.claim.actor if self.claim.first_actor is None else self.claim.first_actor or None

    @property
    def memory(self) -> JsonObject:
        """What release 0.1.0, which had no journal, saved when it left this job waiting. Otherwise empty."""
        return dict(json.loads(self.claim.memory or "{}"))

    @cached_property
    def catalog(self) -> Catalog:
        catalog = self.resources.catalog(self.scope, self.claim.catalog_seq, self.claim.kept_catalog_seq)
        return catalog.with_parser(QueryParser(self.run_context, self.resources.cache))

    @cached_property
    def model(self) -> Model:
        return Model(self.resources.settings, self.pulse)

    @property
    def run_context(self) -> RunContext:
        resources = self.resources
        return RunContext(
            self.scope,
            self.worker,
            resources.settings,
            resources.sandbox,
            resources.blobs,
            self.pulse,
            self.report,
        )

    @property
    def tool_code(self) -> JsonObject:
        return dict(self.resources.verification.report["tool_code"])
