"""A recipe being edited, with its inputs. Each version is stored as a noun, whose pin is its address."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from verbfleet.engine.compiler.graph import ancestors, step_parents
from verbfleet.engine.compiler.linking import link
from verbfleet.errors import NotFound, Refusal
from verbfleet.schemas.base import Document, clip
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.contract import Contract, Port, PortType, can_feed
from verbfleet.schemas.recipe import MAX_STEPS, Edge, Recipe, Step

Catalog = Mapping[str, Contract]
CALLER = "input"
"""In a step's wiring, in place of a `step.port`: the port is given with the run."""


class Given(Document):
    value: Any
    label: str


class Draft(Document):
    recipe: Recipe
    inputs: dict[str, Given] = Field(default_factory=dict)
    """By `step.port`."""
    personal_data: bool = False
    original: str | None = None
    """The pin of the recipe that this began as."""

    def step(self, step_id: str) -> Step:
        for step in self.recipe.steps:
            if step.step_id == step_id:
                return step
        raise NotFound(f"the recipe has no step {clip(step_id, 80)!r}")

    def wiring(self, step: Step, catalog: Catalog) -> dict[str, str]:
        """What feeds each input port that anything feeds."""
        edges = [edge for edge in self.recipe.edges if edge.dst_step == step.step_id]
        given = {
            port.name: CALLER
            for port in _inputs(step, catalog)
            if (name := f"{step.step_id}.{port.name}") in self.recipe.external_inputs
            or (not edges and (port.required or name in self.inputs))
        }
        return given | {edge.dst_port: f"{edge.src_step}.{edge.src_port}" for edge in edges}

    def entries(self, catalog: Catalog) -> dict[str, Port]:
        """By the name that a run's inputs use: `step.port`, or a table's name, which its steps share."""
        linked = link(self.recipe, catalog)
        found = {}
        for step in self.recipe.steps:
            contract = linked.contracts.get(step.step_id)
            for port in contract.inputs if contract else ():
                name = f"{step.step_id}.{port.name}"
                if contract and contract.takes_sql and name in linked.recipe.external_inputs:
                    found[name if name in self.inputs else port.name] = port
                elif self.wiring(step, catalog).get(port.name) == CALLER:
                    found[name] = port
        return found

    def sources(self, step_id: str, catalog: Catalog) -> dict[str, PortType]:
        """The type of each output that could feed the step without closing a cycle."""
        parents = step_parents(link(self.recipe, catalog).recipe)
        return {
            f"{other.step_id}.{port.name}": port.port_type
            for other in self.recipe.steps
            if other.node_id in catalog and step_id not in {other.step_id, *ancestors(parents, other.step_id)}
            for port in catalog[other.node_id].outputs
        }

    def run_inputs(self, catalog: Catalog) -> JsonObject:
        values = {name: self.inputs[name].value for name in self.entries(catalog) if name in self.inputs}
        return {"inputs": values, "synthetic": False, "contains_personal_data": self.personal_data}

    def add(self, contract: Contract, after: str | None, catalog: Catalog) -> str:
        """Add a step, wired to what fits: first the step it comes `after`, then the latest. Gives its id."""
        if len(self.recipe.steps) >= MAX_STEPS:
            raise Refusal(f"a recipe holds at most {MAX_STEPS} steps")
        stem, taken = contract.node_id.partition(".")[2][:60], [step.step_id for step in self.recipe.steps]
        names = (stem, *(f"{stem}_{number}" for number in range(2, MAX_STEPS + 2)))
        step = Step(step_id=next(name for name in names if name not in taken), node_id=contract.node_id)
        preferred, sources = [after, *reversed(taken)], self.sources(step.step_id, catalog)
        wiring: dict[str, str] = {}
        for port in contract.inputs:
            fitting = [
                s
                for s, kind in sources.items()
                if can_feed(kind, port.port_type) and s not in wiring.values()
            ]
            if port.required and fitting and contract.category != "ingest":
                wiring[port.name] = min(fitting, key=lambda source: preferred.index(source.partition(".")[0]))
        self.recipe.steps.append(step)
        self._wire(step.step_id, wiring)
        return step.step_id

    def change(self, step: Step, document: JsonObject, catalog: Catalog) -> str:
        """Make a step what its panel says. Gives its id, which may be new."""
        changed = Step.parse({key: value for key, value in document.items() if key != "in"}, "the step")
        if document.get("in", {}) != self.wiring(step, catalog) or changed.node_id != step.node_id:
            self._wire(step.step_id, document.get("in", {}))
        self.recipe.steps[self.recipe.steps.index(step)] = changed
        self._rename(step.step_id, changed.step_id)
        return changed.step_id

    def remove(self, step: Step, catalog: Catalog) -> None:
        """Remove a step. Its readers are rewired to its own input, where exactly one fits."""
        contract, recipe = catalog.get(step.node_id), self.recipe
        feeds = [edge for edge in recipe.edges if edge.dst_step == step.step_id]
        types = {port.name: port.port_type for port in _inputs(step, catalog)}
        for port in contract.outputs if contract else ():
            fitting = [feed for feed in feeds if types.get(feed.dst_port) == port.port_type]
            for edge in recipe.edges:
                if len(fitting) == 1 and (edge.src_step, edge.src_port) == (step.step_id, port.name):
                    edge.src_step, edge.src_port = fitting[0].src_step, fitting[0].src_port
        recipe.steps.remove(step)
        self._wire(step.step_id, {})
        recipe.edges = [edge for edge in recipe.edges if edge.src_step != step.step_id]
        recipe.outputs = [n for n in recipe.outputs or () if not n.startswith(f"{step.step_id}.")] or None
        self.inputs = {n: given for n, given in self.inputs.items() if not n.startswith(f"{step.step_id}.")}

    def _wire(self, step_id: str, wiring: Mapping[str, Any]) -> None:
        recipe = self.recipe
        recipe.edges = [edge for edge in recipe.edges if edge.dst_step != step_id]
        recipe.external_inputs = [
            name for name in recipe.external_inputs if not name.startswith(f"{step_id}.")
        ]
        for port, source in wiring.items():
            if source == CALLER:
                recipe.external_inputs.append(f"{step_id}.{port}")
            else:
                src_step, _, src_port = str(source).partition(".")
                ends = {"src_step": src_step, "src_port": src_port, "dst_step": step_id, "dst_port": port}
                recipe.edges.append(Edge.parse(ends, f"the wiring of {port!r}"))

    def _rename(self, old: str, new: str) -> None:
        def renamed(name: str) -> str:
            step_id, dot, port = name.partition(".")
            return new + dot + port if step_id == old else name

        for edge in self.recipe.edges:
            edge.src_step, edge.dst_step = renamed(edge.src_step), renamed(edge.dst_step)
        self.recipe.external_inputs = list(map(renamed, self.recipe.external_inputs))
        self.recipe.outputs = self.recipe.outputs and list(map(renamed, self.recipe.outputs))
        self.inputs = {renamed(name) if "." in name else name: given for name, given in self.inputs.items()}


def _inputs(step: Step, catalog: Catalog) -> tuple[Port, ...]:
    return catalog[step.node_id].inputs if step.node_id in catalog else ()
