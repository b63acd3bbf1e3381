"""What is known of a run, gathered from its job without reading any large value."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from verbfleet.engine.compiler.graph import kahn_order, step_parents
from verbfleet.engine.compiler.linking import LinkedRecipe
from verbfleet.errors import Conflict
from verbfleet.interfaces.client.outputs import Outputs
from verbfleet.interfaces.client.transport import Transport
from verbfleet.schemas.contract import Contract, Port
from verbfleet.schemas.job import Job, StepReport
from verbfleet.schemas.outputs import StoredPort
from verbfleet.schemas.recipe import Recipe, Step


@dataclass(frozen=True)
class RunStep:
    step: Step
    contract: Contract | None
    """None if the node has since left the catalog."""
    report: StepReport
    sources: dict[str, str | None]
    """By input port: the `step.port` that feeds it, or None for the caller."""
    readers: dict[str, list[str]]
    """By output port: the steps that take it. A terminal output has none."""

    @property
    def id(self) -> str:
        return self.step.step_id

    @property
    def intent(self) -> str:
        return self.step.description or (self.contract.summary if self.contract else self.step.node_id)

    def input(self, name: str) -> Port:
        return _port(self.contract.inputs if self.contract else (), name)

    def output(self, name: str) -> Port:
        return _port(self.contract.outputs if self.contract else (), name)


class RunRecord:
    """Not compiled again: a run must stay readable after one of its nodes is withdrawn."""

    def __init__(
        self,
        job: Job,
        transport: Transport,
        catalog: Mapping[str, Contract] | None = None,
        written: Recipe | None = None,
    ) -> None:
        """Unless they are given, the catalog is today's and the recipe is the one that the job recorded."""
        recipe_ref = job.details.get("recipe_ref", "")
        if job.verb != "run-recipe" or not (recipe_ref or written):
            why = job.error.message if job.error else f"it is a {job.verb} job, and {job.state}"
            raise Conflict(f"job {job.id} ran no recipe: {why}", code="not_a_run")
        self.job = job
        self.catalog: Mapping[str, Contract] = catalog or {node.node_id: node for node in transport.nodes()}
        self.written = written or Recipe.read(json.loads(transport.noun(recipe_ref)))
        self._linked = LinkedRecipe.of_run(self.written, self.catalog, job.details)
        self.recipe = self._linked.recipe
        """With the edges and inputs that its queries imply."""
        self.outputs = Outputs(job, transport) if job.result else None
        self.ports: dict[str, StoredPort] = self.outputs.ports if self.outputs else {}

    @cached_property
    def steps(self) -> dict[str, RunStep]:
        """By id, in running order."""
        declared = {step.step_id: step for step in self.recipe.steps}
        return {name: self._step(declared[name]) for name in kahn_order(step_parents(self.recipe))}

    def rows(self, name: str) -> int | None:
        step_id, _, port = name.partition(".")
        return self.steps[step_id].report.rows.get(port)

    def _step(self, step: Step) -> RunStep:
        name, contract, edges = step.step_id, self._linked.contracts.get(step.step_id), self.recipe.edges
        wired = {edge.dst_port: f"{edge.src_step}.{edge.src_port}" for edge in edges if edge.dst_step == name}
        sources: dict[str, str | None] = {
            port.name: None
            for port in (contract.inputs if contract else ())
            if port.required or port.name in wired or f"{name}.{port.name}" in self.recipe.external_inputs
        }
        readers: dict[str, list[str]] = {port.name: [] for port in (contract.outputs if contract else ())}
        for edge in edges:
            if edge.src_step == name:
                readers.setdefault(edge.src_port, []).append(edge.dst_step)
        for full in self.ports:
            if full.startswith(f"{name}."):
                readers.setdefault(full.partition(".")[2], [])
        unrun = StepReport(step_id=name, node_id=step.node_id, status="not_run")
        report = next((report for report in self.job.steps if report.step_id == name), unrun)
        return RunStep(step, contract, report, sources | wired, readers)


def _port(ports: tuple[Port, ...], name: str) -> Port:
    return next((port for port in ports if port.name == name), Port(name, "json", ""))
