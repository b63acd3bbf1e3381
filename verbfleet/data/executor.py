"""The sandbox's side of a run: it decodes inputs, runs and proves steps, and renders outputs.

Every request lists the values that the executor is to hold. It drops any other, and makes those that it
lacks from the request's payloads. So only the worker keeps track of what is held.
"""

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any, BinaryIO

import polars as pl

from verbfleet.data import codec
from verbfleet.data.adopted import adopted_node
from verbfleet.data.canonical import render_parts
from verbfleet.data.formats.files import decode_file
from verbfleet.data.nodes.declare import builtin_nodes
from verbfleet.data.ports import Outputs, from_json
from verbfleet.data.records.selections import collecting_selections
from verbfleet.data.records.values import Records, json_text
from verbfleet.data.steps import GateFailure, StepFailure, collecting_notes
from verbfleet.data.threads import WORTH_A_THREAD_ROWS
from verbfleet.sandbox import wire
from verbfleet.sandbox.wire import Frame
from verbfleet.schemas.canonical import joined_parts, parse_json

Json = dict[str, Any]

ENTRY = "entry:"
"""Values are named `step.port`. An entry's name has this in front, since an output may share its port's."""
MAX_METRICS_BYTES = 4096
TEXT_PIECE = 1 << 18
COLUMN_KINDS = {pl.Boolean: "boolean", pl.Int64: "integer", pl.Float64: "float", pl.String: "text"}


class Executor:
    """Each `do_` method answers the request of that name."""

    def __init__(self, send: Callable[[Frame], None]) -> None:
        self._send = send
        self._values: dict[str, Any] = {}
        self._held: Mapping[str, Json | None] = {}
        self._notes: dict[str, list[str]] = {}
        self._emitted: dict[str, Any] = {}
        self._making: str | None = None

    def answer(self, request: Frame) -> Frame:
        """A failure names the `subject` that could not be made, if any, and leaves nothing held."""
        arguments = dict(request.header)
        data = dict(zip(arguments.pop("payloads", ()), request.payloads, strict=True))
        try:
            self._hold(arguments.pop("held", {}), data)
            reply: Frame = getattr(self, f"do_{arguments.pop('op')}")(**arguments)
            return reply
        except StepFailure as failure:
            kind, message = "gate" if isinstance(failure, GateFailure) else "data", str(failure)
        except MemoryError:
            kind, message = "memory", ""
        except (Exception, pl.exceptions.PanicException) as error:
            kind, message = "fault", f"{type(error).__name__}: {error}"
        self._values = {}
        return Frame({"failure": kind, "message": message, "subject": self._making})

    def _hold(self, held: Mapping[str, Json | None], data: Mapping[str, bytes]) -> None:
        self._values = {name: value for name, value in self._values.items() if name in held}
        self._held = held
        for name, stored in held.items():
            if stored and name not in self._values:
                self._making = name
                if name.startswith(ENTRY):
                    with collecting_notes() as self._notes[name]:
                        self._values[name] = decode_entry(data[name], **stored)
                else:
                    self._values[name] = codec.restore(
                        stored, stored["type"], dict(self._stored_columns()), data
                    )
        self._making = None
        if "library" in data:
            self._emitted = dict(_library(data["library"]))
            exec(compile(data["wiring"], "emitted wiring", "exec"), self._emitted)

    def do_forget(self) -> Frame:
        self._notes, self._emitted = {}, {}
        return Frame({})

    def do_self_test(self) -> Frame:
        """Each built-in node's contract as its code declares it, and the self-tests that it fails."""
        found = {}
        for node_id, node in builtin_nodes().items():
            failed = [test.name for test in node.tests if not node.passes(test)]
            found[node_id] = {"contract": node.contract.to_json(), "tests": len(node.tests), "failed": failed}
        return Frame({"nodes": found})

    def do_inputs(self, port_types: dict[str, str]) -> Frame:
        """The `sha256` of the entry values, and each entry's notes and shape."""
        hasher, entries = hashlib.sha256(b"{"), {}
        for index, (name, port_type) in enumerate(sorted(port_types.items())):
            value = self._values[ENTRY + name]
            entries[name] = {"notes": self._notes[ENTRY + name], "shape": _shape(value, port_type)}
            hasher.update(f"{',' if index else ''}{json_text(name)}:".encode())
            for piece in _canonical_pieces(value, port_type):
                hasher.update(piece)
        hasher.update(b"}")
        return Frame({"sha256": hasher.hexdigest(), "entries": {name: entries[name] for name in port_types}})

    def do_step(
        self,
        step_id: str,
        node: Json,
        params: Json,
        inputs: dict[str, str],
        port_types: dict[str, str],
        run: bool,
        prove: bool,
        describe: bool,
    ) -> Frame:
        """Run a step, compare it with the emitted module's version, and describe its outputs for the cache.

        Without `run`, its outputs are held already.
        """
        arguments = {port: self._values.get(name) for port, name in inputs.items()}
        reply: Json = {}
        theirs: Callable[[], Outputs | None] = partial(self._emitted_step, step_id, dict(self._values))
        with ThreadPoolExecutor(1) as pool, collecting_selections() as selections:
            # Most of a step runs on one core, so the emitted module's version can take another.
            if prove and "source" not in node and any(map(_is_worth_a_thread, arguments.values())):
                theirs = pool.submit(theirs).result
            if run:
                reply = self._run(step_id, node, params, arguments, port_types)
        ours = {port: self._values[f"{step_id}.{port}"] for port in port_types}
        if prove:
            proof = theirs()
            reply["differing"] = [
                port
                for port, t in port_types.items()
                if not (proof and codec.identical(ours[port], proof[port], t))
            ]
        if not describe:
            return Frame(reply)
        storing = codec.Storing({id(column): value for value, column in self._stored_columns()}, selections)
        reply["ports"] = {
            port: storing.describe(ours[port], port_type) for port, port_type in port_types.items()
        }
        return Frame({**reply, "digests": list(storing.new)}, list(storing.new.values()))

    def do_render(self, port_types: dict[str, str]) -> Frame:
        """Send each port's canonical JSON in parts, so that neither side need hold all of it."""
        columns = {}
        for name, port_type in port_types.items():
            for rows, part in render_parts(self._values[name], port_type):
                self._send(Frame({"part": name, "rows": rows}, [part]))
            if port_type == "records":
                columns[name] = list(self._values[name].columns)
        return Frame({"columns": columns})

    def _run(self, step_id: str, node: Json, params: Json, inputs: Json, port_types: dict[str, str]) -> Json:
        started = time.perf_counter()
        with collecting_notes() as notes:
            if "source" in node:
                call = adopted_node(node["source"], node["function"], node["inputs"], port_types)
                outputs = call(inputs, params)
            else:
                outputs = builtin_nodes()[node["id"]].function(**inputs, **params)
        for port, port_type in port_types.items():
            _require_type(outputs[port], port_type)
            self._values[f"{step_id}.{port}"] = outputs[port]
        metrics = {port: outputs[port] for port, port_type in port_types.items() if port_type == "metrics"}
        return {
            "seconds": time.perf_counter() - started,
            "notes": notes,
            "shapes": {port: _shape(outputs[port], port_type) for port, port_type in port_types.items()},
            "metrics": {
                port: value for port, value in metrics.items() if len(json_text(value)) <= MAX_METRICS_BYTES
            },
        }

    def _emitted_step(self, step_id: str, values: Json) -> Outputs | None:
        entries = {
            name.removeprefix(ENTRY): value for name, value in values.items() if name.startswith(ENTRY)
        }
        try:
            outputs: Outputs = self._emitted["STEPS"][step_id](entries, values)
        except self._emitted["StepFailure"]:
            return None
        return outputs

    def _stored_columns(self) -> Iterator[tuple[str, pl.Series]]:
        """The columns that the cache has already, each with its name there."""
        for name, stored in self._held.items():
            if stored and "values" in stored and name in self._values:
                yield from zip(
                    stored["values"], codec.columns_of(self._values[name], stored["type"]), strict=False
                )


