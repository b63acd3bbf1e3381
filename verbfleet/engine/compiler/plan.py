"""A checked recipe, in the order it runs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from verbfleet.engine.compiler.checks import Checker, each_port
from verbfleet.engine.compiler.diagnostics import refusal
from verbfleet.engine.compiler.graph import kahn_order, step_parents
from verbfleet.engine.compiler.linking import Queries, link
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
    each: str | None = None
    """The input port on each of whose partitions it runs."""

    @property
    def query(self) -> str | None:
        return str(self.params["sql"]) if self.contract.takes_sql else None

    @cached_property
    def outputs(self) -> list[PortRef]:
        return [PortRef(self.step_id, port.name, port.port_type) for port in self.contract.outputs]

    @cached_property
    def conversions(self) -> dict[str, PortType]:
        """The wired ports whose type is not that of the output that feeds them."""
        wired = (port for port in self.contract.inputs if port.name in self.wired)
        return {
            port.name: port.port_type for port in wired if port.port_type != self.wired[port.name].port_type
        }

    @cached_property
    def arguments(self) -> JsonObject:
        """The parameters as the node's function takes them: a query's own have `$` in front."""
        return {
            f"${p.name}" if p.param_type == "value" else p.name: self.params[p.name]
            for p in self.contract.params
        }

    @cached_property
    def gives_datasets(self) -> bool:
        return any(port.port_type == "dataset" for port in self.outputs)


@dataclass(frozen=True, eq=False)
class Plan:
    recipe: Recipe
    steps: dict[str, PlanStep]
    """By id, in running order."""
    queries: Queries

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
        return {step_id: [src.step_id for src in step.wired.values()] for step_id, step in self.steps.items()}

    @cached_property
    def entries(self) -> list[PortRef]:
        return [entry for step in self.steps.values() for entry in step.entries]

    @cached_property
    def terminals(self) -> list[PortRef]:
        """The outputs that are kept: those that the recipe lists, or else those that no step consumes."""
        ports = [port for step in self.steps.values() for port in step.outputs]
        if self.recipe.outputs is not None:
            return [port for port in ports if port.name in self.recipe.outputs]
        consumed = {source for step in self.steps.values() for source in step.wired.values()}
        return [port for port in ports if port not in consumed]

    @cached_property
    def uses_files(self) -> bool:
        ports = (
            port for step in self.steps.values() for port in step.contract.inputs + step.contract.outputs
        )
        return any(port.port_type == "dataset" for port in ports)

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
    linked = link(recipe, catalog)
    if faults := list(Checker(linked, catalog).faults()):
        raise refusal(faults)
    declared = {step.step_id: step for step in recipe.steps}
    steps: dict[str, PlanStep] = {}
    for step_id in kahn_order(step_parents(linked.recipe)):
        steps[step_id] = _plan_step(declared[step_id], linked.contracts[step_id], linked.recipe, steps)
    return Plan(recipe, steps, linked.queries)


def _plan_step(step: Step, contract: Contract, recipe: Recipe, above: Mapping[str, PlanStep]) -> PlanStep:
    edges = {edge.dst_port: edge for edge in recipe.edges if edge.dst_step == step.step_id}
    wired, entries = {}, []
    for port in contract.inputs:
        if edge := edges.get(port.name):
            wired[port.name] = next(out for out in above[edge.src_step].outputs if out.port == edge.src_port)
        elif not edges or f"{step.step_id}.{port.name}" in recipe.external_inputs:
            entries.append(PortRef(step.step_id, port.name, port.port_type, port.required))
    params, each = resolve_params(step, contract), each_port(step, contract)
    fingerprint = digest(
        {
            "node": [contract.node_id, contract.function_name, contract.code_sha256],
            "ports": [[port.name, port.port_type] for port in (*contract.inputs, *contract.outputs)],
            "params": params,
            "entries": [entry.port for entry in entries],
            "wired": {port: [above[src.step_id].fingerprint, src.port] for port, src in wired.items()},
            **({"each": each} if each else {}),
        }
    )
    return PlanStep(step.step_id, contract, params, wired, entries, fingerprint, each)


def _warnings(plan: Plan) -> Iterator[JobWarning]:
    producers = {parent for parents in plan.parents.values() for parent in parents}
    producers |= {name.partition(".")[0] for name in plan.recipe.outputs or ()}
    for step_id, step in plan.steps.items():
        if step_id in producers:
            continue
        if not step.wired and len(plan.steps) > 1 and not step.contract.takes_sql:
            message = f"step {step_id!r} is connected to no other step"
            yield JobWarning(code="isolated_step", step_id=step_id, message=message)
        elif step.wired and step.contract.category in TRANSFORMS and step_id != list(plan.steps)[-1]:
            message = f"step {step_id!r} transforms data that no later step uses"
            yield JobWarning(code="dangling_transform", step_id=step_id, message=message)
