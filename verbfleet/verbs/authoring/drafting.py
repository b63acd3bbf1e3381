"""The repair loop that composing and proposing share: get a draft, judge it, feed the faults back."""

from dataclasses import asdict, dataclass, field
from typing import Any, Protocol

from pydantic import Field

from verbfleet.errors import Refusal, TooLarge
from verbfleet.schemas.base import MAX_DIAGNOSTICS, Document
from verbfleet.schemas.canonical import JsonObject, compact
from verbfleet.schemas.job import Findings, JobError, Progress, Question
from verbfleet.verbs.authoring.briefs import Brief
from verbfleet.workflow.context import Context
from verbfleet.workflow.endings import conclude
from verbfleet.workflow.flow import Flow
from verbfleet.workflow.model import ModelUnavailable, UnusableReply, Usage
from verbfleet.workflow.verb import Done

MAX_BRIEF_CHARACTERS = 20_000


@dataclass
class Rounds:
    """The drafts so far."""

    attempts: int = 0
    authors: list[str] = field(default_factory=list)
    """The submitter, and everyone who has answered."""
    by_model: bool = False
    """Whether the model wrote the latest draft."""
    last_draft: Any = None
    usage: dict[str, int] = field(default_factory=dict)
    """Of the model."""


@dataclass(frozen=True)
class Flawed:
    """A draft that another round may mend."""

    fault: Refusal
    ending: Done
    """How the job ends if there is no other round."""
    for_model: list[JsonObject] | None
    """What the model may be told of the fault. None if it may not see this draft at all."""


class Revision(Document):
    """A draft that a review sent back, to begin from."""

    draft: JsonObject
    asked: list[JsonObject]
    """The notes and findings, as diagnostics."""
    authors: list[str]


class Verdict(Document):
    """What checking a draft found, as the journal keeps it."""

    findings: Findings
    """How the job ends if there is no other round."""
    diagnostics: list[JsonObject] = Field(default_factory=list)
    """Empty if the draft is final."""
    for_model: list[JsonObject] | None = None
    last_draft: Any = None


class Reply(Document):
    """What came of asking the model. With no model, all are unset."""

    draft: JsonObject | None = None
    unusable: JobError | None = None
    outage: JobError | None = None
    usage: dict[str, int] = Field(default_factory=dict)


class Assignment(Protocol):
    def brief(self) -> Brief: ...

    def judge(self, draft: Any, rounds: Rounds) -> Done | Flawed: ...


