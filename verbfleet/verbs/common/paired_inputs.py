"""The inputs of a comparison's two runs, whose recipes may name them differently."""

from collections.abc import Mapping
from typing import Any

from verbfleet.engine.compiler.entries import Entry, bind_entries, ports_named
from verbfleet.engine.compiler.plan import Plan, PortRef

Values = Mapping[str, Any]


def bind_side(plan: Plan, given: Values, other_plan: Plan, other_given: Values) -> dict[str, Entry]:
    """A port with no value of its own takes that of the other recipe's port, also if its step was renamed."""
    own = _by_port(plan, given)
    theirs = _by_port(other_plan, given) | _by_port(other_plan, other_given)
    borrowed = {
        port.name: theirs[name]
        for port in plan.entries
        if port.name not in own and (name := _counterpart(port, plan, other_plan)) in theirs
    }
    return bind_entries(
        plan, {**given, **borrowed}, spare=[key for key in given if ports_named(other_plan, key)]
    )


def changed_inputs(baseline: Mapping[str, Entry], variant: Mapping[str, Entry]) -> list[str]:
    """The variant's entries that got something else than the baseline's did."""
    return [
        name
        for name, entry in variant.items()
        if not any(map(entry.holds_the_same_as, [baseline[name]] if name in baseline else baseline.values()))
    ]


def _by_port(plan: Plan, given: Values) -> dict[str, Any]:
    return {port.name: value for key, value in given.items() for port in ports_named(plan, key)}


def _counterpart(port: PortRef, plan: Plan, other: Plan) -> str:
    """Alike renamed steps are told apart by their readers or not at all, since a guess could swap files."""
    if port.step_id in other.steps:
        return port.name
    for by_readers in (False, True):
        wanted = _likeness(port, plan, by_readers)
        ours, theirs = (
            [p for p in a.entries if p.step_id not in b.steps and _likeness(p, a, by_readers) == wanted]
            for a, b in ((plan, other), (other, plan))
        )
        if len(ours) == len(theirs) == 1:
            return theirs[0].name
    return ""


def _likeness(port: PortRef, plan: Plan, by_readers: bool) -> object:
    steps = plan.steps.values() if by_readers else ()
    readers = {
        (s.step_id, name) for s in steps for name, src in s.wired.items() if src.step_id == port.step_id
    }
    return plan.steps[port.step_id].contract.node_id, port.port, readers
