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
    """The pin under which the product is stored."""
    receipt: Receipt | None = None
    """A run's digests, engine, nodes, executed and reused steps, proof and sandbox level."""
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
    scope: str
    """The scope that the job, its nouns, blobs and cache keys belong to."""
    parent_id: str | None = None
    """The batch or tuning that started it."""
    actor: str | None = None
    """Who sent it, if they said."""
    queue: str = DEFAULT_QUEUE
    """The queue that it was sent to."""
    state: State
    """`queued`, `running`, `waiting`, `done`, `failed` (the fleet could not do it) or `cancelled`."""
    question: Question | None = None
    """While it waits for an answer: the prompt, its context, the answer's schema, the last diagnostics."""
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
