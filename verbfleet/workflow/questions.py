"""Asks until an answer fits: the fleet's model first, if it may draft, and then people or agents."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Final

from verbfleet.errors import Refusal, Unanswered
from verbfleet.schemas.base import MAX_DIAGNOSTICS, clip
from verbfleet.schemas.canonical import JsonObject, compact
from verbfleet.schemas.job import JobError, Question
from verbfleet.store.database.workflows.entries import StoredEntry
from verbfleet.workflow.answers import require_fitting
from verbfleet.workflow.model import ModelUnavailable, UnusableReply
from verbfleet.workflow.replay import Replay, label
from verbfleet.workflow.values import Shape, fingerprint

NO_DEFAULT: Final[Any] = object()
MODEL_DRAFTS = 3
"""How many drafts the model may write for a question that sets no `rounds`."""

Check = Callable[[Any], str | Iterable[str] | None]


@dataclass
class Asking:
    """One call of `flow.ask`. Each round of it is an entry of the journal, and a question with its own id."""

    replay: Replay
    question: Question
    shape: Shape | None
    """None if the answer is described by a JSON Schema alone."""
    check: Check | None
    draft: bool
    rounds: int | None
    timeout: float | None
    default: Any
    answerers: JsonObject
    actor: str | None = None
    _refused: list[StoredEntry] = field(default_factory=list)

    def answer(self) -> Any:
        question = self.question
        # Not the schema: a reworded description changes nothing, and the answer is checked against it anyway.
        asked = fingerprint(
            [question.prompt, question.context, question.role], "a question's prompt and context"
        )
        while True:
            entry, is_new = self.replay.enter(question.name, "ask", asked)
            if entry.state == "waiting":
                self._get_answer(entry, is_new)
            if entry.state == "answered":
                self._judge(entry)
            if entry.state == "expired":
                return self._timed_out(entry)
            if entry.state == "done":
                self.actor = entry.actor
                return self._accepted(entry)
            self._refused.append(entry)
            if self.rounds and sum(each.kind == "ask" for each in self._refused) >= self.rounds:
                error = _error_of(entry)
                message = (
                    f"no answer to {question.name!r} was accepted in {self.rounds} rounds: {error.message}"
                )
                raise Refusal(message, code="rounds_exhausted", diagnostics=error.diagnostics)

    def _get_answer(self, entry: StoredEntry, is_new: bool) -> None:
        """Returns only with the entry answered, refused or expired."""
        replay, context = self.replay, self.replay.context
        if entry.wake_at is not None and entry.wake_at <= replay.clock():
            entry.state = "expired"
            replay.write(entry)
            return
        if context.claim.answer and not any(each.kind == "ask" for each in replay.entries[:-1]):
            given = json.loads(context.claim.answer)  # To the question that release 0.1.0 asked.
            entry.state, entry.value, entry.actor = (
                "answered",
                compact(given["value"]).decode(),
                given["actor"],
            )
            return
        outages = []
        if is_new and self._model_may_draft():
            try:
                self._draft(entry)
                return
            except ModelUnavailable as outage:
                outages = [{"code": outage.code, "message": outage.message}]
        if is_new and self.timeout is not None:
            entry.wake_at = replay.clock() + self.timeout
        shown = self.question.model_copy(update={"id": f"{context.job_id}:{entry.position}"})
        if self._refused:
            last = self._refused[-1]
            shown.diagnostics = _error_of(last).diagnostics
            shown.context = {**shown.context, "last_answer": json.loads(last.value or "null")}
        shown.diagnostics = [*shown.diagnostics, *outages]
        replay.pause(entry=entry, question=shown, answerers=self.answerers)

    def _model_may_draft(self) -> bool:
        drafts = [each for each in self._refused if each.kind == "draft"]
        has_turn = len(drafts) == len(self._refused) < (self.rounds or MODEL_DRAFTS)
        return self.draft and has_turn and bool(self.replay.context.resources.settings.model_url)

    def _draft(self, entry: StoredEntry) -> None:
        context, schema = self.replay.context, self.question.answer_schema
        is_object = schema.get("type") == "object"  # An endpoint writes only objects.
        if not is_object:
            inner = {key: value for key, value in schema.items() if key != "$defs"}
            wrapper = {"type": "object", "properties": {"answer": inner}, "required": ["answer"]}
            schema = wrapper | {"additionalProperties": False, "$defs": schema.get("$defs", {})}
        try:
            reply = context.model.draft(self._messages(schema), schema)
            entry.state, entry.value = (
                "answered",
                compact(reply if is_object else reply.get("answer")).decode(),
            )
        except UnusableReply as fault:
            _refuse(entry, fault)
        except ModelUnavailable:
            raise
        except Exception:
            with self.replay.fleet_errors():
                raise
        entry.kind, entry.actor = "draft", f"model {context.resources.settings.model_name or ''}".strip()
        if entry.state == "refused":
            self.replay.write(entry)

    def _messages(self, schema: JsonObject) -> list[JsonObject]:
        rules = "Answer with one JSON object that fits this schema. Invent no value that the context lacks."
        turns = [
            ("system", f"{rules}\n{compact(schema).decode()}"),
            ("user", f"{self.question.prompt}\n{compact(self.question.context).decode()}"),
        ]
        for last in self._refused[-1:]:
            faults = compact(_error_of(last).diagnostics).decode()
            turns += [("assistant", last.value or "{}"), ("user", f"That was refused. Mend it.\n{faults}")]
        return [{"role": role, "content": content} for role, content in turns]

    def _judge(self, entry: StoredEntry) -> None:
        """The verdict is journaled, so the check runs once for an answer, and may read what changes."""
        try:
            if entry.kind == "draft":  # Anybody else's answer was held to the schema when it was sent.
                require_fitting(json.loads(entry.value or ""), self.question.answer_schema)
            value = self._parsed(entry)
            found = self.check(value) if self.check else None
            if isinstance(found, bool):
                found = [] if found else ["the answer did not pass the workflow's check"]
            faults = [found] if isinstance(found, str) else list(found or ())
        except Refusal as refusal:
            _refuse(entry, refusal)
        except ValueError as error:
            _refuse(entry, _misfit([str(error)]))
        else:
            entry.state = "done"
            if faults := list(filter(None, faults)):
                _refuse(entry, _misfit(faults))
        self.replay.write(entry)

    def _parsed(self, entry: StoredEntry) -> Any:
        document = json.loads(entry.value or "")
        return self.shape.parse(document, "the answer", "answer_invalid") if self.shape else document

    def _accepted(self, entry: StoredEntry) -> Any:
        try:
            if self.shape is None:
                require_fitting(json.loads(entry.value or ""), self.question.answer_schema)
            return self._parsed(entry)
        except Refusal:
            self.replay.changed(f"the accepted answer to {label(entry)} does not fit what is asked for now")

    def _timed_out(self, entry: StoredEntry) -> Any:
        if self.default is NO_DEFAULT:
            raise Unanswered(f"nobody answered {label(entry)} in time; retry asks it again")
        return self.default


def _misfit(faults: list[str]) -> Refusal:
    faults = [clip(str(fault), 1000) for fault in faults[:MAX_DIAGNOSTICS]]
    diagnostics = [{"code": "answer_invalid", "message": fault} for fault in faults]
    return Refusal("; ".join(faults), code="answer_invalid", diagnostics=diagnostics)


def _refuse(entry: StoredEntry, refusal: Refusal) -> None:
    error = JobError.of(refusal)
    error.diagnostics = error.diagnostics or [{"code": error.code, "message": error.message}]
    entry.state, entry.error = "refused", error.model_dump_json()


def _error_of(entry: StoredEntry) -> JobError:
    return JobError.model_validate_json(entry.error or "")