def decode_entry(data: bytes, port_type: str, encoding: str, limits: Json) -> Any:
    if encoding == "string":
        return from_json(data.decode(), port_type)
    if encoding == "value":
        return from_json(parse_json(data, "the value"), port_type)
    return decode_file(data, encoding, port_type, **limits)


@lru_cache(maxsize=16)
def _library(source: bytes) -> dict[str, Any]:
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(compile(source, "emitted library", "exec"), namespace)
    return namespace


def _require_type(value: Any, port_type: str) -> None:
    if port_type not in ("records", "series"):
        from_json(value, port_type)
    elif not isinstance(value, Records if port_type == "records" else pl.Series):
        raise TypeError(f"the node gave a {type(value).__name__} for a {port_type} port")


def _canonical_pieces(value: Any, port_type: str) -> Iterator[bytes]:
    if not isinstance(value, str):
        yield from joined_parts(part for _, part in render_parts(value, port_type))
        return
    yield b'"'
    for start in range(0, len(value), TEXT_PIECE):
        yield json_text(value[start : start + TEXT_PIECE])[1:-1].encode()
    yield b'"'


def _is_worth_a_thread(value: Any) -> bool:
    """Not a small value; nor a very long text, since reading one takes several times its size in memory."""
    if pl.thread_pool_size() == 1:
        return False
    if isinstance(value, str):
        return 2 << 20 <= len(value) <= 64 << 20
    return isinstance(value, Records) and value.height >= WORTH_A_THREAD_ROWS


def _shape(value: Any, port_type: str) -> Json:
    """What may be said of a value without showing any of it."""
    if port_type == "records":
        kinds = {
            name: COLUMN_KINDS.get(type(column.dtype), "mixed") for name, column in value.columns.items()
        }
        return {"rows": value.height, "columns": kinds}
    return {"rows": len(value)} if port_type == "series" else {}


def serve(requests: BinaryIO, replies: BinaryIO, level: str) -> None:
    def read(size: int) -> bytes:
        if len(data := requests.read(size)) < size:
            raise SystemExit
        return data

    def send(frame: Frame) -> None:
        replies.writelines(wire.encode(frame))
        replies.flush()

    builtin_nodes()
    executor = Executor(send)
    send(Frame({"level": level}))
    while True:
        send(executor.answer(wire.decode(read)))
