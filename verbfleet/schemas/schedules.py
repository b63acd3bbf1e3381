"""A request that is sent at set times, what became of each time, and a folder of recipes and schedules."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from verbfleet.schemas.base import Document, Name, Ref
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Report

Missed = Literal["latest", "all", "skip"]
Overlap = Literal["wait", "skip", "allow"]


class NewSchedule(Document):
    name: Name
    verb: Ref = "run-recipe"
    request: JsonObject
    """Its texts may hold `{{ tick }}`, `{{ start }}` and `{{ end }}`, or `{{ start:%Y-%m-%d }}` and such."""
    cron: Ref
    """Minute, hour, day, month and weekday, such as `30 2 * * *`, or `@daily`. Seconds may come first."""
    tz: Ref = "UTC"
    """The time zone of `cron`, such as `Europe/Berlin`."""
    missed: Missed = "latest"
    """Which of the ticks that passed while no worker was up still run."""
    overlap: Overlap = "wait"
    """What a tick does while the job of the one before has not ended."""
    paused: bool | None = None
    """Unset, a new schedule is active, and a replaced one stays as it was."""


class Tick(Report):
    """One of a schedule's times."""

    time: datetime
    state: str
    """`pending` or `skipped`; once it has a job, that job's state, or `deleted`."""
    reason: str | None = None
    """Why it was skipped: `missed`, `overlap` or `paused`."""
    job_id: str | None = None
    outcome: str | None = None


class Schedule(NewSchedule):
    model_config = ConfigDict(extra="allow")

    paused: bool
    description: str
    """`cron` in words."""
    next_ticks: list[datetime]
    """The next three, or none while it is paused."""
    pending: int
    """How many ticks wait for their turn."""
    last_tick: Tick | None
    changed_by: str | None
    """Who set it as it is. Its jobs carry this name."""
    changed_at: datetime


class Backfill(Document):
    start: Ref | None = None
    """The first day or moment, in ISO 8601 and by default in the schedule's zone. Unset, the latest tick."""
    end: Ref | None = None
    """The last day or moment. Unset, now."""
    rerun: bool = False
    """Also run the ticks whose job succeeded."""


class Backfilled(Report):
    queued: list[datetime]
    left: int
    """Ticks in the range that have succeeded or are under way."""


class Manifests(Document):
    """What `verbfleet apply` found in a folder, by file name."""

    recipes: Annotated[dict[Ref, JsonObject], Field(max_length=1000)] = Field(default_factory=dict)
    schedules: Annotated[dict[Ref, JsonObject], Field(max_length=1000)] = Field(default_factory=dict)
    dry_run: bool = False
    """Only say what would change."""
    prune: bool = False
    """Remove the scope's other schedules."""


class Change(Report):
    kind: str
    """`recipe` or `schedule`."""
    name: str
    """For a recipe, with the version that is then live."""
    action: str
    """`create`, `update`, `unchanged`, `remove`, or `keep` for a schedule that is not in the folder."""
    diff: str = ""
    """For an update, as a unified diff."""
