"""The sandbox's side of a run: it decodes inputs, runs and proves steps, and renders outputs.

Every request lists the values that the executor is to hold. It drops any other, and makes those that it
lacks from the request's payloads. So only the worker keeps track of what is held.
"""

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO

import polars as pl

from verbfleet.data import codec
from verbfleet.data.calls import ENTRY, call_node
from verbfleet.data.canonical import render_parts
from verbfleet.data.datasets.database import OutOfDisk, is_past_quota
from verbfleet.data.datasets.operations import (
    DatasetOperations,
    converted,
    dataset_of,
    describe_dataset,
    describe_partition,
)
from verbfleet.data.datasets.syntax import QueryFailure
from verbfleet.data.datasets.transfer_operations import TransferOperations
from verbfleet.data.datasets.values import InputFile
from verbfleet.data.formats.files import decode_file
from verbfleet.data.nodes.declare import builtin_nodes
from verbfleet.data.pack_nodes import describe_node, import_nodes
from verbfleet.data.ports import Outputs, from_json
from verbfleet.data.proof import Prover
from verbfleet.data.records.selections import collecting_selections
from verbfleet.data.records.values import json_text
from verbfleet.data.steps import GateFailure, StepFailure, collecting_notes
from verbfleet.sandbox import wire
from verbfleet.sandbox.wire import Frame
from verbfleet.schemas.canonical import joined_parts, parse_json

Json = dict[str, Any]

MAX_METRICS_BYTES = 4096
TEXT_PIECE = 1 << 18
USUAL_ESCAPES = {b"\\": rb"\\", b'"': rb"\"", b"\n": rb"\n", b"\r": rb"\r", b"\t": rb"\t"}
"""The backslash is first, since the others add more."""
UNESCAPED_BYTES = bytes(byte for byte in range(32, 256) if byte not in b'"\\')
COLUMN_KINDS = {pl.Boolean: "boolean", pl.Int64: "integer", pl.Float64: "float", pl.String: "text"}


