"""The three judgment points and the gate, each with all that its answerer needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from verbfleet import Flow

from case_planner.answers import Action, BusinessContext, Decision, Judgment, Reading
from case_planner.base import Json
from case_planner.cases import Case
from case_planner.document import passages
from case_planner.draft import Draft, Part, parts_of
from case_planner.findings import Finding
from case_planner.quotes import Sources
from case_planner.tools.declared import Toolbox

ROUNDS = 3

KNOWLEDGE_BUILD = """\
Describe the business in these requirements: its kinds of entity with their attributes and states, the \
relations between them, and its rules, each with the words that state it. List no data to prepare."""

PARSE_CASE = """\
For the case {case}, list the entities that its preconditions need and the actions that its steps take.
Use the types that the tools make and do, and the names of their arguments.
Invent no value. Each is {{"value": V, "quote": Q}}, where Q is copied from the case or the requirements and \
holds V, or {{"from": "entity.field"}}. Leave out what the case does not say: it may have a default.
Give each step an action or, if no tool can take it, {{"step": N, "manual": true}}."""

SELECT_TOOL = """\
For the case {case}, choose the tool for each of these, or null if none does what it needs: {places}."""

GATE = """\
The case {case} cannot be written back while it has these findings. Supply what is missing, answer {{}} to \
try its tools again, or give it up with {{"giveUp": true}}."""


def build_context(flow: Flow, requirements: str) -> BusinessContext:
    sources = Sources({"requirements": requirements})

    def faults(context: BusinessContext) -> Iterator[str]:
        known = {entity.name for entity in context.entities}
        named = [name for each in context.relations for name in (each.from_, each.to)]
        for name in dict.fromkeys([*named, *(name for rule in context.rules for name in rule.entities)]):
            if name not in known:
                yield f"{name!r} is not one of the entities"
        for rule in context.rules:
            if rule.quote and not sources.holding(rule.quote):
                yield f"the quote {rule.quote!r} is not in the requirements"

    context = {"requirements": requirements}
    return flow.ask(
        "knowledge-build", BusinessContext, prompt=KNOWLEDGE_BUILD, context=context, check=faults, draft=True
    )


@dataclass(frozen=True)
class Questions:
    """About one case."""

    flow: Flow
    case: Case
    toolbox: Toolbox
    business: BusinessContext | None
    requirements: str | None

    def parse_case(self, number: int, last: Judgment | None, findings: Sequence[Finding]) -> Reading:
        prompt = PARSE_CASE.format(case=self.case.id)
        context: Json = self._context(findings) | {"round": number, "rounds": ROUNDS}
        if last is not None:
            prompt += "\nThe last answer has the findings that are listed. Send all of it again, mended."
            context["last_answer"] = last.reading.brief()
        return self.flow.ask(
            "parse-case", Reading, prompt=prompt, context=context, draft=True, diagnostics=context["findings"]
        )

    def select_tool(self, parts: Sequence[Part], findings: Sequence[Finding]) -> dict[str, str | None]:
        choices, properties = [], {}
        for part in parts:
            fitting = self.toolbox.fitting(part.given.type or "", making=part.is_entity)
            names = [tool.name for tool in self.toolbox.usable(making=part.is_entity)]
            choices.append(
                {"for": part.place, **part.given.brief(), "fitting": [tool.name for tool in fitting]}
            )
            properties[part.place] = {"enum": [*names, None]}
        context = self._context(findings) | {"choices": choices}
        answer = self.flow.ask(
            "select-tool",
            _closed({"tools": _closed(properties)}),
            prompt=SELECT_TOOL.format(case=self.case.id, places=", ".join(properties)),
            context=context,
            draft=True,
            diagnostics=context["findings"],
        )
        return {part.choice_key: answer["tools"][part.place] for part in parts}

    def gate(self, draft: Draft, findings: Sequence[Finding]) -> Decision:
        context: Json = self._context(findings) | {
            "answer": draft.judgment.reading.brief(),
            "draft": draft.manifest(),
        }
        decision: Decision = self.flow.ask(
            "gate",
            Decision,
            prompt=GATE.format(case=self.case.id),
            context=context,
            check=lambda given: self._faults(given, draft.judgment),
            diagnostics=context["findings"],
        )
        return decision

    def _faults(self, decision: Decision, judgment: Judgment) -> Iterator[str]:
        """A misspelt place would otherwise change nothing, and not say so."""
        parts = {part.place: part for part in parts_of(amended(judgment, decision).reading)}
        known = ", ".join(parts)
        for at in decision.values:
            place, _, argument = at.partition(".")
            if place not in parts or not argument:
                yield f"{at!r} in `values` is not PLACE.ARGUMENT; the places are {known}"
        for place, name in decision.tools.items():
            if place not in parts:
                yield f"{place!r} in `tools` is not one of {known}"
            elif name not in [tool.name for tool in self.toolbox.usable(making=parts[place].is_entity)]:
                yield f"there is no tool {name!r} for {place}"
        for place in sorted(decision.wording.keys() - passages(self.case).keys()):
            yield f"{place!r} in `wording` is not one of {', '.join(passages(self.case))}"
        for step in decision.manual:
            if not 1 <= step <= len(self.case.steps):
                yield f"the case has no step {step}"

    def _context(self, findings: Sequence[Finding]) -> Json:
        case = self.case.brief()
        case["steps"] = [{"step": number, **step} for number, step in enumerate(case["steps"], 1)]
        return {
            "case": case,
            "businessContext": self.business and self.business.model_dump(mode="json"),
            "requirements": self.requirements,
            "tools": [tool.summary() for tool in self.toolbox.tools],
            "terms": self.toolbox.terms,
            "findings": [finding.diagnostic() for finding in findings],
        }


def amended(judgment: Judgment, decision: Decision) -> Judgment:
    """With what the user decided. A null takes back a value that they gave before."""
    before = judgment.reading
    actions = before.actions if decision.actions is None else decision.actions
    reading = Reading(
        entities=before.entities if decision.entities is None else decision.entities,
        actions=[action for action in actions if action.step not in decision.manual]
        + [Action(step=step, manual=True) for step in decision.manual],
        wording=before.wording | decision.wording,
    )
    chosen = {
        part.choice_key: decision.tools[part.place]
        for part in parts_of(reading)
        if part.place in decision.tools
    }
    return Judgment(
        reading=reading,
        tools=judgment.tools | chosen,
        values={at: value for at, value in (judgment.values | decision.values).items() if value is not None},
        worded_by_user=sorted({*judgment.worded_by_user, *decision.wording}),
    )


def _closed(properties: Json) -> Json:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
