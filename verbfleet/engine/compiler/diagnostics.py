"""What the compiler says about a recipe that it refuses."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from difflib import get_close_matches

from verbfleet.errors import Refusal
from verbfleet.schemas.canonical import JsonObject

REPAIRS = {
    "recipe_invalid": "Give the recipe the keys and types that the message names.",
    "empty_recipe": "Add a step.",
    "duplicate_step_id": "Rename one of the steps that share the id.",
    "node_not_found": "Name a node from the catalog.",
    "node_governance_failed": "Use another node; this one may not run.",
    "query_invalid": "Correct the query at the line and column given.",
    "parameter_constraint_failed": "Correct the parameter's name or value.",
    "unknown_step": "Point the edge at a step that the recipe declares.",
    "port_not_found": "Name a port that the node has.",
    "port_type_mismatch": "Connect ports of one type, or put a converting node between them.",
    "cycle_detected": "Remove one edge of the cycle.",
    "duplicate_input_wiring": "Remove all but one of the edges into the port.",
    "invalid_external_input": "Write it as step.port, naming an input of a declared step.",
    "conflicting_external_input": "Either wire the port or list it as external.",
    "missing_required_input": "Wire the port, or list it under external_inputs.",
}
"""How to mend each fault, in the order that faults are reported."""


@dataclass(frozen=True)
class Diagnostic:
    code: str
    message: str
    step_id: str | None = None
    port: str | None = None
    param: str | None = None
    suggestion: str | None = None
    """The name that was probably meant."""
    options: Sequence[str] = ()
    """Everything that would fit; for a cycle, its path."""
    line: int | None = None
    column: int | None = None
    """The place in a step's query."""

    def to_json(self) -> JsonObject:
        found = {**asdict(self), "options": list(self.options), "repair": REPAIRS[self.code]}
        if self.suggestion:
            found["message"] += f". Did you mean {self.suggestion!r}?"
        return {key: value for key, value in found.items() if value}


def closest(name: str, known: Iterable[str]) -> str | None:
    names = list(known)
    by_ending = [candidate for candidate in names if candidate.endswith(f".{name}")]
    return next(iter(by_ending or get_close_matches(name, names, n=1, cutoff=0.55)), None)


def refusal(diagnostics: Iterable[Diagnostic]) -> Refusal:
    order = list(REPAIRS)
    found = [d.to_json() for d in sorted(diagnostics, key=lambda d: order.index(d.code))]
    more = f" (and {len(found) - 1} more)" if len(found) > 1 else ""
    return Refusal(found[0]["message"] + more, code=found[0]["code"], diagnostics=found)
