"""A checked recipe, in the order it runs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from verbfleet.engine.compiler.checks import Checker, step_parents
from verbfleet.engine.compiler.diagnostics import refusal
from verbfleet.engine.compiler.graph import kahn_order
from verbfleet.engine.compiler.params import resolve_params
from verbfleet.schemas.canonical import JsonObject, digest
from verbfleet.schemas.contract import Contract, PortType
from verbfleet.schemas.job import JobWarning
from verbfleet.schemas.recipe import Recipe, Step

TRANSFORMS = ("ingest", "clean", "feature", "text", "join")


class PortRef(NamedTuple):
    step_id: str
    port: str
    port_type: PortType
    required: bool = True

    @property
    def name(self) -> str:
        return f"{self.step_id}.{self.port}"

    @property
    def label(self) -> str:
        return f"{self.name} ({self.port_type})"


@dataclass(frozen=True, eq=False)
class PlanStep:
    step_id: str
    contract: Contract
    params: JsonObject
    wired: dict[str, PortRef]
    """The output that feeds each wired input port."""
    entries: list[PortRef]
    """The input ports that the caller fills."""
    fingerprint: str
    """Covers the node, its parameters and everything upstream, but no step's name."""

    @cached_property
    def outputs(self) -> list[PortRef]:
        return [PortRef(self.step_id, port.name, port.port_type) for port in self.contract.outputs]


@dataclass(frozen=True, eq=False)
class Plan:
    recipe: Recipe
    steps: dict[str, PlanStep]
    """By id, in running order."""

    @cached_property
    def recipe_sha256(self) -> str:
        return digest(self.recipe.to_json())

    @cached_property
    def sha256(self) -> str:
        """Covers what runs and how it is wired. Titles, descriptions and the order of edges do not count."""
        wiring = {s: {port: src.name for port, src in step.wired.items()} for s, step in self.steps.items()}
        return digest([[step_id, step.fingerprint, wiring[step_id]] for step_id, step in self.steps.items()])

    @cached_property
    def parents(self) -> dict[str, list[str]]:
        return step_parents(self.recipe)

    @cached_property
    def entries(self) -> list[PortRef]:
        return [entry for step in self.steps.values() for entry in step.entries]

    @cached_property
    def terminals(self) -> list[PortRef]:
        consumed = {source for step in self.steps.values() for source in step.wired.values()}
        return [port for step in self.steps.values() for port in step.outputs if port not in consumed]

    @cached_property
    def node_digests(self) -> dict[str, str]:
        return {step.contract.node_id: step.contract.code_sha256 for step in self.steps.values()}

    @cached_property
    def has_adopted_code(self) -> bool:
        return any(step.contract.origin == "adopted" for step in self.steps.values())

    @cached_property
    def warnings(self) -> list[JobWarning]:
        return list(_warnings(self))


def compile_recipe(recipe: Recipe, catalog: Mapping[str, Contract]) -> Plan:
    """Raises a Refusal that lists every independent fault."""
    if faults := list(Checker(recipe, catalog).faults()):
        raise refusal(faults)
    declared = {step.step_id: step for step in recipe.steps}
    steps: dict[str, PlanStep] = {}
    for step_id in kahn_order(step_parents(recipe)):
        step = declared[step_id]
        steps[step_id] = _plan_step(step, catalog[step.node_id], recipe, steps)
    return Plan(recipe, steps)


def _plan_step(step: Step, contract: Contract, recipe: Recipe, above: Mapping[str, PlanStep]) -> PlanStep:
    edges = {edge.dst_port: edge for edge in recipe.edges if edge.dst_step == step.step_id}
    wired, entries = {}, []
    for port in contract.inputs:
        if edge := edges.get(port.name):
            wired[port.name] = PortRef(edge.src_step, edge.src_port, port.port_type)
        elif not edges or f"{step.step_id}.{port.name}" in recipe.external_inputs:
            entries.append(PortRef(step.step_id, port.name, port.port_type, port.required))
    params = resolve_params(step, contract)
    fingerprint = digest(
        {
            "node": [contract.node_id, contract.function_name, contract.code_sha256],
            "ports": [[port.name, port.port_type] for port in (*contract.inputs, *contract.outputs)],
            "params": params,
            "entries": [entry.port for entry in entries],
            "wired": {port: [above[src.step_id].fingerprint, src.port] for port, src in wired.items()},
        }
    )
    return PlanStep(step.step_id, contract, params, wired, entries, fingerprint)


def _warnings(plan: Plan) -> Iterator[JobWarning]:
    producers = {edge.src_step for edge in plan.recipe.edges}
    for step_id, step in plan.steps.items():
        if step_id in producers:
            continue
        if not step.wired and len(plan.steps) > 1:
            message = f"step {step_id!r} is connected to no other step"
            yield JobWarning(code="isolated_step", step_id=step_id, message=message)
        elif step.wired and step.contract.category in TRANSFORMS:
            message = f"step {step_id!r} transforms data that no later step uses"
            yield JobWarning(code="dangling_transform", step_id=step_id, message=message)
