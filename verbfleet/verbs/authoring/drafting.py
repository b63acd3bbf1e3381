"""The repair loop that composing and proposing share: get a draft, judge it, feed the faults back."""

from dataclasses import asdict, dataclass, field
from typing import Any, Protocol

from verbfleet.errors import Refusal, TooLarge
from verbfleet.schemas.base import MAX_DIAGNOSTICS
from verbfleet.schemas.canonical import JsonObject, compact
from verbfleet.schemas.job import Progress, Question
from verbfleet.verbs.authoring.briefs import Brief
from verbfleet.workflow.context import Context
from verbfleet.workflow.endings import conclude
from verbfleet.workflow.model import ModelUnavailable, UnusableReply, Usage
from verbfleet.workflow.verb import Ask, Done, Verb

MAX_BRIEF_CHARACTERS = 20_000


@dataclass
class Rounds:
    """The drafts so far. The count, the authors and the usage are remembered while the job waits."""

    attempts: int = 0
    authors: list[str] = field(default_factory=list)
    """The submitter, and everyone who has answered."""
    by_model: bool = False
    """Whether the model wrote the latest draft."""
    last_draft: Any = None
    diagnostics: list[JsonObject] = field(default_factory=list)
    usage: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Flawed:
    """A draft that another round may mend."""

    fault: Refusal
    ending: Done
    """How the job ends if there is no other round."""
    for_model: list[JsonObject] | None
    """What the model may be told of the fault. None if it may not see this draft at all."""


class Assignment(Protocol):
    def brief(self) -> Brief: ...

    def judge(self, draft: Any, rounds: Rounds) -> Done | Flawed: ...


class Drafting:
    def __init__(self, verb: Verb[Any], assignment: Assignment, limit: int, context: Context) -> None:
        self._verb = verb
        self._assignment = assignment
        self._limit = limit
        self._context = context
        self._rounds = Rounds(**context.memory)
        self._usage = context.model.usage = Usage(**self._rounds.usage)

    def run(self, requested_draft: Any) -> Done | Ask:
        context, rounds = self._context, self._rounds
        answer = context.answer
        actors = {*rounds.authors, context.actor, answer.actor if answer else None}
        rounds.authors = sorted(filter(None, actors))
        try:
            ending = self._repair(answer.value if answer else requested_draft)
        except Refusal as refusal:
            ending = conclude(self._verb, None, {}, error=refusal)
        if isinstance(ending, Done):
            ending.findings.details |= {"drafts": rounds.attempts, "authors": rounds.authors}
            if self._usage.calls:
                name = context.resources.settings.model_name
                ending.findings.details["model"] = {"name": name, **asdict(self._usage)}
        return ending

    def _repair(self, draft: Any) -> Done | Ask:
        rounds = self._rounds
        verdict = None if draft is None else self._judge(self._resolved(draft), by_model=False)
        while not isinstance(verdict, Done):
            if verdict and rounds.attempts >= self._limit:
                return verdict.ending
            feedback = verdict.for_model if verdict else []
            if feedback is None or not self._context.resources.settings.model_url:
                return self._ask([])
            try:
                verdict = self._judge(self._from_model(feedback), by_model=True)
            except UnusableReply as fault:
                verdict = Flawed(fault, conclude(self._verb, None, {}, error=fault), diagnostics_of(fault))
                rounds.attempts += 1
                rounds.last_draft, rounds.diagnostics = None, diagnostics_of(fault)
            except ModelUnavailable as outage:
                return self._ask([{"code": outage.code, "message": outage.message}])
        return verdict

    def _resolved(self, draft: Any) -> Any:
        """Not for the model's drafts: by naming a pin, it would be shown a stored document."""
        if isinstance(draft, dict) and draft.keys() == {"draft"}:
            draft = draft["draft"]
        return self._context.storage.resolve(draft, "draft")

    def _judge(self, draft: Any, *, by_model: bool) -> Done | Flawed:
        rounds = self._rounds
        self._report("checking a draft")
        rounds.attempts += 1
        rounds.by_model, rounds.last_draft = by_model, draft
        verdict = self._assignment.judge(rounds.last_draft, rounds)
        if isinstance(verdict, Flawed):
            self._context.pulse()
            rounds.diagnostics = diagnostics_of(verdict.fault)
        return verdict

    def _from_model(self, feedback: list[JsonObject]) -> JsonObject:
        brief = self._assignment.brief()
        self._report("asking the model")
        return self._context.model.draft(
            brief.messages(self._rounds.last_draft, feedback), brief.model_schema
        )

    def _ask(self, outages: list[JsonObject]) -> Ask:
        brief, rounds = self._assignment.brief(), self._rounds
        progress = {"last_draft": rounds.last_draft, "drafts_left": self._limit - rounds.attempts}
        question = Question(
            prompt="The last draft was refused. Send a mended one." if rounds.diagnostics else brief.prompt,
            context={**brief.task, **progress, **brief.guidance},
            answer_schema=brief.answer_schema,
            diagnostics=[*rounds.diagnostics, *outages],
        )
        return Ask(
            question, {"attempts": rounds.attempts, "authors": rounds.authors, "usage": asdict(self._usage)}
        )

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
