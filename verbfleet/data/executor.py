"""The child's side of a run: it holds the values, and does to them what the worker asks."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, BinaryIO

import polars as pl

from verbfleet.data import codec
from verbfleet.data.adopted import adopted_node
from verbfleet.data.canonical import render_parts
from verbfleet.data.formats.files import decode_file
from verbfleet.data.nodes.declare import builtin_nodes
from verbfleet.data.ports import Outputs, from_json
from verbfleet.data.records.selections import Selection, collecting_selections
from verbfleet.data.records.values import Records, json_text
from verbfleet.data.steps import GateFailure, StepFailure, collecting_notes
from verbfleet.data.threads import WORTH_A_THREAD_ROWS
from verbfleet.sandbox import wire
from verbfleet.sandbox.wire import Frame
from verbfleet.schemas.canonical import joined_parts, parse_json

Json = dict[str, Any]
Payloads = Sequence[bytes]

MAX_METRICS_BYTES = 4096
TEXT_PIECE = 1 << 18
COLUMN_KINDS = {pl.Boolean: "boolean", pl.Int64: "integer", pl.Float64: "float", pl.String: "text"}


class Session:
    """Each `do_` method answers the request of that name. Ports are named `step.port`."""

    def __init__(self, send: Callable[[Frame], None]) -> None:
        self._send = send
        self._forget()

    def _forget(self) -> None:
        self._entries: dict[str, Any] = {}
        self._outputs: dict[str, Outputs] = {}
        self._stored: dict[str, codec.Stored] = {}
        self._selections: dict[int, Selection] = {}
        self._proofs: dict[str, Future[Outputs]] = {}
        self._emitted: dict[str, Any] = {}

    def answer(self, request: Frame) -> Frame:
        arguments = dict(request.header)
        try:
            reply: Frame = getattr(self, f"do_{arguments.pop('op')}")(request.payloads, **arguments)
            return reply
        except GateFailure as failure:
            return Frame({"failure": "gate", "message": str(failure)})
        except StepFailure as failure:
            return Frame({"failure": "data", "message": str(failure)})
        except MemoryError:
            return Frame({"failure": "memory", "message": ""})
        except (Exception, pl.exceptions.PanicException) as error:
            return Frame({"failure": "fault", "message": f"{type(error).__name__}: {error}"})

    def do_forget(self, _: Payloads) -> Frame:
        self._forget()
        return Frame({})

    def do_self_test(self, _: Payloads) -> Frame:
        """Each built-in node's contract as its code declares it, and the self-tests that it fails."""
        found = {}
        for node_id, node in builtin_nodes().items():
            failed = [test.name for test in node.tests if not node.passes(test)]
            found[node_id] = {"contract": node.contract.to_json(), "tests": len(node.tests), "failed": failed}
        return Frame({"nodes": found})

    def do_module(self, payloads: Payloads) -> Frame:
        library, wiring = payloads
        self._emitted = dict(_library(library))
        exec(compile(wiring, "emitted wiring", "exec"), self._emitted)
        return Frame({})

    def do_entry(self, payloads: Payloads, name: str, port_type: str, encoding: str, limits: Json) -> Frame:
        with collecting_notes() as notes:
            if encoding == "string":
                value = from_json(payloads[0].decode(), port_type)
            elif encoding == "value":
                value = from_json(parse_json(payloads[0], "the value"), port_type)
            else:
                value = decode_file(payloads[0], encoding, port_type, **limits)
        self._entries[name] = value
        return Frame({"notes": notes, "shape": _shape(value, port_type)})

    def do_digest_entries(self, _: Payloads, port_types: dict[str, str]) -> Frame:
        hasher = hashlib.sha256(b"{")
        for index, (name, port_type) in enumerate(sorted(port_types.items())):
            hasher.update(f'{"," if index else ""}"{name}":'.encode())
            for piece in _canonical_pieces(self._entries[name], port_type):
                hasher.update(piece)
        hasher.update(b"}")
        return Frame({"sha256": hasher.hexdigest()})

    def do_load(
        self, payloads: Payloads, name: str, port_type: str, stored: Json, digests: list[str]
    ) -> Frame:
        value = codec.restore(
            stored, port_type, dict(self._stored_pairs()), dict(zip(digests, payloads, strict=True))
        )
        step_id, _, port = name.partition(".")
        self._outputs.setdefault(step_id, {})[port] = value
        self._stored[name] = stored
        return Frame({})

    def do_drop(self, _: Payloads, outputs: list[str], entries: list[str]) -> Frame:
        for name in outputs:
            step_id, _dot, port = name.partition(".")
            del self._outputs[step_id][port]
            self._stored.pop(name, None)
        for name in entries:
            del self._entries[name]
        self._selections = {}
        return Frame({})

    def do_run(
        self,
        _: Payloads,
        step_id: str,
        node: Json,
        params: Json,
        wired: Json,
        entries: Json,
        port_types: Json,
    ) -> Frame:
        inputs = {port: self._value(name) for port, name in wired.items()}
        inputs |= {port: self._entries.get(name) for port, name in entries.items()}
        with (
            self._proving_meanwhile(step_id, list(inputs.values()) if "source" not in node else []),
            collecting_notes() as notes,
            collecting_selections() as self._selections,
        ):
            if "source" in node:
                outputs = adopted_node(node["source"], node["function"], node["inputs"], port_types)(
                    inputs, params
                )
            else:
                outputs = builtin_nodes()[node["id"]].function(**inputs, **params)
        for port, port_type in port_types.items():
            _require_type(outputs[port], port_type)
            self._stored.pop(f"{step_id}.{port}", None)
        self._outputs[step_id] = outputs
        shapes = {port: _shape(outputs[port], port_type) for port, port_type in port_types.items()}
        metrics = {port: outputs[port] for port, port_type in port_types.items() if port_type == "metrics"}
        small = {port: value for port, value in metrics.items() if len(json_text(value)) <= MAX_METRICS_BYTES}
        return Frame({"notes": notes, "shapes": shapes, "metrics": small})

    def do_prove(self, _: Payloads, step_id: str, port_types: Json) -> Frame:
        """Run the emitted module's version of a step on the same inputs, and name the outputs that differ."""
        try:
            early = self._proofs.pop(step_id, None)
            theirs = early.result() if early else self._emitted_step(step_id)
        except self._emitted["StepFailure"]:
            return Frame({"differing": list(port_types)})
        ours = self._outputs[step_id]
        return Frame(
            {"differing": [p for p, t in port_types.items() if not codec.identical(ours[p], theirs[p], t)]}
        )

    def do_store(self, _: Payloads, step_id: str, port_types: Json) -> Frame:
        storing = codec.Storing(
            {id(column): value for value, column in self._stored_pairs()}, self._selections
        )
        ports = {port: storing.describe(self._outputs[step_id][port], t) for port, t in port_types.items()}
        self._stored |= {f"{step_id}.{port}": stored for port, stored in ports.items()}
        return Frame({"ports": ports, "digests": list(storing.new)}, list(storing.new.values()))

    def do_render(self, _: Payloads, port_types: dict[str, str]) -> Frame:
        """Send each port's canonical JSON in parts, so that neither side need hold all of it."""
        columns = {}
        for name, port_type in port_types.items():
            value = self._value(name)
            for rows, part in render_parts(value, port_type):
                self._send(Frame({"part": name, "rows": rows}, [part]))
            if port_type == "records":
                columns[name] = list(value.columns)
        return Frame({"columns": columns})

    def _emitted_step(self, step_id: str) -> Outputs:
        outputs: Outputs = self._emitted["STEPS"][step_id](self._entries, self._outputs)
        return outputs

    @contextmanager
    def _proving_meanwhile(self, step_id: str, inputs: list[Any]) -> Iterator[None]:
        """Most of a step runs on one core, so the emitted module's version can take another."""
        if self._emitted and any(map(_is_worth_a_thread, inputs)) and pl.thread_pool_size() > 1:
            with ThreadPoolExecutor(1) as pool:
                self._proofs[step_id] = pool.submit(self._emitted_step, step_id)
                yield
        else:
            yield

    def _value(self, name: str) -> Any:
        step_id, _, port = name.partition(".")
        return self._outputs[step_id][port]

    def _stored_pairs(self) -> list[tuple[str, pl.Series]]:
        return [
            pair
            for name, stored in self._stored.items()
            for pair in zip(
                stored["values"], codec.columns_of(self._value(name), stored["type"]), strict=False
            )
        ]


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
    session = Session(send)
    send(Frame({"level": level}))
    while True:
        send(session.answer(wire.decode(read)))
