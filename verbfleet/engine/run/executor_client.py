"""The worker's side of `data.executor`. The sandbox is started only if something must be computed."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import accumulate
from typing import Any

from verbfleet.data.datasets.values import HEAD_ROWS
from verbfleet.engine.compiler.emit import emit_steps
from verbfleet.engine.compiler.entries import Entry, unfit_entry
from verbfleet.engine.compiler.plan import Plan, PlanStep, PortRef
from verbfleet.engine.run.context import RunContext
from verbfleet.engine.run.outputs import OutputCollector
from verbfleet.engine.run.state import PROOF_ROWS, Proving
from verbfleet.engine.run.workspace_files import WorkspaceFiles, database_options
from verbfleet.errors import NotFound, Refusal, TooLarge
from verbfleet.sandbox.process import NodeFailure, SandboxProcess
from verbfleet.sandbox.wire import Frame
from verbfleet.schemas.canonical import JsonObject

ENTRY = "entry:"


class UnsoundValue(Exception):
    """The cache's value of this `step.port` is not what its description says. Nothing is held any more."""


class ExecutorClient(ExitStack):
    def __init__(self, context: RunContext, plan: Plan, *, head: int | None, keep_copies: bool) -> None:
        super().__init__()
        self._context = context
        self._plan = plan
        self._head = head
        self._keep_copies = keep_copies
        self._has_module = False
        self._unsent: dict[str, bytes] = {}
        self.level: str | None = None
        """How far the sandbox is confined, once there is one."""
        self.held: dict[str, JsonObject | None] = {}
        """What the sandbox holds as of the next request: how each entry is read, where each dataset lies, and
        how each other output is described in the cache, if it is there."""

    @cached_property
    def _child(self) -> SandboxProcess:
        context, plan = self._context, self._plan
        files_of = context.scope if plan.uses_files else None
        child = self.enter_context(
            context.sandbox.child(context.pulse, foreign_code=plan.has_adopted_code, files_of=files_of)
        )
        self.level = child.level
        return child

    @cached_property
    def _packs(self) -> list[list[str]]:
        used = {
            step.contract.category for step in self._plan.steps.values() if step.contract.origin == "pack"
        }
        return [pack.for_child for pack in self._child.limits.packs if pack.name.replace("-", "_") in used]

    @cached_property
    def files(self) -> WorkspaceFiles:
        return WorkspaceFiles(self._context, self._child, keep_copies=self._keep_copies)

    def start(self) -> None:
        """Have the sandbox running, so that the next request's time is that of its own work."""
        _ = self._child

    def hold_entry(self, entry: Entry) -> None:
        """Any but a dataset."""
        if (name := ENTRY + entry.port.name) in self.held:
            return
        if entry.port.port_type == "file":
            self.held[name] = {"file": self._input_file(entry)}
            return
        limits: JsonObject = {"max_bytes": self._context.settings.max_input_bytes, "head": self._head}
        limits |= {"encoding": entry.text_encoding} if entry.text_encoding else {}
        self._unsent[name] = self._read_whole(entry) if entry.data is None else entry.data
        self.held[name] = _reading(entry.port.port_type, entry.encoding, limits)

    def hold_dataset(self, name: str, manifest: JsonObject) -> bool:
        """False if one of its parts is gone or damaged."""
        try:
            self.held[name] = {"dataset": self.files.open(manifest)}
        except NotFound:
            return False
        return True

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

    def keep_only(
        self, outputs: Iterable[PortRef], entries: Iterable[PortRef], pins: Collection[str]
    ) -> None:
        needed = {*(port.name for port in outputs), *(ENTRY + port.name for port in entries)}
        self.held = {name: stored for name, stored in self.held.items() if name in needed}
        if "files" in vars(self):
            self.files.keep_only(pins)

    def read_dataset(self, entry: Entry) -> JsonObject:
        """The `manifest` of the dataset that an entry is read as, its `empty` columns, and `notes`."""
        try:
            reply = self._ask("read_dataset", file=self._input_file(entry)).header
        except NodeFailure as failure:
            raise unfit_entry(entry.port, failure.message) from None
        described = reply["dataset"]
        return {
            "manifest": self.files.receive(described),
            "empty": described["empty"],
            "notes": reply["notes"],
        }

    def merge_schemas(self, schemas: list[JsonObject]) -> JsonObject:
        return self._ask("merge_schemas", schemas=schemas).header

    def head(self, manifest: JsonObject) -> list[JsonObject]:
        """The first rows of a dataset of partitions. Only the parts that hold them are fetched."""
        starts = accumulate((part["rows"] for part in manifest["parts"]), initial=0)
        parts = [part for part, start in zip(manifest["parts"], starts, strict=False) if start < HEAD_ROWS]
        return list(self._ask("head", dataset=self.files.open({**manifest, "parts": parts})).header["head"])

    def read_inputs(self, entries: Mapping[str, Entry], known: JsonObject) -> JsonObject:
        for entry in entries.values():
            self.hold_entry(entry)
        port_types = {name: entry.port.port_type for name, entry in entries.items()}
        return self._ask("inputs", port_types=port_types, known=known).header

    def check(self, steps: Sequence[PlanStep], schemas: JsonObject) -> None:
        """Raises if a step names a column, or needs a type, that its inputs will not have."""
        try:
            self._ask("check", schemas=schemas, steps=list(map(_described, steps)))
        except NodeFailure as failure:
            raise step_refusal(self._plan.steps[failure.subject], failure) from None

    def step(
        self, step: PlanStep, *, run: bool, prove: Proving, describe: bool, partition: bool = False
    ) -> tuple[JsonObject, dict[str, bytes]]:
        """The executor's report, and the values that it describes which the cache has not been given."""
        if prove and not self._has_module:
            library, wiring = emit_steps(self._plan)
            self._unsent |= {"library": library.encode(), "wiring": wiring.encode()}
        if run:
            self.held |= dict.fromkeys(port.name for port in step.outputs)
        proof_rows = PROOF_ROWS if step.gives_datasets and prove != "full" else None
        try:
            reply = self._ask(
                "step",
                step={**_described(step), "is_partition": partition},
                run=run,
                prove=bool(prove),
                proof_rows=proof_rows,
                describe=describe,
            )
        except Refusal as refusal:
            raise refusal if refusal.diagnostics else step_refusal(step, refusal) from None
        self._has_module |= bool(prove)
        report = reply.header
        for port, described in report.pop("datasets", {}).items():
            manifest = self.files.receive(described)
            more = {key: described[key] for key in ("head", "empty") if key in described}
            report["ports"][port] = {"type": "dataset", "values": [], "manifest": manifest, **more}
            self.hold_dataset(f"{step.step_id}.{port}", manifest)
        return report, dict(zip(report.pop("digests", ()), reply.payloads, strict=True))

    def render(self, ports: Iterable[PortRef], collector: OutputCollector) -> None:
        def collect(frame: Frame) -> None:
            collector.add(frame.header["part"], frame.header["rows"], frame.payloads[0])

        reply = self._ask("render", collect, port_types={port.name: port.port_type for port in ports})
        collector.columns |= reply.header["columns"]

    def _input_file(self, entry: Entry) -> JsonObject:
        try:
            path = self.files.place(entry.pin, entry.data)
        except TooLarge as error:
            raise unfit_entry(entry.port, error.message) from None
        limit = int(self._context.settings.max_dataset_bytes)
        return {"path": path, "file_format": entry.encoding, "max_bytes": limit, "head": self._head}

    def _read_whole(self, entry: Entry) -> bytes:
        chunks, room = [], int(limit := self._context.settings.max_input_bytes)
        for chunk in self._context.blobs.stream(self._context.scope, entry.pin):
            chunks.append(chunk)
            if (room := room - len(chunk)) < 0:
                cause = f"the file is larger than the limit of {limit:,} bytes (VERBFLEET_MAX_INPUT_BYTES)"
                raise unfit_entry(entry.port, f"{cause}; a SQL step can read a larger one")
        return b"".join(chunks)

    def _ask(self, op: str, on_part: Callable[[Frame], None] | None = None, **arguments: Any) -> Frame:
        data, self._unsent = self._unsent, {}
        request = {"op": op, "held": self.held, "payloads": list(data), **arguments}
        request["packs"] = self._packs
        request["database"] = database_options(self._context.settings, self._child)
        try:
            return self._child.ask(Frame(request, list(data.values())), on_part)
        except NodeFailure as failure:
            held, self.held = self.held, {}
            for port in self._plan.entries:
                if failure.subject == ENTRY + port.name:
                    raise unfit_entry(port, failure.message) from None
            raise (
                UnsoundValue(failure.subject) if "values" in (held.get(failure.subject) or ()) else failure
            ) from None


