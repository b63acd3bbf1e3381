"""A job as every way in reports it, and the envelope of every request."""

import re
from collections.abc import Mapping
from datetime import date, datetime
from typing import Annotated, Any, Literal, TypedDict

from pydantic import ConfigDict, Field

from verbfleet.errors import VerbfleetError
from verbfleet.schemas.base import Document, Name, Sha256
from verbfleet.schemas.canonical import JsonObject

State = Literal["queued", "running", "waiting", "done", "failed", "cancelled"]
CheckResult = Literal["pass", "fail", "not_run"]
Role = Literal["submit", "review", "owner"]
Proof = Literal["full", "incremental", "remembered", "skipped"]

ROLES: tuple[Role, ...] = ("submit", "review", "owner")
FINAL_STATES: frozenset[State] = frozenset({"done", "failed", "cancelled"})
DEFAULT_SCOPE = "default"
DEFAULT_QUEUE = "verbfleet"
PREVIEW_LABELS = {"purpose": "preview"}
"""Of a run that only lets somebody look at some data. Lineage leaves it out."""
SHORT_ID = re.compile("[0-9a-f]{8}")
"""The start of an id that is a UUID, which names its job while no other in the scope begins so."""
PASSING_CAUSES = (
    *("node_governance_failed", "node_not_found", "recipe_not_found", "pack_missing", "tools_not_verified"),
    *("sandbox_unavailable", "host_not_allowed", "connection_not_found", "connection_read_only"),
)
"""Codes, beside those of limits, that block a job for a reason that can be mended outside its request."""

Label = Annotated[str, Field(pattern=r"^[^\x00-\x1f]{0,200}$")]


class Meta(Document):
    """Who sends a request, and how it is queued. Over HTTP the token sets `scope` and `actor`."""

    scope: Name | None = None
    actor: Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,120}$")] | None = None
    idempotency_key: Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,200}$")] | None = None
    queue: Name | None = None
    priority: Annotated[int, Field(ge=-9, le=9)] | None = None
    """Among a scope's queued jobs, the highest goes first. The default is 0."""
    labels: Annotated[dict[Name, Label], Field(max_length=16)] | None = None
    """The caller's own names for the job, to list jobs by."""
    title: Label | None = None
    """What lists call the job. Unset, its recipe's title or whatever else its request names."""


class Request(Document):
    meta: Meta | None = None
    """Scope, actor, idempotency key, queue, priority, labels and title."""
    verification: str | JsonObject | None = None
    """A `verify-tools` report or its pin. When given, it must be for the code that the worker runs."""


class Report(Document):
    """Later releases add keys to these, so an older reader keeps the ones it does not know."""

    model_config = ConfigDict(extra="allow")


class JobError(Report):
    code: str
    message: str
    diagnostics: list[JsonObject] = Field(default_factory=list)

    @classmethod
    def of(cls, error: VerbfleetError) -> "JobError":
        return cls(code=error.code, message=error.message, diagnostics=error.diagnostics)


class JobWarning(Report):
    code: str
    step_id: str | None = None
    message: str


class FollowUp(Report):
    """A request that is ready to send."""

    verb: str
    request: JsonObject
    reason: str


class Question(Report):
    id: str = ""
    """An answer that names this fits no other question, and can be sent twice."""
    job_id: str = ""
    """The job that asks."""
    name: str = ""
    """Its name in the workflow."""
    role: Role = "submit"
    """The least role that may answer over HTTP."""
    prompt: str
    context: JsonObject = Field(default_factory=dict)
    answer_schema: JsonObject
    diagnostics: list[JsonObject] = Field(default_factory=list)
    """What was wrong with the last answer."""


class Progress(Report):
    done: int
    total: int
    label: str


class Partitions(Report):
    run: int
    reused: int


class StepReport(Report):
    step_id: str
    node_id: str
    status: Literal["run", "reused", "failed", "not_run"]
    seconds: float | None = None
    rows: dict[str, int] = Field(default_factory=dict)
    """The length of each `records` or `series` output."""
    computed_by: str | None = None
    """The worker that ran the step, for this job or an earlier one."""
    partitions: Partitions | None = Field(default=None, exclude_if=lambda value: value is None)
    """For a step that runs once for each partition."""


