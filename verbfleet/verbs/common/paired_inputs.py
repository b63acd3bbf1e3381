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
    """Of several renamed steps that are alike none is chosen, since a guess could swap two files."""

    def alike(among: Plan, absent_from: Plan) -> list[str]:
        node_id = plan.steps[port.step_id].contract.node_id
        return [
            each.name
            for each in among.entries
            if each.step_id not in absent_from.steps
            and (among.steps[each.step_id].contract.node_id, each.port) == (node_id, port.port)
        ]

    if port.step_id in other.steps:
        return port.name
    ours, theirs = alike(plan, other), alike(other, plan)
    return theirs[0] if len(ours) == len(theirs) == 1 else ""
