"""A recipe being edited, with its inputs. Each version is stored as a noun, whose pin is its address."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from verbfleet.engine.compiler.graph import ancestors, kahn_order, step_parents
from verbfleet.engine.compiler.linking import link
from verbfleet.errors import NotFound, Refusal
from verbfleet.schemas.base import Document, clip
from verbfleet.schemas.canonical import JsonObject, digest
from verbfleet.schemas.contract import TABULAR, Contract, Port, PortType, can_feed
from verbfleet.schemas.recipe import MAX_STEPS, SQL_NODE, Edge, Recipe, Step

Catalog = Mapping[str, Contract]
CALLER = "input"
"""In a step's wiring, in place of a `step.port`: the port is given with the run."""


class Given(Document):
    value: Any
    label: str
    read_by: str | None = None
    """The job that found a table's columns."""


class Trial(Document):
    """A job that ran or checked some steps of the draft."""

    job_id: str
    steps: dict[str, str]
    """Their ids in the job, by their signatures."""


class Draft(Document):
    recipe: Recipe
    inputs: dict[str, Given] = Field(default_factory=dict)
    """By `step.port`."""
    personal_data: bool = False
    original: str | None = None
    """The pin of the recipe that this began as."""
    original_inputs: JsonObject | None = None
    """Those of the job that it was opened from."""
    samples: dict[str, Given] = Field(default_factory=dict)
    """The `sample_inputs` that it came with."""
    trials: list[Trial] = Field(default_factory=list)
    saved_as: str | None = None
    """The name of the saved draft that this is a state of."""
    notes: list[str] = Field(default_factory=list)
    """What had to be changed to open it."""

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

    def input_name(self, step_id: str, port: str) -> str:
        """Where `inputs` has the value of a port, if it has one."""
        return name if (name := f"{step_id}.{port}") in self.inputs else port

    def signatures(self, catalog: Catalog) -> dict[str, str]:
        """A digest for each step, of all that its result depends on. No step's name is part of it."""
        recipe, found = link(self.recipe, catalog).recipe, dict[str, str]()
        for step_id in kahn_order(step_parents(recipe)):
            step, edges = self.step(step_id), [edge for edge in recipe.edges if edge.dst_step == step_id]
            tables = [n.partition(".")[2] for n in recipe.external_inputs if n.startswith(f"{step_id}.")]
            fed: JsonObject = {
                port: given.value
                for port in (*tables, *self.wiring(step, catalog))
                if (given := self.inputs.get(self.input_name(step_id, port)))
            }
            fed |= {edge.dst_port: [found.get(edge.src_step), edge.src_port] for edge in edges}
            code = catalog[step.node_id].code_sha256 if step.node_id in catalog else None
            found[step_id] = digest([step.model_dump(exclude={"step_id", "description"}), code, fed])[:16]
        return found

    def readers(self, step_id: str, catalog: Catalog) -> list[Edge]:
        """The edges that leave the step, those that queries imply among them."""
        return [edge for edge in link(self.recipe, catalog).recipe.edges if edge.src_step == step_id]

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

    def add(self, contract: Contract, after: str | None, catalog: Catalog, *, between: bool = False) -> str:
        """Add a step, wired to what fits: first the step it comes `after`, then the latest. Gives its id.

        With `between`, whatever read the output that it takes reads the new step instead.
        """
        if len(self.recipe.steps) >= MAX_STEPS:
            raise Refusal(f"a recipe holds at most {MAX_STEPS} steps")
        stem, order = contract.node_id.partition(".")[2][:60], [step.step_id for step in self.recipe.steps]
        taken = {*map(str.lower, order), *self.entries(catalog), *self.inputs}
        names = (stem, *(f"{stem}_{number}" for number in range(2, len(taken) + 2)))
        step = Step(step_id=next(name for name in names if name not in taken), node_id=contract.node_id)
        preferred, lacking = [after, *reversed(order)], self._lacking(after, contract, catalog)
        sources = self.sources(after if after and lacking else step.step_id, catalog)
        readers = self.readers(after, catalog) if after and between else []
        read = [f"{edge.src_step}.{edge.src_port}" for edge in readers]
        ranked = sorted(sources, key=lambda s: (preferred.index(s.partition(".")[0]), s not in read))
        wiring: dict[str, str] = {}
        for port in contract.inputs:
            fitting = [s for s in ranked if can_feed(sources[s], port.port_type) and s not in wiring.values()]
            if port.name == "chart":
                fitting = [source for source in fitting if source.endswith(".chart")]
            if (port.required or port.name == "chart") and fitting and contract.category != "ingest":
                wiring[port.name] = fitting[0]
        taken_from = next(iter(wiring.values()), None)
        if contract.node_id == SQL_NODE:
            taken_from = next((source for source in ranked if sources[source] in TABULAR), None)
            table = taken_from or next((name for name in self.inputs if "." not in name), None)
            step.params = {"sql": f"select *\nfrom {table.removesuffix('.rows')}"} if table else {}
        self.recipe.steps.insert(order.index(after) + 1 if after and between else len(order), step)
        self._wire(step.step_id, wiring)
        output = contract.outputs[0]
        if after and lacking:
            self._feed(after, lacking.name, step.step_id, output.name)
        elif between:
            self._insert(
                step, output, [e for e, s in zip(readers, read, strict=True) if s == taken_from], catalog
            )
        elif self.recipe.outputs:
            self.recipe.outputs.append(f"{step.step_id}.{output.name}")
        return step.step_id

    def _lacking(self, step_id: str | None, new: Contract, catalog: Catalog) -> Port | None:
        """A port of the step that nothing feeds, and that the new node would, where it cannot follow it."""
        if step_id is None or (own := catalog.get(self.step(step_id).node_id)) is None or new.takes_sql:
            return None
        needs = [port.port_type for port in new.inputs if port.required]
        if any(can_feed(own.outputs[0].port_type, kind) for kind in needs):
            return None
        fed = {edge.dst_port for edge in self.recipe.edges if edge.dst_step == step_id}
        unfed = (p for p in own.inputs if p.name not in fed and f"{step_id}.{p.name}" not in self.inputs)
        return next(
            (p for p in unfed if p.required and can_feed(new.outputs[0].port_type, p.port_type)), None
        )

    def _insert(self, step: Step, output: Port, readers: list[Edge], catalog: Catalog) -> None:
        contracts = link(self.recipe, catalog).contracts
        for edge in readers:
            ports = contracts[edge.dst_step].inputs if edge.dst_step in contracts else ()
            if not any(p.name == edge.dst_port and can_feed(output.port_type, p.port_type) for p in ports):
                raise Refusal(
                    f"{step.node_id} gives {output.port_type}, which {edge.dst_step} cannot take, so it "
                    "cannot stand between them"
                )
            self._feed(edge.dst_step, edge.dst_port, step.step_id, output.name)
        if not readers:
            raise Refusal(f"{step.node_id} cannot take what those steps pass on, so it cannot stand between")

    def _feed(self, step_id: str, port: str, src_step: str, src_port: str) -> None:
        recipe = self.recipe
        recipe.edges = [edge for edge in recipe.edges if (edge.dst_step, edge.dst_port) != (step_id, port)]
        recipe.external_inputs = [name for name in recipe.external_inputs if name != f"{step_id}.{port}"]
        recipe.edges.append(Edge(src_step=src_step, src_port=src_port, dst_step=step_id, dst_port=port))

    def change(self, step: Step, document: JsonObject, catalog: Catalog) -> str:
        """Make a step what its panel says. Gives its id, which may be new."""
        changed = Step.parse({key: value for key, value in document.items() if key != "in"}, "the step")
        if document.get("in", {}) != self.wiring(step, catalog) or changed.node_id != step.node_id:
            self._wire(step.step_id, document.get("in", {}))
        for edge in self.readers(step.step_id, catalog) if changed.step_id != step.step_id else ():
            if edge not in self.recipe.edges:  # A query goes on reading the step, under its former name.
                self.recipe.edges.append(edge)
        self.recipe.steps[self.recipe.steps.index(step)] = changed
        self._rename(step.step_id, changed.step_id)
        if changed.params.get("sql") != step.params.get("sql"):
            self._forget_unread_tables(changed, catalog)
        return changed.step_id

    def remove(self, step: Step, catalog: Catalog) -> None:
        """Remove a step. The readers of its main output are rewired to its input, where exactly one fits.

        Those of any other, such as a filter's `rejected`, would get rows that they never asked for.
        """
        contract, recipe = catalog.get(step.node_id), self.recipe
        feeds = [edge for edge in recipe.edges if edge.dst_step == step.step_id]
        types = {port.name: port.port_type for port in _inputs(step, catalog)}
        for port in contract.outputs[:1] if contract else ():
            fitting = [feed for feed in feeds if types.get(feed.dst_port) == port.port_type]
            for edge in recipe.edges:
                if len(fitting) == 1 and (edge.src_step, edge.src_port) == (step.step_id, port.name):
                    edge.src_step, edge.src_port = fitting[0].src_step, fitting[0].src_port
        recipe.steps.remove(step)
        self._wire(step.step_id, {})
        recipe.edges = [edge for edge in recipe.edges if edge.src_step != step.step_id]
        recipe.outputs = [n for n in recipe.outputs or () if not n.startswith(f"{step.step_id}.")] or None
        self.inputs = {n: given for n, given in self.inputs.items() if not n.startswith(f"{step.step_id}.")}

    def _forget_unread_tables(self, step: Step, catalog: Catalog) -> None:
        linked = link(self.recipe, catalog)
        if step.step_id in linked.contracts.keys() - linked.unread:
            tables = {port.name for port in linked.contracts[step.step_id].inputs}
            self.recipe.edges = [
                edge for edge in self.recipe.edges if edge.dst_step != step.step_id or edge.dst_port in tables
            ]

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
        self.inputs, self.samples = (
            {renamed(name) if "." in name else name: given for name, given in values.items()}
            for values in (self.inputs, self.samples)
        )


def _inputs(step: Step, catalog: Catalog) -> tuple[Port, ...]:
    return catalog[step.node_id].inputs if step.node_id in catalog else ()
