"""One run's conversation with its sandbox, which is started only if something must be computed."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from typing import Any

from verbfleet.engine.compiler.emit import emit_module
from verbfleet.engine.compiler.entries import Entry, unfit_entry
from verbfleet.engine.compiler.plan import Plan, PlanStep, PortRef
from verbfleet.engine.run.outputs import OutputCollector
from verbfleet.errors import Refusal
from verbfleet.sandbox.process import NodeFailure, SandboxProcess
from verbfleet.sandbox.wire import Frame
from verbfleet.schemas.canonical import JsonObject


class ExecutorClient(ExitStack):
    """Tracks which values the sandbox holds, so that none is sent twice."""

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
        self.level: str | None = None
        """How far the sandbox is confined, once there is one."""
        self.entries: dict[str, JsonObject] = {}
        """The notes and shape of each entry that is held."""
        self.outputs: dict[PortRef, JsonObject | None] = {}
        """Each output that is held, with its description in the cache if it has one."""

    @cached_property
    def _child(self) -> SandboxProcess:
        child = self.enter_context(self._open_child())
        self.level = child.level
        return child

    def _ask(self, op: str, payloads: Iterable[bytes] = (), **arguments: Any) -> Frame:
        return self._child.ask(Frame({"op": op, **arguments}, list(payloads)))

    def enter(self, entry: Entry) -> JsonObject:
        port = entry.port
        if port.name not in self.entries:
            data = self._read_blob(entry.pin) if entry.data is None else entry.data
            how = {"port_type": port.port_type, "encoding": entry.encoding, "limits": self._file_limits}
            try:
                self.entries[port.name] = self._ask("entry", [data], name=port.name, **how).header
            except NodeFailure as failure:
                raise unfit_entry(port, failure.message) from None
        return self.entries[port.name]

    def digest_entries(self, entries: Mapping[str, Entry]) -> str:
        port_types = {name: entry.port.port_type for name, entry in entries.items()}
        return str(self._ask("digest_entries", port_types=port_types).header["sha256"])

    def load(
        self, port: PortRef, stored: JsonObject, fetch: Callable[[list[str]], list[bytes] | None]
    ) -> bool:
        """Hand over a cached output. False if it is incomplete or unsound."""
        tabular = (held for held in self.outputs.values() if held and "rows" in held)
        present = {value for held in tabular for value in held["values"]}
        digests = sorted({digest for value in {*stored["values"]} - present for digest in value.split()})
        if (payloads := fetch(digests)) is None:
            return False
        try:
            self._ask(
                "load", payloads, name=port.name, port_type=port.port_type, stored=stored, digests=digests
            )
        except NodeFailure:
            return False
        self.outputs[port] = stored
        return True

    def run(self, step: PlanStep) -> JsonObject:
        """Returns the step's `notes`, the `shapes` of its outputs, and its `metrics` by port."""
        contract = step.contract
        node: JsonObject = {"id": contract.node_id}
        if contract.origin == "adopted":
            inputs = {port.name: port.port_type for port in contract.inputs}
            node |= {"source": contract.source_code, "function": contract.function_name, "inputs": inputs}
        wired = {port: source.name for port, source in step.wired.items()}
        entries = {entry.port: entry.name for entry in step.entries}
        reply = self._about(step, "run", node=node, params=step.params, wired=wired, entries=entries)
        self.outputs |= dict.fromkeys(step.outputs)
        return reply.header

    def load_module(self) -> None:
        if not self._has_module:
            module = emit_module(self._plan)
            self._ask("module", [module.library.encode(), module.wiring.encode()])
            self._has_module = True

    def prove(self, step: PlanStep) -> list[str]:
        """The output ports on which the emitted module disagrees."""
        self.load_module()
        return list(self._about(step, "prove").header["differing"])

    def store(self, step: PlanStep) -> tuple[JsonObject, dict[str, bytes]]:
        """The description of each output, and the values among them that the cache has not been given."""
        reply = self._about(step, "store")
        ports = reply.header["ports"]
        self.outputs |= {port: ports[port.port] for port in step.outputs}
        return ports, dict(zip(reply.header["digests"], reply.payloads, strict=True))

    def keep_only(self, outputs: set[PortRef], entries: set[str]) -> None:
        spent = [port for port in self.outputs if port not in outputs]
        spent_entries = [name for name in self.entries if name not in entries]
        self._ask("drop", outputs=[port.name for port in spent], entries=spent_entries)
        self.outputs = {port: stored for port, stored in self.outputs.items() if port in outputs}
        self.entries = {name: found for name, found in self.entries.items() if name in entries}

    def render(self, ports: Iterable[PortRef], collector: OutputCollector) -> None:
        def collect(frame: Frame) -> None:
            collector.add(frame.header["part"], frame.header["rows"], frame.payloads[0])

        port_types = {port.name: port.port_type for port in ports}
        reply = self._child.ask(Frame({"op": "render", "port_types": port_types}), collect)
        collector.columns |= reply.header["columns"]

    def _about(self, step: PlanStep, op: str, **arguments: Any) -> Frame:
        port_types = {port.port: port.port_type for port in step.outputs}
        try:
            return self._ask(op, step_id=step.step_id, port_types=port_types, **arguments)
        except Refusal as refusal:
            raise step_refusal(step, refusal.code, refusal.message) from None


def step_refusal(step: PlanStep, code: str, cause: str) -> Refusal:
    message = f"step {step.step_id!r} ({step.contract.node_id}): {cause}"
    return Refusal(
        message, code=code, diagnostics=[{"code": code, "message": message, "step_id": step.step_id}]
    )
