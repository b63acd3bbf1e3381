"""What a verb is given to work with."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from verbfleet.compiler.catalog import Catalog
from verbfleet.execution.run import Site
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Job, Progress
from verbfleet.verbs.shelf import Shelf
from verbfleet.verbs.toolkit import Toolkit


@dataclass(frozen=True)
class Answer:
    value: Any
    actor: str | None


@dataclass
class Context:
    """One attempt at one job."""

    tools: Toolkit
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
    def shelf(self) -> Shelf:
        return Shelf(self.scope, self.tools.nouns, self.tools.blobs)

    @cached_property
    def catalog(self) -> Catalog:
        return self.tools.catalog(self.scope, self.catalog_seq, self.kept_catalog_seq)

    @property
    def site(self) -> Site:
        tools = self.tools
        return Site(
            self.scope, self.worker, tools.settings, tools.sandbox, tools.blobs, self.pulse, self.report
        )

    @property
    def tool_code(self) -> JsonObject:
        return dict(self.tools.verification.report["tool_code"])
