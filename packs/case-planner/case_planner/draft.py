"""Construct and bind: from the judgments on a case to its entities, its commands and their findings."""

import graphlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from verbfleet import Refusal

from case_planner.answers import Action, Entity, Judgment, Reading, Value, choice_key
from case_planner.arguments import Arguments, references
from case_planner.base import Json, digest
from case_planner.cases import Case
from case_planner.findings import Code, Finding
from case_planner.quotes import Sources
from case_planner.tools.calls import command_of
from case_planner.tools.declared import Target, Tool, Toolbox
from case_planner.tools.making import Made, guard_of

Maker = Callable[[str, Tool, Target, Json], Made | Finding]


@dataclass
class Part:
    """An entity, or an action."""

    place: str
    """`buyer`, `step 2`, or `step 2#2` for a step's second action."""
    given: Entity | Action
    tool: Tool | None = None
    arguments: Json = field(default_factory=dict)
    origins: dict[str, Json] = field(default_factory=dict)
    command: str | None = None
    made: Made | None = None
    findings: list[Finding] = field(default_factory=list)

    @property
    def is_entity(self) -> bool:
        return isinstance(self.given, Entity)

    @property
    def answered(self) -> Mapping[str, Value]:
        return self.given.attributes if isinstance(self.given, Entity) else self.given.arguments

    @property
    def choice_key(self) -> str:
        return choice_key(self.place, self.given.type or "")

    @property
    def values(self) -> Json:
        """What came back, and whatever else was sent."""
        fields = self.made.fields if self.made else {}
        return fields | {name: value for name, value in self.arguments.items() if name not in fields}

    def find(self, code: Code, message: str, argument: str = "") -> None:
        self.findings.append(
            Finding(code=code, at=f"{self.place}.{argument}".removesuffix("."), message=message)
        )

    def to_json(self) -> Json:
        given = self.given
        entry: Json = {"name": given.name} if isinstance(given, Entity) else {"step": given.step}
        entry |= {"type": given.type, "tool": self.tool and self.tool.name}
        entry |= {"arguments": self.arguments, "sources": self.origins}
        if isinstance(given, Entity):
            entry |= {"fields": self.made.fields if self.made else {}, "invokeCmd": self.command}
        else:
            entry |= {"filledCmd": self.command}
        if self.made and self.tool:
            entry |= {"resumeGuard": (guard := guard_of(self.tool)), "safeToResume": guard != "none"}
            entry |= {"mayBeDuplicated": True} if self.made.may_be_duplicated else {}
        reasons = [finding.diagnostic()["message"] for finding in self.findings]
        return entry | ({"failReason": "; ".join(reasons)} if reasons else {})


def parts_of(reading: Reading) -> list[Part]:
    """The entities, and then the actions that are not manual, in the order of their steps."""
    parts = [Part(entity.name, entity) for entity in reading.entities]
    seen: Counter[int] = Counter()
    for action in sorted(reading.actions, key=lambda action: action.step):
        if action.type and not action.manual:
            seen[action.step] += 1
            parts.append(Part(f"step {action.step}#{seen[action.step]}".removesuffix("#1"), action))
    return parts


def undecided(judgment: Judgment, toolbox: Toolbox) -> list[Part]:
    """The parts that no tool fits, or several, and for which nobody has chosen."""
    return [
        part
        for part in parts_of(judgment.reading)
        if part.choice_key not in judgment.tools
        and len(toolbox.fitting(part.given.type or "", making=part.is_entity)) != 1
        and toolbox.usable(making=part.is_entity)
    ]