def shape_of(
    child: SandboxProcess, data: bytes, port_type: str, encoding: str, limits: JsonObject
) -> JsonObject:
    """What a run would make of these bytes at such a port. Raises NodeFailure if they do not fit it."""
    held = {f"{ENTRY}value": _reading(port_type, encoding, limits)}
    child.ask(Frame({"op": "forget"}))
    request = {
        "op": "inputs",
        "held": held,
        "payloads": list(held),
        "port_types": {"value": port_type},
        "known": {},
    }
    return dict(child.ask(Frame(request, [data])).header["entries"]["value"]["shape"])


def _reading(port_type: str, encoding: str, limits: JsonObject) -> JsonObject:
    return {"port_type": port_type, "encoding": encoding, "limits": limits}


def _described(step: PlanStep) -> JsonObject:
    contract = step.contract
    node: JsonObject = {"id": contract.node_id, "function": contract.function_name}
    if contract.origin != "builtin":
        node["inputs"] = {port.name: port.port_type for port in contract.inputs}
    if contract.origin == "adopted":
        node["source"] = contract.source_code
    inputs = {port: source.name for port, source in step.wired.items()}
    return {
        "step_id": step.step_id,
        "node": node,
        "params": step.arguments,
        "inputs": inputs | {entry.port: ENTRY + entry.name for entry in step.entries},
        "conversions": step.conversions,
        "port_types": {port.port: port.port_type for port in step.outputs},
    }


def unrepeatable(step: PlanStep, ports: Sequence[str]) -> Refusal:
    cause = f"the emitted module gave another {' and '.join(ports)}, so the result is not repeatable"
    return step_refusal(step, Refusal(cause, code="equivalence_failed"))


def step_refusal(step: PlanStep, cause: Refusal) -> Refusal:
    message = f"step {step.step_id!r} ({step.contract.node_id}): {cause.message}"
    details = cause.details if isinstance(cause, NodeFailure) else {}
    diagnostic = {"code": cause.code, "message": message, "step_id": step.step_id, **details}
    return Refusal(message, code=cause.code, diagnostics=[diagnostic])
