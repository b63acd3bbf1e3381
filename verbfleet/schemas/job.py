"""A job as every way in reports it, and the envelope of every request."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from verbfleet.errors import VerbfleetError
from verbfleet.schemas.base import Document, Name, Sha256
from verbfleet.schemas.canonical import JsonObject

State = Literal["queued", "running", "waiting", "done", "failed", "cancelled"]
CheckResult = Literal["pass", "fail", "not_run"]
Proof = Literal["full", "incremental", "remembered", "skipped"]

FINAL_STATES: frozenset[State] = frozenset({"done", "failed", "cancelled"})
DEFAULT_SCOPE = "default"
DEFAULT_QUEUE = "verbfleet"


class Meta(Document):
    """Who sends a request, and how it is queued. Over HTTP the token sets `scope` and `actor`."""

    scope: Name | None = None
    actor: Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,120}$")] | None = None
    idempotency_key: Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,200}$")] | None = None
    queue: Name | None = None


class Request(Document):
    meta: Meta | None = None
    """Scope, actor, idempotency key and queue."""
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
    prompt: str
    context: JsonObject = Field(default_factory=dict)
    answer_schema: JsonObject
    diagnostics: list[JsonObject] = Field(default_factory=list)
    """What was wrong with the last answer."""


class Progress(Report):
    done: int
    total: int
    label: str


class StepReport(Report):
    step_id: str
    node_id: str
    status: Literal["run", "reused", "failed", "not_run"]
    seconds: float | None = None
    rows: dict[str, int] = Field(default_factory=dict)
    """The length of each `records` or `series` output."""
    computed_by: str | None = None
    """The worker that ran the step, for this job or an earlier one."""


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


class Findings(Report):
    """The part of a job that its verb writes."""

    outcome: str | None = None
    """When done: the verb's ready outcome, `no_change` or `blocked`."""
    result: JsonObject | None = None
    """The verb's product."""
    result_pin: str | None = None
    receipt: Receipt | None = None
    outputs: dict[str, dict[str, Any]] | None = None
    """Terminal outputs by step and port: the smallest, up to 256 KiB in all."""
    outputs_omitted: list[str] = Field(default_factory=list)
    """The `step.port` names that did not fit in `outputs`."""
    steps: list[StepReport] = Field(default_factory=list)
    checks: dict[str, CheckResult] = Field(default_factory=dict)
    warnings: list[JobWarning] = Field(default_factory=list)
    next: list[FollowUp] = Field(default_factory=list)
    error: JobError | None = None
    details: JsonObject = Field(default_factory=dict)
    """What the verb has to say beyond its product's template."""
    verification: str | None = None
    """The pin of the worker's own `verify-tools` report."""
    sandbox: str | None = None
    """How far node code was confined."""


class Job(Findings):
    """One request to one verb, and what became of it."""

    id: str
    verb: str
    scope: str
    parent_id: str | None = None
    actor: str | None = None
    queue: str = DEFAULT_QUEUE
    state: State
    question: Question | None = None
    progress: Progress | None = None
    worker: str | None = None
    attempt: int = 0
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None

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


class JobPage(Report):
    jobs: list[Job]
    next_cursor: str | None = None