class Receipt(Report):
    """What was run on what, and what came out. It holds no clock and no host."""

    format: int = 1
    recipe_sha256: Sha256
    plan_sha256: Sha256
    input_sha256: Sha256
    output_sha256: Sha256
    engine: dict[str, str]
    nodes: dict[str, str]
    executed_steps: list[str]
    memo_hits: list[str]
    proof: Proof
    sandbox: str


class Entry(Report):
    """One call that a workflow made."""

    position: int
    """Its place in the journal, from 1."""
    name: str
    occurrence: int
    """How often its name had come up, this time included."""
    kind: str
    """`step`, `ask`, `draft` (the fleet's model answered), `sleep`, `call` or `map`."""
    state: str
    """`waiting`, `done` or `failed`; a question may be `answered` (unchecked), `refused` or `expired`."""
    tries: int = 0
    """How often a step's function ran to an end. 0 if its result came from the cache."""
    actor: str | None = None
    """Who answered."""
    error: JobError | None = None
    started_at: datetime
    finished_at: datetime | None = None
    wake_at: datetime | None = None


class EntryWithValue(Entry):
    value: Any = None
    """A step's result, an answer, or the ids of child jobs. A large result is `{"$blob": pin, ...}`."""


class WorkflowReceipt(Report):
    """Which code got which request and answers, and what it made. It holds no clock and no host."""

    format: int = 1
    verb: str
    pack: dict[str, str]
    """Its `name`, `version` and `sha256`. For a built-in verb, those of verbfleet."""
    request_sha256: Sha256
    entries_sha256: Sha256
    """Of the noun that lists each entry: its digests, who answered, and its children's receipts."""
    result_sha256: Sha256
    outcome: str
    envelope: JsonObject | None = None
    """The other fields, signed."""

    def signed_part(self) -> JsonObject:
        return self.model_dump(mode="json", exclude={"envelope"})


class Findings(Report):
    """The part of a job that its verb writes."""

    outcome: str | None = None
    """When done: the verb's ready outcome, `no_change` or `blocked`."""
    result: JsonObject | None = None
    """The verb's product."""
    result_pin: str | None = None
    """The pin under which the product is stored."""
    receipt: Receipt | None = None
    """A run's digests, engine, nodes, executed and reused steps, proof and sandbox level."""
    workflow_receipt: WorkflowReceipt | None = None
    """A workflow's signed digests of its request, pack, entries and product."""
    outputs: dict[str, dict[str, Any]] | None = None
    """Terminal outputs by step and port: the smallest, up to 256 KiB in all."""
    outputs_omitted: list[str] = Field(default_factory=list)
    """The `step.port` names that did not fit in `outputs`."""
    steps: list[StepReport] = Field(default_factory=list)
    """Each step as `run`, `reused`, `failed` or `not_run`, with its time and row counts."""
    checks: dict[str, CheckResult] = Field(default_factory=dict)
    """Each acceptance check as `pass`, `fail` or `not_run`. Only `fail` blocks."""
    warnings: list[JobWarning] = Field(default_factory=list)
    """What was assumed or deserves a look, each `{code, step_id, message}`."""
    next: list[FollowUp] = Field(default_factory=list)
    """Suggested follow-ups, each `{verb, request, reason}`."""
    error: JobError | None = None
    """Why it was blocked, failed or was cancelled: `{code, message, diagnostics}`."""
    details: JsonObject = Field(default_factory=dict)
    """What the verb has to say beyond its product's template."""
    view: str | None = None
    """How the command line and the console show the product, if not as a plain document."""
    verification: str | None = None
    """The pin of the worker's own `verify-tools` report."""
    sandbox: str | None = None
    """How far node code was confined."""


