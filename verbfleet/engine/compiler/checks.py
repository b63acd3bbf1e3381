"""Every reason to refuse a recipe. A fault that only follows from another is not reported."""

from collections import Counter
from collections.abc import Iterator, Mapping

from verbfleet.engine.compiler.converters import converter_hint
from verbfleet.engine.compiler.diagnostics import Diagnostic, closest
from verbfleet.engine.compiler.graph import ancestors, cycles, step_parents
from verbfleet.engine.compiler.linking import LinkedRecipe
from verbfleet.engine.compiler.params import param_faults
from verbfleet.schemas.contract import Contract, Port, PortType, can_feed, code_digest
from verbfleet.schemas.recipe import Edge, Step

ALLOWED_LICENSES = ("Apache-2.0", "BSD-3-Clause", "CC0-1.0", "MIT")


class Checker:
    def __init__(self, linked: LinkedRecipe, catalog: Mapping[str, Contract]) -> None:
        self.linked = linked
        self.recipe = recipe = linked.recipe
        self.catalog = catalog
        self.declared = Counter(step.step_id for step in recipe.steps)
        self.parents = step_parents(recipe)
        self.contracts = {
            step_id: contract for step_id, contract in linked.contracts.items() if self.declared[step_id] == 1
        }
        self.wired = Counter((edge.dst_step, edge.dst_port) for edge in recipe.edges)
        self.miswired: set[str | None] = {*linked.unread}
        """Steps that a faulty edge or external input was probably meant to feed."""

    def faults(self) -> Iterator[Diagnostic]:
        if not self.recipe.steps:
            yield Diagnostic("empty_recipe", "the recipe has no steps")
            return
        for step_id, count in self.declared.items():
            if count > 1:
                yield Diagnostic("duplicate_step_id", f"{count} steps have the id {step_id!r}", step_id)
        yield from self.linked.faults
        for step in self.recipe.steps:
            yield from self._node_faults(step)
        for edge in self.recipe.edges:
            yield from self._edge_faults(edge)
        if len(self.declared) == len(self.recipe.steps):
            yield from self._shape_faults()
        for name in self.recipe.external_inputs:
            yield from self._external_faults(name)
        for name in self.recipe.outputs or ():
            yield from self._output_faults(name)
        for step_id in self.contracts:
            if self.parents[step_id] and step_id not in self.miswired:
                yield from self._missing_inputs(step_id)

    def _node_faults(self, step: Step) -> Iterator[Diagnostic]:
        contract = self.catalog.get(step.node_id)
        if contract is None:
            message = f"step {step.step_id!r}: the catalog has no node {step.node_id!r}"
            yield Diagnostic(
                "node_not_found", message, step.step_id, suggestion=closest(step.node_id, self.catalog)
            )
        elif objection := _objection(contract):
            message = f"step {step.step_id!r}: node {step.node_id} may not run, because {objection}"
            yield Diagnostic("node_governance_failed", message, step.step_id)
        elif step.step_id not in self.linked.unread:
            yield from param_faults(step, self.contracts.get(step.step_id, contract))
            yield from self._each_faults(step, self.contracts.get(step.step_id, contract))

    def _each_faults(self, step: Step, contract: Contract) -> Iterator[Diagnostic]:
        if step.each is None:
            return
        tables = [port.name for port in contract.inputs if port.port_type in ("dataset", "file")]
        port, about = each_port(step, contract), f"step {step.step_id!r}: `each`"
        edges = (e for e in self.recipe.edges if (e.dst_step, e.dst_port) == (step.step_id, port))
        given = [
            p
            for e in edges
            if e.src_step in self.contracts
            for p in self.contracts[e.src_step].outputs
            if p.name == e.src_port
        ]
        if others := [output.name for output in contract.outputs if output.port_type != "dataset"]:
            message = f"{about} takes a node that gives only datasets, and {step.node_id} gives {others[0]!r}"
            yield Diagnostic("port_type_mismatch", f"{message}; let it read the whole table", step.step_id)
        elif port is None:
            message = f"{about} names {step.each!r}, but the step reads {', '.join(tables) or 'no table'}"
            yield Diagnostic("port_not_found", message, step.step_id, suggestion=closest(step.each, tables))
        elif any(output.port_type != "dataset" for output in given):
            message = f"{about} names {step.each!r}, which is {given[0].port_type} and so has no partitions"
            yield Diagnostic("port_type_mismatch", message, step.step_id, port)

    def _edge_faults(self, edge: Edge) -> Iterator[Diagnostic]:
        label = f"edge {edge.src_step}.{edge.src_port} -> {edge.dst_step}.{edge.dst_port}"
        ends: list[Port] = []
        sides = (edge.src_step, edge.src_port, "output"), (edge.dst_step, edge.dst_port, "input")
        for step_id, name, side in sides:
            if step_id not in self.declared:
                meant = closest(step_id, self.declared)
                self.miswired.add(edge.dst_step if side == "output" else meant)
                at = edge.dst_step if side == "output" else edge.src_step
                yield Diagnostic(
                    "unknown_step", f"{label}: there is no step {step_id!r}", at, suggestion=meant
                )
            elif (contract := self.contracts.get(step_id)) and not (
                side == "input" and step_id in self.linked.unread
            ):
                ports = {
                    port.name: port for port in (contract.inputs if side == "input" else contract.outputs)
                }
                if name in ports:
                    ends.append(ports[name])
                    continue
                if side == "input":
                    self.miswired.add(step_id)
                message = f"step {step_id!r} has no {side} {name!r}; it has {', '.join(ports) or 'none'}"
                yield Diagnostic(
                    "port_not_found", message, step_id, name, None, closest(name, ports), list(ports)
                )
        if len(ends) == 2 and not can_feed(ends[0].port_type, ends[1].port_type):
            fitting = self._outputs_of_type([edge.src_step], ends[1].port_type)
            link = "" if fitting else converter_hint([ends[0].port_type], ends[1].port_type, self.catalog)
            yield Diagnostic(
                "port_type_mismatch",
                f"step {edge.dst_step!r}: input {edge.dst_port!r} takes {ends[1].port_type}, "
                f"but {edge.src_step}.{edge.src_port} gives {ends[0].port_type}{link and '; '}{link}",
                edge.dst_step,
                edge.dst_port,
                suggestion=next(iter(fitting), None),
                options=fitting,
            )

    def _shape_faults(self) -> Iterator[Diagnostic]:
        for path in cycles(self.parents):
            yield Diagnostic(
                "cycle_detected", f"the steps form a cycle: {' -> '.join(path)}", path[0], options=path
            )
        for (step_id, port), count in self.wired.items():
            if count > 1 and step_id in self.declared:
                edges = (e for e in self.recipe.edges if (e.dst_step, e.dst_port) == (step_id, port))
                sources = [f"{edge.src_step}.{edge.src_port}" for edge in edges]
                message = (
                    f"step {step_id!r}: input {port!r} takes one edge, but is fed by {' and '.join(sources)}"
                )
                yield Diagnostic("duplicate_input_wiring", message, step_id, port, options=sources)

    def _external_faults(self, name: str) -> Iterator[Diagnostic]:
        step_id, _, port = name.partition(".")
        known = [f"{step}.{p.name}" for step, contract in self.contracts.items() for p in contract.inputs]
        if name not in known:
            if step_id in self.contracts or step_id not in self.declared:
                meant = closest(name, known)
                self.miswired.add(meant and meant.partition(".")[0])
                message = f"external input {name!r} is not the step.port of any step's input"
                at = step_id if step_id in self.declared else None
                yield Diagnostic("invalid_external_input", message, at, suggestion=meant)
        elif (step_id, port) in self.wired:
            message = f"step {step_id!r}: input {port!r} is both wired and listed under external_inputs"
            yield Diagnostic("conflicting_external_input", message, step_id, port)

    def _output_faults(self, name: str) -> Iterator[Diagnostic]:
        known = [f"{step}.{p.name}" for step, contract in self.contracts.items() for p in contract.outputs]
        step_id = name.partition(".")[0]
        if name not in known and (step_id in self.contracts or step_id not in self.declared):
            meant = next((port for port in known if port.startswith(f"{name}.")), None) or closest(
                name, known
            )
            yield Diagnostic(
                "port_not_found",
                f"outputs: {name!r} is not the step.port of any output",
                suggestion=meant,
                options=known,
            )

    def _missing_inputs(self, step_id: str) -> Iterator[Diagnostic]:
        for port in self.contracts[step_id].inputs:
            external = f"{step_id}.{port.name}" in self.recipe.external_inputs
            if port.required and not external and (step_id, port.name) not in self.wired:
                others = [
                    s for s in self.contracts if s != step_id and step_id not in ancestors(self.parents, s)
                ]
                fitting = self._outputs_of_type(others, port.port_type)
                hint = f"it could take {', '.join(fitting)}" if fitting else "no other step gives that type"
                given = [output.port_type for s in reversed(others) for output in self.contracts[s].outputs]
                if not fitting and (link := converter_hint(given, port.port_type, self.catalog)):
                    hint += f", but {link}"
                message = f"step {step_id!r}: input {port.name!r} ({port.port_type}) is not wired; {hint}"
                yield Diagnostic("missing_required_input", message, step_id, port.name, options=fitting)

    def _outputs_of_type(self, step_ids: list[str], port_type: PortType) -> list[str]:
        return [
            f"{s}.{p.name}"
            for s in step_ids
            for p in self.contracts[s].outputs
            if can_feed(p.port_type, port_type)
        ]


def each_port(step: Step, contract: Contract) -> str | None:
    """A table's name ignores letter case."""
    tables = (port.name for port in contract.inputs if port.port_type in ("dataset", "file"))
    return next((name for name in tables if name.lower() == (step.each or "").lower()), None)


def _objection(contract: Contract) -> str | None:
    if contract.quarantined:
        return "it is quarantined"
    if contract.spdx_license not in ALLOWED_LICENSES:
        return f"its licence, {contract.spdx_license}, is not one of {', '.join(ALLOWED_LICENSES)}"
    if contract.origin == "adopted" and code_digest(contract.source_code or "") != contract.code_sha256:
        return "its source is not the source that was reviewed"
    return None