class Draft:
    """One pass over a case. Whatever is sound is made and bound, and the rest has findings."""

    def __init__(
        self,
        case: Case,
        judgment: Judgment,
        toolbox: Toolbox,
        targets: Mapping[str, Target],
        sources: Sources,
        generation: str,
    ) -> None:
        self.case = case
        self.judgment = judgment
        self._toolbox = toolbox
        self._targets = targets
        self._sources = sources
        self._generation = generation
        parts = parts_of(judgment.reading)
        self.entities = [part for part in parts if part.is_entity]
        self.actions = [part for part in parts if not part.is_entity]
        self.manual_steps = sorted({action.step for action in judgment.reading.actions if action.manual})
        self._values: dict[str, Json | None] = dict.fromkeys(part.place for part in self.entities)

    def construct(self, make: Maker) -> None:
        self.entities = self._in_dependency_order()
        for part in self.entities:
            self._fill(part)
            if part.tool and not part.findings:
                outcome = make(part.place, part.tool, self._targets[part.tool.connection], part.arguments)
                if isinstance(outcome, Finding):
                    part.findings.append(outcome)
                else:
                    part.made = outcome
                    self._values[part.place] = part.values

    def bind(self) -> None:
        for part in self.actions:
            self._fill(part)

    @property
    def findings(self) -> list[Finding]:
        found = [finding for part in (*self.entities, *self.actions) for finding in part.findings]
        steps = range(1, len(self.case.steps) + 1)
        covered = {action.step for action in self.judgment.reading.actions if action.type or action.manual}
        for step in sorted(covered.symmetric_difference(steps)):
            if step in steps:
                message = "it has no action, and is not marked as manual"
                found.append(Finding(code="step_uncovered", at=f"step {step}", message=message))
            else:
                message = f"the case has only the steps 1 to {len(steps)}"
                found.append(Finding(code="unknown_step", at=f"step {step}", message=message))
        return found

    def manifest(self) -> Json:
        case = self.case
        return {
            "case": case.id,
            "title": case.title,
            "caseSource": case.source.model_dump(),
            "entities": [part.to_json() for part in self.entities],
            "actions": [part.to_json() for part in self.actions],
            "manualSteps": self.manual_steps,
        }

    def _in_dependency_order(self) -> list[Part]:
        """Otherwise in the answer's order. Those in or behind a cycle come last, and cannot be made."""
        names = Counter(part.place for part in self.entities)
        needs = {part.place: references(self._unsupplied(part)) & names.keys() for part in self.entities}
        for part in self.entities:
            if names[part.place] > 1:
                part.find("duplicate_name", "two entities have this name")
        ordered: list[Part] = []
        left, done = list(self.entities), set[str]()
        while ready := next((part for part in left if needs[part.place] <= done), None):
            left = [part for part in left if part is not ready]
            ordered.append(ready)
            done.add(ready.place)
        try:
            graphlib.TopologicalSorter({part.place: sorted(needs[part.place]) for part in left}).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            first = next(part for part in left if part.place == cycle[0])
            first.find(
                "cycle", f"these entities form a cycle, so none can be made first: {' needs '.join(cycle)}"
            )
        return ordered + left

    def _supplied(self, part: Part) -> Json:
        prefix = f"{part.place}."
        return {
            at.removeprefix(prefix): value
            for at, value in self.judgment.values.items()
            if at.startswith(prefix)
        }

    def _unsupplied(self, part: Part) -> dict[str, Value]:
        supplied = self._supplied(part)
        return {name: value for name, value in part.answered.items() if name not in supplied}

    def _fill(self, part: Part) -> None:
        part.tool = self._tool(part)
        arguments = Arguments(self._sources, self._toolbox.terms, self._values)
        arguments.fill(part.tool, part.answered, self._supplied(part), self._unique(part))
        for code, path, message in arguments.faults:
            part.find(code, message, path)
        if part.tool and not part.findings:
            part.arguments, part.origins = arguments.values, arguments.origins
            try:
                part.command = command_of(part.tool, part.arguments, self._targets[part.tool.connection])
            except Refusal as refusal:
                part.find("unsendable_value", refusal.message)

    def _unique(self, part: Part) -> str:
        """It changes with the answer, since an entity that is repaired is made anew beside the first."""
        needed = [self._values.get(name) for name in sorted(references(part.answered))]
        answered = {name: _without_quotes(value.model_dump()) for name, value in part.answered.items()}
        tool = part.tool and [part.tool.sql, part.tool.http and part.tool.http.path, part.tool.defaults]
        return digest(self._generation, part.place, tool, answered, needed, self._supplied(part))[:10]

    def _tool(self, part: Part) -> Tool | None:
        kind, usable = part.given.type or "", self._toolbox.usable(making=part.is_entity)
        if part.choice_key in self.judgment.tools:
            fitting = [tool for tool in usable if tool.name == self.judgment.tools[part.choice_key]]
        else:
            fitting = self._toolbox.fitting(kind, making=part.is_entity)
        if len(fitting) == 1:
            return fitting[0]
        part.find("no_tool", f"no tool {'makes' if part.is_entity else 'does'} {kind!r}")
        return None


def _without_quotes(value: object) -> object:
    if isinstance(value, dict):
        return {
            key: _without_quotes(each)
            for key, each in value.items()
            if not (key == "quote" and isinstance(each, str))
        }
    return list(map(_without_quotes, value)) if isinstance(value, list) else value
