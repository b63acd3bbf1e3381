"""What goes into a change of a job's state, and what comes out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Findings, Job, State
from verbfleet.store.database.connection import Row
from verbfleet.store.database.jobs import job_of


class QueuedJob(NamedTuple):
    """What a message says about a queued job."""

    job_id: str
    verb: str
    queue: str


class JobVersion(NamedTuple):
    """A job's state and attempt as they were read. A change applies only while both are still so."""

    job_id: str
    scope: str
    parent_id: str | None
    state: State
    attempt: int
    crashes: int


@dataclass(frozen=True)
class Claim:
    version: JobVersion
    verb: str
    queue: str
    actor: str | None
    brokered: bool
    setbacks: int
    spent_seconds: float
    request: str
    memory: str | None
    answer: str | None
    kept_catalog_seq: int | None
    catalog_seq: int
    """The scope's latest change to its catalog, or 0."""


@dataclass(frozen=True)
class Pause:
    """What an attempt leaves for the one that resumes the job."""

    memory: JsonObject
    spent_seconds: float
    nouns: Mapping[str, bytes]


@dataclass
class JobUpdates:
    """What to tell the broker and waiters after a commit. The sweeper does so if this process dies."""

    new: list[QueuedJob] = field(default_factory=list)
    resumed: list[QueuedJob] = field(default_factory=list)
    """These have queued once already, so they go to the front."""
    settled: list[Job] = field(default_factory=list)
    aliases: dict[str, list[str]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.new or self.resumed or self.settled)

    def extend(self, more: "JobUpdates") -> None:
        self.new += more.new
        self.resumed += more.resumed
        self.settled += more.settled
        self.aliases |= more.aliases

    def settle(self, row: Row, findings: Findings | None = None) -> None:
        self.settled.append(job_of(row, findings))
        if row.aliases:
            self.aliases[row.id] = row.aliases.split()