class Job(Findings):
    """One request to one verb, and what became of it."""

    id: str
    """Also the Celery task's id."""
    verb: str
    """The verb's name."""
    title: str | None = None
    """What it is about: `meta.title`, or else its recipe's title, node or goal."""
    scope: str
    """The scope that the job, its nouns, blobs and cache keys belong to."""
    parent_id: str | None = None
    """The workflow that started it, such as a batch."""
    retry_of: str | None = None
    """The job whose request it repeats."""
    actor: str | None = None
    """Who sent it, if they said. For a retry, who asked for that."""
    queue: str = DEFAULT_QUEUE
    """The queue that it was sent to."""
    recipe_versions: list[str] = Field(default_factory=list)
    """The published recipes that it resolved, such as `revenue@2`."""
    priority: int = 0
    """Its place among its scope's queued jobs: the highest goes first."""
    labels: dict[str, str] = Field(default_factory=dict)
    """As its request, or its parent's, gave them."""
    state: State
    """`queued`, `running`, `waiting`, `done`, `failed` (the fleet could not do it) or `cancelled`."""
    question: Question | None = None
    """While it waits for an answer: the prompt, its context, the answer's schema, the last diagnostics.
    A parent shows the first of its `child_questions` here once none of its children can go on."""
    child_questions: list[Question] = Field(default_factory=list)
    """The oldest 100 open questions of the jobs below it. Not in lists of jobs."""
    entries: list[Entry] = Field(default_factory=list)
    """A workflow's latest 200 journal entries, with state, time and who answered. Not in lists of jobs."""
    wake_at: datetime | None = None
    """While it waits: when it goes on by itself."""
    needs: str | None = None
    """The pack, or `pack@version`, that a worker must have to run it."""
    progress: Progress | None = None
    """During long work, `{done, total, label}`."""
    worker: str | None = None
    """The worker that last held it."""
    attempt: int = 0
    """Rises each time the job changes hands, so it is no count of crashes."""
    created_at: datetime
    """When it was accepted."""
    started_at: datetime | None = None
    """When a worker took it."""
    finished_at: datetime | None = None
    """When it ended."""

    def as_resolved(self, recipe: Any) -> Any:
        """A `recipe` field of its request, with the version that a published name then stood for."""
        return next((each for each in self.recipe_versions if each.partition("@")[0] == recipe), recipe)

    @property
    def ended(self) -> bool:
        return self.state in FINAL_STATES

    @property
    def settled(self) -> bool:
        """Nothing more will happen unless somebody acts: the job has ended, or it asks a question."""
        return self.ended or (self.state == "waiting" and self.question is not None)

    @property
    def succeeded(self) -> bool:
        return self.state == "done" and self.outcome != "blocked"

    @property
    def retryable(self) -> bool:
        """It has ended, and the same request might fare better."""
        if self.state != "done":
            return self.ended
        code = self.error.code if self.error else ""
        return (
            code in PASSING_CAUSES
            or code.endswith("_limit_exceeded")
            or any(step.status == "failed" for step in self.steps)
            or any(warning.code == "cases_failed" for warning in self.warnings)
        )


class JobFilter(TypedDict, total=False):
    """What a listed job must match. None asks for nothing."""

    state: State | None
    failed: bool | None
    """Whether it failed or was blocked."""
    verb: str | None
    parent_id: str | None
    actor: str | None
    labels: Mapping[str, str] | None
    search: str | None
    """Words, each of which is in its title, verb, sender or labels, or begins its id."""
    since: date | None
    until: date | None
    """When it was sent, both included. A date is that whole day, and with no zone the time is UTC."""


def read_moment(value: Any) -> Any:
    """ISO 8601 text as a day or, if it has a time, as a moment. Raises ValueError."""
    if not isinstance(value, str):
        return value
    return date.fromisoformat(value) if len(value) <= len("2000-01-01") else datetime.fromisoformat(value)


class JobPage(Report):
    jobs: list[Job]
    next_cursor: str | None = None


class Erased(Report):
    """How much an erasure deleted."""

    jobs: int
    nouns: int
    blobs: int
