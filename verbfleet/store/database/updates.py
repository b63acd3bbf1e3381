"""What goes into a change of a job's state, and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Job, Question, State
from verbfleet.store.database.connection import Row
from verbfleet.store.database.jobs import NewJob
from verbfleet.store.database.workflows.entries import StoredEntry


class QueuedJob(NamedTuple):
    """What a message says about a queued job."""

    job_id: str
    verb: str
    queue: str
    needs: str | None = None

    @classmethod
    def of(cls, job: Any) -> "QueuedJob":
        """Of a job, a new job or a row."""
        return cls(job.id, job.verb, job.queue, job.needs)

    @property
    def route(self) -> str:
        return route_of(self.queue, self.needs)


def route_of(queue: str, needs: str | None) -> str:
    """The broker's list for a queue's jobs with this need. Only workers that can meet it read that list."""
    return f"{queue}:{needs}" if needs else queue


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
    first_actor: str | None
    brokered: bool
    setbacks: int
    spent_seconds: float
    request: str
    memory: str | None
    answer: str | None
    home_queue: str | None
    retry_of: str | None
    first_id: str | None
    journaled: bool | None
    needs: str | None
    priority: int
    labels: str | None
    traceparent: str | None
    kept_catalog_seq: int | None
    catalog_seq: int
    """The scope's latest change to its catalog, or 0."""


@dataclass(frozen=True)
class Pause:
    """Why a workflow gives up its slot: for an answer, a timer or children, or to move to another queue."""

    entry: StoredEntry | None = None
    """What it waits for, and until when. With neither it nor children, the job is queued again at once."""
    question: Question | None = None
    answerers: JsonObject | None = None
    children: Sequence[NewJob] = ()
    max_open_children: int = 1
    queue: str | None = None
    """Unset, the job's own."""
    columns: Mapping[str, Any] = field(default_factory=dict)
    """Further changes to the job's row."""


@dataclass
class JobUpdates:
    """What to tell the broker and waiters after a commit. The sweeper does so if this process dies."""

    new: list[QueuedJob] = field(default_factory=list)
    resumed: list[QueuedJob] = field(default_factory=list)
    """These have been queued before."""
    settled: list[Job] = field(default_factory=list)
    asleep: list[str] = field(default_factory=list)
    """Jobs that now wait for a timer. Nobody needs to be told."""
    aliases: dict[str, list[str]] = field(default_factory=dict)
    with_callbacks: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.new or self.resumed or self.settled)

    def extend(self, more: "JobUpdates") -> None:
        self.new += more.new
        self.resumed += more.resumed
        self.settled += more.settled
        self.aliases |= more.aliases
        self.with_callbacks |= more.with_callbacks

    def settle(self, row: Row, job: Job) -> None:
        self.settled.append(job)
        if row.has_callbacks:
            self.with_callbacks.add(row.id)
        if row.aliases:
            self.aliases[row.id] = row.aliases.split()
