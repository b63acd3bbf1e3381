"""What a verb is given to work with."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from verbfleet.engine.compiler.catalog import Catalog
from verbfleet.engine.run.context import RunContext
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Job, Progress
from verbfleet.workflow.model import Model
from verbfleet.workflow.resources import WorkerResources
from verbfleet.workflow.storage import JobStorage


@dataclass(frozen=True)
class Answer:
    value: Any
    actor: str | None


@dataclass
class Context:
    """One attempt at one job."""

    resources: WorkerResources
    job_id: str
    scope: str
    actor: str | None
    worker: str
    pulse: Callable[[], None]
    """Called often during long work. It raises when the attempt must stop or its time is up."""
    report: Callable[[Progress], None]
    children: Callable[..., Iterator[Job]]
    """This job's children in the order they were spawned, less the first `skip`."""
    catalog_seq: int
    """The scope's latest change to its catalog when the job was claimed."""
    kept_catalog_seq: int | None
    """For a parent and its children: the change as of which they all compile."""
    memory: JsonObject = field(default_factory=dict)
    """What the verb saved when it last waited. Empty the first time."""
    answer: Answer | None = None

    @cached_property
    def storage(self) -> JobStorage:
        return JobStorage(self.scope, self.resources.nouns, self.resources.blobs)

    @cached_property
    def catalog(self) -> Catalog:
        return self.resources.catalog(self.scope, self.catalog_seq, self.kept_catalog_seq)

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
