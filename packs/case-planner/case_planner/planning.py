"""One case, from its first question to a clean gate."""

import re
from typing import Any

from verbfleet import Flow, Refusal, Retry, StepFailed

from case_planner.answers import BusinessContext, Judgment
from case_planner.base import Json, clip, digest, leaves
from case_planner.cases import Case
from case_planner.document import Document
from case_planner.draft import Draft, undecided
from case_planner.findings import Finding
from case_planner.questions import ROUNDS, Questions, amended
from case_planner.quotes import Sources
from case_planner.tools.declared import Target, Tool, Toolbox
from case_planner.tools.making import Busy, Made, guard_of, is_in_doubt, make
from case_planner.tools.toolbox import find_targets

RETRY = Retry(tries=3, delay=0.3, on=Busy)
GRACE_SECONDS = 5
"""Beyond a tool's own timeout, which the connection enforces and which gives the clearer message."""


class Planning:
    def __init__(
        self,
        flow: Flow,
        case: Case,
        toolbox: Toolbox,
        business: BusinessContext | None,
        requirements: str | None,
    ) -> None:
        self._flow = flow
        self._case = case
        self._toolbox = toolbox
        self._questions = Questions(flow, case, toolbox, business, requirements)
        # A saved context stands in for its requirements, with the passages that its rules quote.
        quoted = requirements or "\n".join(rule.quote for rule in (business.rules if business else ()))
        self._sources = Sources(
            {"case": "\n".join(case.passages)} | ({"requirements": quoted} if quoted else {})
        )
        self._memory = [f"judgment/{digest(case.key, business, part)}" for part in (toolbox.tools, None)]
        self._made: dict[str, tuple[str, Made]] = {}
        self._unavailable: dict[str, Finding] = {}

    def run(self, *, fresh: bool, ask_again: bool) -> tuple[Draft, Document]:
        flow = self._flow
        self._generation, judgment = flow.step("recall", recall, flow, self._case.key, self._memory, fresh)
        findings: list[Finding] = []
        connections = sorted({tool.connection for tool in self._toolbox.tools})
        rounds = 0
        if judgment is None or ask_again:
            rounds, judgment = 1, Judgment(reading=self._questions.parse_case(1, None, findings))
        while True:
            if parts := undecided(judgment, self._toolbox):
                judgment.tools |= self._questions.select_tool(parts, findings)
            targets = flow.step("connections", find_targets, flow, connections)
            draft = Draft(self._case, judgment, self._toolbox, targets, self._sources, self._generation)
            draft.construct(self._make)
            draft.bind()
            document = Document(draft, self._sources)
            if not (findings := draft.findings + document.findings):
                break
            if rounds < ROUNDS and any(finding.repairable for finding in findings):
                rounds += 1
                judgment.reading = self._questions.parse_case(rounds, judgment, findings)
                continue
            decision = self._questions.gate(draft, findings)
            if decision.give_up:
                raise self._given_up(findings)
            judgment = amended(judgment, decision)
            self._unavailable.clear()
        flow.step("remember", remember, flow, self._memory, judgment)
        self._warn(draft)
        return draft, document

    def _make(self, name: str, tool: Tool, target: Target, arguments: Json) -> Made | Finding:
        flow = self._flow
        call = tool.sql.statement if tool.sql else tool.http and [tool.http.method, tool.http.path]
        key = digest(self._generation, name, target.url, call, arguments)
        if key in self._unavailable:  # It is tried again only when the user says so.
            return self._unavailable[key]
        if key not in self._made:
            timeout = tool.timeout + GRACE_SECONDS
            try:
                made = flow.step(
                    f"make {name}", make, flow, tool, arguments, key, retry=RETRY, timeout=timeout
                )
            except Refusal as refusal:
                if not refusal.code.startswith(("connection_", "host_")):
                    return Finding(
                        code="tool_refused",
                        at=name,
                        message=f"the tool {tool.name} failed: {refusal.message}",
                    )
                cause = refusal.message
            except StepFailed as failure:
                cause = re.sub(
                    r"^step .*? failed[^:]*: (Busy: |ToolUnavailable: )?| \(\w+\.py:\d+, in \w+\)$",
                    "",
                    failure.message,
                )
                if guard_of(tool) == "none" and flow.step(f"doubt {name}", is_in_doubt, flow, key):
                    cause += ". It may have made the entity even so, and another try could make a second"
            else:
                self._made[key] = name, made
                return made
            message = f"the tool {tool.name} failed: {cause}"
            return self._unavailable.setdefault(
                key, Finding(code="tool_unavailable", at=name, message=message)
            )
        return self._made[key][1]

    def _warn(self, draft: Draft) -> None:
        for name, made in self._made.values():
            if not any(part.made is made for part in draft.entities):
                self._flow.warn(
                    "entity_unused",
                    f"{_described(name, made)} was made for an earlier answer, and is not used",
                )
            elif made.may_be_duplicated:
                self._flow.warn(
                    "entity_duplicated", f"{name} may exist twice: its tool did not answer an earlier try"
                )

    def _given_up(self, findings: list[Finding]) -> Refusal:
        made = ", ".join(_described(name, made) for name, made in self._made.values())
        left = f"; these were made, and stay: {made}" if made else ""
        diagnostics = [finding.diagnostic() for finding in findings]
        return Refusal(
            f"{self._case.id}: given up at the gate{left}", code="case_given_up", diagnostics=diagnostics
        )


def recall(flow: Flow, case_key: str, keys: list[str], fresh: bool) -> tuple[str, Judgment | None]:
    """Which set of data is the case's, and what was last judged of it: under these tools, or else any."""
    if fresh:
        flow.store[f"generation/{case_key}"] = flow.idempotency_key
    generation = flow.store.setdefault(f"generation/{case_key}", flow.idempotency_key)
    stored = next(filter(None, map(flow.store.get, keys)), None)
    return generation, None if stored is None else Judgment.model_validate(stored)


def remember(flow: Flow, keys: list[str], judgment: Judgment) -> None:
    for key in keys:
        flow.store[key] = judgment


def _described(name: str, made: Made) -> str:
    fields: dict[str, Any] = leaves(made.fields)
    shown = {"id": fields["id"]} if "id" in fields else fields
    return f"{name} ({clip(', '.join(f'{key} {value}' for key, value in shown.items()), 100)})"