class Executor(TransferOperations, DatasetOperations):
    """Each `do_` method answers the request of that name."""

    def __init__(self, send: Callable[[Frame], None]) -> None:
        super().__init__()
        self._send = send
        self._values: dict[str, Any] = {}
        self._held: Mapping[str, Json | None] = {}
        self._notes: dict[str, list[str]] = {}
        self._prover: Prover | None = None
        self._is_between_jobs = self._has_seen_data = False

    def answer(self, request: Frame) -> Frame:
        """A failure names the `subject` that could not be made, if any, and leaves nothing held."""
        arguments = dict(request.header)
        data = dict(zip(arguments.pop("payloads", ()), request.payloads, strict=True))
        details: Json = {}
        self._has_seen_data |= arguments["op"] not in ("read_queries", "forget")
        try:
            with self._using_database(arguments.pop("database", None)):
                for pack in arguments.pop("packs", ()):
                    import_nodes(*pack)
                self._hold(arguments.pop("held", {}), data)
                reply: Frame = getattr(self, f"do_{arguments.pop('op')}")(**arguments)
            return reply
        except QueryFailure as failure:
            kind, message, details = "query", str(failure), failure.details
        except OutOfDisk:
            kind, message = "disk", ""
        except StepFailure as failure:
            kind, message = "gate" if isinstance(failure, GateFailure) else "data", str(failure)
        except MemoryError:
            kind, message = "memory", ""
        except (Exception, pl.exceptions.PanicException) as error:
            kind, message = "disk" if is_past_quota(error) else "fault", f"{type(error).__name__}: {error}"
        self._values = {}
        return Frame({"failure": kind, "message": message, "subject": self._subject, **details})

    def _hold(self, held: Mapping[str, Json | None], data: Mapping[str, bytes]) -> None:
        self._values = {name: value for name, value in self._values.items() if name in held}
        self._held = held
        for name, stored in held.items():
            if stored and (name not in self._values or "dataset" in stored or "file" in stored):
                self._subject = name
                self._notes[name] = []
                if "dataset" in stored:
                    self._values[name] = dataset_of(stored["dataset"])
                elif "file" in stored:
                    self._values[name] = InputFile(**stored["file"])
                elif name.startswith(ENTRY):
                    with collecting_notes() as self._notes[name]:
                        self._values[name] = decode_entry(data[name], **stored)
                else:
                    self._values[name] = codec.restore(
                        stored, stored["type"], dict(self._stored_columns()), data
                    )
        self._subject = None
        if "library" in data:
            self._prover = Prover(data["library"], data["wiring"])

    def do_forget(self) -> Frame:
        self._notes, self._is_between_jobs = {}, True
        return Frame({})

    def tidy(self) -> None:
        """Called after each reply, so that the worker does not wait for it."""
        if self._is_between_jobs:
            if self._has_seen_data:
                self._renew_database()
            self._prover, self._is_between_jobs, self._has_seen_data = None, False, False

    def do_self_test(self) -> Frame:
        """Each built-in node's contract as its code declares it, and the self-tests that it fails."""
        found = {}
        for node_id, node in builtin_nodes().items():
            tests = node.tests if self._database or not node.needs_files else ()
            failed = [test.name for test in tests if not node.passes(test)]
            found[node_id] = {"contract": node.contract.to_json(), "tests": len(tests), "failed": failed}
        return Frame({"nodes": found})

    def do_pack_nodes(self, pack: list[str]) -> Frame:
        return Frame(
            {"nodes": {node_id: describe_node(node) for node_id, node in import_nodes(*pack).items()}}
        )

    def do_inputs(self, port_types: dict[str, str], known: Json) -> Frame:
        """The `sha256` of the entry values, and each entry's notes and shape.

        `known` has the JSON that stands for each dataset and file.
        """
        hasher, entries = hashlib.sha256(b"{"), {}
        for index, name in enumerate(sorted({*port_types, *known})):
            value, port_type = (
                (known[name], "json") if name in known else (self._values[ENTRY + name], port_types[name])
            )
            entries[name] = {"notes": self._notes.get(ENTRY + name, []), "shape": _shape(value, port_type)}
            hasher.update(f"{',' if index else ''}{json_text(name)}:".encode())
            for piece in _canonical_pieces(value, port_type):
                hasher.update(piece)
        hasher.update(b"}")
        return Frame({"sha256": hasher.hexdigest(), "entries": {name: entries[name] for name in port_types}})

    def do_step(self, step: Json, run: bool, prove: bool, proof_rows: int | None, describe: bool) -> Frame:
        """Run a step, compare it with the emitted module's version, and describe its outputs for the cache.

        Without `run`, its outputs are held already. Past `proof_rows`, datasets are proved on their heads.
        """
        step_id, port_types = step["step_id"], step["port_types"]
        reply: Json = {}
        given = {port: self._values.get(name) for port, name in step["inputs"].items()}
        with (
            ThreadPoolExecutor(1) as pool,
            collecting_selections() as selections,
            collecting_notes() as notes,
        ):
            started = time.perf_counter()
            inputs = converted(given, step["conversions"])
            prover = self._prover if prove else None
            verdict = prover and prover.begin(step, dict(self._values), inputs, proof_rows, pool)
            if run:
                self._values |= {
                    f"{step_id}.{port}": value for port, value in call_node(step, inputs).items()
                }
                reply = {"seconds": time.perf_counter() - started, "notes": notes}
        ours = {port: self._values[f"{step_id}.{port}"] for port in port_types}
        if verdict:
            reply |= verdict(ours)
        if not run:
            return Frame(reply)
        if step["is_partition"]:
            return Frame(
                {**reply, "ports": {}, "datasets": {p: describe_partition(d) for p, d in ours.items()}}
            )
        reply |= self._report(step_id, ours, port_types)
        plain = {
            port: port_type for port, port_type in port_types.items() if describe and port_type != "dataset"
        }
        storing = codec.Storing({id(column): value for value, column in self._stored_columns()}, selections)
        reply["ports"] = {port: storing.describe(ours[port], port_type) for port, port_type in plain.items()}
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

    def _report(self, step_id: str, outputs: Outputs, port_types: dict[str, str]) -> Json:
        """A dataset is handed over, and is held again only in the form in which the worker has stored it."""
        datasets = {port: describe_dataset(outputs[port]) for port, t in port_types.items() if t == "dataset"}
        metrics = {port: outputs[port] for port, port_type in port_types.items() if port_type == "metrics"}
        for port, described in datasets.items():
            del self._values[f"{step_id}.{port}"]
            if described["rows"] == len(described["head"]) == 1:
                metrics[port] = {
                    name: n for name, n in described["head"][0].items() if type(n) in (int, float)
                }
        return {
            "shapes": {port: _shape(outputs[port], port_type) for port, port_type in port_types.items()},
            "metrics": {
                port: value
                for port, value in metrics.items()
                if len(json_text(value)) <= MAX_METRICS_BYTES and (value or port not in datasets)
            },
            "datasets": datasets,
        }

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


def _canonical_pieces(value: Any, port_type: str) -> Iterator[bytes]:
    if not isinstance(value, str):
        yield from joined_parts(part for _, part in render_parts(value, port_type))
        return
    yield b'"'
    for start in range(0, len(value), TEXT_PIECE):
        yield _escaped(value[start : start + TEXT_PIECE])
    yield b'"'


def _escaped(text: str) -> bytes:
    """The inside of a JSON string. Replacing the few escapes of ordinary text is three times faster."""
    data = text.encode()
    special = data.translate(None, UNESCAPED_BYTES)
    for byte, escape in USUAL_ESCAPES.items():
        if byte in special:
            data, special = data.replace(byte, escape), special.translate(None, byte)
    return json_text(text)[1:-1].encode() if special else data


def _shape(value: Any, port_type: str) -> Json:
    """What may be said of a value without showing any of it."""
    if port_type == "records":
        kinds = {
            name: COLUMN_KINDS.get(type(column.dtype), "mixed") for name, column in value.columns.items()
        }
        return {"rows": value.height, "columns": kinds}
    if port_type == "dataset":
        return {"rows": value.rows, "columns": dict(value.columns)}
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
        executor.tidy()