class Drafting:
    def __init__(
        self,
        flow: Flow,
        assignment: Assignment,
        limit: int,
        context: Context,
        revision: Revision | None = None,
    ) -> None:
        self._revision = revision
        self._flow = flow
        self._assignment = assignment
        self._limit = limit
        self._context = context
        self._rounds = Rounds(**context.memory)

    def run(self, requested_draft: Any) -> Done:
        context, rounds = self._context, self._rounds
        for author in self._revision.authors if self._revision else ():
            self._add_author(author)
        # Whoever only sends a draft back to its authors, such as its reviewer, has no hand in the next one.
        if not (self._revision and requested_draft is None):
            self._add_author(context.actor)
        try:
            # A job that release 0.1.0 left waiting is past its request's draft, and has an answer to read.
            findings = self._repair(self._ask(None, None) if context.memory else requested_draft)
        except Refusal as refusal:
            findings = conclude(context.verb, None, {}, error=refusal).findings
        findings.details |= {"drafts": rounds.attempts, "authors": rounds.authors}
        if rounds.usage.get("calls"):
            findings.details["model"] = {"name": context.resources.settings.model_name, **rounds.usage}
        return Done(findings)

    def _repair(self, draft: Any) -> Findings:
        rounds = self._rounds
        verdict = None if draft is None else self._check(draft, by_model=False)
        while verdict is None or (verdict.diagnostics and rounds.attempts < self._limit):
            reply = Reply()
            if verdict is None or verdict.for_model is not None:
                reply = self._flow.step("ask the model", self._from_model, verdict)
                rounds.usage = {
                    name: rounds.usage.get(name, 0) + reply.usage.get(name, 0) for name in asdict(Usage())
                }
            if reply.unusable:
                rounds.attempts += 1
                fault = Refusal(reply.unusable.message, code=reply.unusable.code)
                findings, faults = (
                    conclude(self._context.verb, None, {}, error=fault).findings,
                    diagnostics_of(fault),
                )
                verdict = Verdict(findings=findings, diagnostics=faults, for_model=faults)
            elif reply.draft is not None:
                self._add_author(self._context.actor)
                verdict = self._check(reply.draft, by_model=True)
            else:
                verdict = self._check(self._ask(verdict, reply.outage), by_model=False)
        return verdict.findings

    def _check(self, draft: Any, *, by_model: bool) -> Verdict:
        rounds = self._rounds
        self._report("checking a draft")
        rounds.attempts += 1
        rounds.by_model = by_model
        return self._flow.step("check the draft", self._judged, draft)

    def _judged(self, draft: Any) -> Verdict:
        rounds = self._rounds
        if not rounds.by_model:  # By naming a pin, the model would be shown a stored document.
            wrapped = isinstance(draft, dict) and draft.keys() == {"draft"}
            draft = self._context.storage.resolve(draft["draft"] if wrapped else draft, "draft")
        rounds.last_draft = draft
        found = self._assignment.judge(draft, rounds)
        if isinstance(found, Done):
            return Verdict(findings=found.findings)
        self._context.pulse()
        return Verdict(
            findings=found.ending.findings,
            diagnostics=diagnostics_of(found.fault),
            for_model=found.for_model,
            last_draft=rounds.last_draft,
        )

    def _from_model(self, last: Verdict | None) -> Reply:
        if not self._context.resources.settings.model_url:
            return Reply()
        brief, model, reply = self._assignment.brief(), self._context.model, Reply()
        self._report("asking the model")
        model.usage = Usage()
        messages = brief.messages(last and last.last_draft, (last and last.for_model) or [])
        try:
            reply.draft = model.draft(messages, brief.model_schema)
        except UnusableReply as fault:
            reply.unusable = JobError.of(fault)
        except ModelUnavailable as outage:
            reply.outage = JobError.of(outage)
        reply.usage = asdict(model.usage)
        return reply

    def _ask(self, last: Verdict | None, outage: JobError | None) -> Any:
        # In a step, because the catalog that the question lists may change while the job waits.
        question = self._flow.step("write the question", self._question, last)
        outages = [{"code": outage.code, "message": outage.message}] if outage else []
        asked = self._revision.asked if self._revision else []
        answer = self._flow.ask(
            "draft",
            question.answer_schema,
            prompt=question.prompt,
            context=question.context,
            diagnostics=[*(last.diagnostics if last else asked), *outages],
        )
        self._add_author(self._flow.answered_by("draft"))
        return answer

    def _question(self, last: Verdict | None) -> Question:
        brief = self._assignment.brief()
        prompt, draft = brief.prompt, None
        if last:
            prompt, draft = "The last draft was refused. Send a mended one.", last.last_draft
        elif self._revision:
            prompt, draft = (
                "A review asks for changes to this draft. Send a mended one.",
                self._revision.draft,
            )
        progress = {
            "last_draft": draft,
            "drafts_left": self._limit - self._rounds.attempts,
        }
        return Question(
            prompt=prompt,
            context={**brief.task, **progress, **brief.guidance},
            answer_schema=brief.answer_schema,
        )

    def _add_author(self, actor: str | None) -> None:
        self._rounds.authors = sorted(filter(None, {*self._rounds.authors, actor}))

    def _report(self, label: str) -> None:
        self._context.report(Progress(done=self._rounds.attempts, total=self._limit, label=label))


def diagnostics_of(fault: Refusal) -> list[JsonObject]:
    return fault.diagnostics[:MAX_DIAGNOSTICS] or [{"code": fault.code, "message": fault.message}]


def read_brief(value: Any, what: str, context: Context) -> str:
    """A goal or a need, as text."""
    document = context.storage.resolve(value, what)
    if isinstance(document, dict) and document.keys() == {what}:
        document = document[what]
    text = document.strip() if isinstance(document, str) else compact(document).decode()
    if not (document and text):
        raise Refusal(f"{what} is empty; say what is wanted")
    if len(text) > MAX_BRIEF_CHARACTERS:
        raise TooLarge(f"{what} is longer than {MAX_BRIEF_CHARACTERS:,} characters")
    return text
