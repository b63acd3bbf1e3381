"""The worker's side of `data.executor`. The sandbox is started only if something must be computed."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from typing import Any

from verbfleet.engine.compiler.emit import emit_steps
from verbfleet.engine.compiler.entries import Entry, unfit_entry
from verbfleet.engine.compiler.plan import Plan, PlanStep, PortRef
from verbfleet.engine.run.outputs import OutputCollector
from verbfleet.errors import Refusal
from verbfleet.sandbox.process import NodeFailure, SandboxProcess
from verbfleet.sandbox.wire import Frame
from verbfleet.schemas.canonical import JsonObject

ENTRY = "entry:"


class UnsoundValue(Exception):
    """The cache's value of this `step.port` is not what its description says. Nothing is held any more."""


class ExecutorClient(ExitStack):
    def __init__(
        self,
        plan: Plan,
        open_child: Callable[[], AbstractContextManager[SandboxProcess]],
        read_blob: Callable[[str], bytes],
        file_limits: JsonObject,
    ) -> None:
        super().__init__()
        self._plan = plan
        self._open_child = open_child
        self._read_blob = read_blob
        self._file_limits = file_limits
        self._has_module = False
        self._unsent: dict[str, bytes] = {}
        self.level: str | None = None
        """How far the sandbox is confined, once there is one."""
        self.held: dict[str, JsonObject | None] = {}
        """What the sandbox holds as of the next request: how each entry is read, and how each output is
        described in the cache, if it is there."""

    @cached_property
    def _child(self) -> SandboxProcess:
        child = self.enter_context(self._open_child())
        self.level = child.level
        return child

    def hold_entry(self, entry: Entry) -> None:
        if (name := ENTRY + entry.port.name) not in self.held:
            self._unsent[name] = self._read_blob(entry.pin) if entry.data is None else entry.data
            self.held[name] = _reading(entry.port.port_type, entry.encoding, self._file_limits)

    def hold_cached(
        self, port: PortRef, stored: JsonObject, fetch: Callable[[list[str]], list[bytes] | None]
    ) -> bool:
        """False if the cache has lost some of the output. Columns that are held already are not fetched."""
        present = {
            value for held in self.held.values() if held and "rows" in held for value in held["values"]
        }
        digests = sorted({digest for value in {*stored["values"]} - present for digest in value.split()})
        if stored["type"] != port.port_type or (payloads := fetch(digests)) is None:
            return False
        self._unsent |= zip(digests, payloads, strict=True)
        self.held[port.name] = stored
        return True

    def keep_only(self, outputs: Iterable[PortRef], entries: Iterable[PortRef]) -> None:
        needed = {*(port.name for port in outputs), *(ENTRY + port.name for port in entries)}
        self.held = {name: stored for name, stored in self.held.items() if name in needed}

    def read_inputs(self, entries: Mapping[str, Entry]) -> JsonObject:
        for entry in entries.values():
            self.hold_entry(entry)
        return self._ask("inputs", port_types={name: e.port.port_type for name, e in entries.items()}).header

    def step(
        self, step: PlanStep, *, run: bool, prove: bool, describe: bool
    ) -> tuple[JsonObject, dict[str, bytes]]:
        """The executor's report, and the values that it describes which the cache has not been given."""
        contract = step.contract
        node: JsonObject = {"id": contract.node_id}
        if contract.origin == "adopted":
            types = {port.name: port.port_type for port in contract.inputs}
            node |= {"source": contract.source_code, "function": contract.function_name, "inputs": types}
        if prove and not self._has_module:
            library, wiring = emit_steps(self._plan)
            self._unsent |= {"library": library.encode(), "wiring": wiring.encode()}
        if run:
            self.held |= dict.fromkeys(port.name for port in step.outputs)
        inputs = {port: source.name for port, source in step.wired.items()}
        inputs |= {entry.port: ENTRY + entry.name for entry in step.entries}
        what: JsonObject = {"step_id": step.step_id, "node": node, "params": step.params, "inputs": inputs}
        port_types = {port.port: port.port_type for port in step.outputs}
        try:
            reply = self._ask("step", **what, port_types=port_types, run=run, prove=prove, describe=describe)
        except Refusal as refusal:
            raise (
                refusal if refusal.diagnostics else step_refusal(step, refusal.code, refusal.message)
            ) from None
        self._has_module |= prove
        return reply.header, dict(zip(reply.header.pop("digests", ()), reply.payloads, strict=True))

    def render(self, ports: Iterable[PortRef], collector: OutputCollector) -> None:
        def collect(frame: Frame) -> None:
            collector.add(frame.header["part"], frame.header["rows"], frame.payloads[0])

        reply = self._ask("render", collect, port_types={port.name: port.port_type for port in ports})
        collector.columns |= reply.header["columns"]

    def _ask(self, op: str, on_part: Callable[[Frame], None] | None = None, **arguments: Any) -> Frame:
        data, self._unsent = self._unsent, {}
        request = {"op": op, "held": self.held, "payloads": list(data), **arguments}
        try:
            return self._child.ask(Frame(request, list(data.values())), on_part)
        except NodeFailure as failure:
            held, self.held = self.held, {}
            for port in self._plan.entries:
                if failure.subject == ENTRY + port.name:
                    raise unfit_entry(port, failure.message) from None
            raise UnsoundValue(failure.subject) if held.get(failure.subject) else failure from None


def shape_of(
    child: SandboxProcess, data: bytes, port_type: str, encoding: str, limits: JsonObject
) -> JsonObject:
    """What a run would make of these bytes at such a port. Raises NodeFailure if they do not fit it."""
    held = {f"{ENTRY}value": _reading(port_type, encoding, limits)}
    child.ask(Frame({"op": "forget"}))
    request = {"op": "inputs", "held": held, "payloads": list(held), "port_types": {"value": port_type}}
    return dict(child.ask(Frame(request, [data])).header["entries"]["value"]["shape"])


def _reading(port_type: str, encoding: str, limits: JsonObject) -> JsonObject:
    return {"port_type": port_type, "encoding": encoding, "limits": limits}


def step_refusal(step: PlanStep, code: str, cause: str) -> Refusal:
    message = f"step {step.step_id!r} ({step.contract.node_id}): {cause}"
    return Refusal(
        message, code=code, diagnostics=[{"code": code, "message": message, "step_id": step.step_id}]
    )
