"""Receives a run's terminal outputs from the sandbox, digesting and storing them as they arrive."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial

from verbfleet.engine.compiler.plan import PortRef
from verbfleet.engine.run.background import Background
from verbfleet.schemas.canonical import JsonObject, canonical, joined_parts, parse_json
from verbfleet.schemas.outputs import ReadBlob, opening

INLINE_BYTES = 256 << 10


class OutputCollector:
    def __init__(
        self, terminals: Sequence[PortRef], put_blob: Callable[[bytes], str], writes: Background
    ) -> None:
        self.ports = {port.name: port for port in sorted(terminals)}
        """In the order of the canonical document, which is the order they must arrive in."""
        self.columns: dict[str, list[str]] = {}
        self._datasets: dict[str, JsonObject] = {}
        self._put_blob = put_blob
        self._writes = writes
        self._hasher = hashlib.sha256()
        self._previous: tuple[str, str] | None = None
        self._closing = b""
        self._sizes = dict.fromkeys(self.ports, 0)
        self._rows = dict.fromkeys(self.ports, 0)
        self._waiting: dict[str, list[tuple[int, bytes]]] = {name: [] for name in self.ports}
        self._parts: dict[str, list[JsonObject]] = {name: [] for name in self.ports}

    def add(self, name: str, rows: int, data: bytes) -> None:
        self._digest(name, data)
        self._rows[name] += rows
        self._waiting[name].append((rows, data))
        if self._sizes[name] > INLINE_BYTES:
            self._spill(name)

    def add_dataset(self, name: str, manifest: JsonObject, head: list[JsonObject]) -> None:
        """Its manifest always stays in the document, where `gc` finds the parts that it names."""
        self._digest(name, canonical(manifest))
        names = [column["name"] for column in manifest["columns"]]
        self._datasets[name] = {"rows": manifest["rows"], "columns": names, "value": manifest, "head": head}

    def add_stored(self, name: str, stored: JsonObject, read_blob: ReadBlob) -> None:
        """Take over a port that an earlier run stored in parts. It need only be digested."""
        for part in stored["parts"]:
            self._digest(name, read_blob(part["pin"]))
        self._rows[name], self._parts[name] = stored.get("rows", 0), stored["parts"]
        if "columns" in stored:
            self.columns[name] = stored["columns"]

    def finish(self) -> JsonObject:
        """A `StoredOutputs` document. The smallest outputs stay in it, until they fill its allowance."""
        self._hasher.update(self._closing + b"}}")
        allowance = INLINE_BYTES
        for name in sorted(self.ports, key=self._sizes.__getitem__):
            allowance -= self._sizes[name]
            if allowance < 0:
                self._spill(name)
        self._writes.wait()
        ports: dict[str, JsonObject] = {}
        for name, port in self.ports.items():
            stored: JsonObject = {"port_type": port.port_type, "size": self._sizes[name]}
            if port.port_type in ("records", "series"):
                stored["rows"] = self._rows[name]
            if name in self.columns:
                stored["columns"] = self.columns[name]
            if name in self._datasets:
                stored |= self._datasets[name]
            elif self._parts[name]:
                stored["parts"] = self._parts[name]
            else:
                text = b"".join(joined_parts(data for _, data in self._waiting[name]))
                stored["value"] = parse_json(text, f"output {name}")
            ports.setdefault(port.step_id, {})[port.port] = stored
        return {"format": 1, "sha256": self._hasher.hexdigest(), "ports": ports}

    def _digest(self, name: str, data: bytes) -> None:
        """A part's last byte is held back: where another part follows, a comma takes its place."""
        current = (self.ports[name].step_id, self.ports[name].port)
        continues = current == self._previous
        self._hasher.update(b"," if continues else self._closing + opening(self._previous, current))
        self._hasher.update(memoryview(data)[1 if continues else 0 : -1])
        self._sizes[name] += len(data) - continues
        self._previous, self._closing = current, data[-1:]

    def _spill(self, name: str) -> None:
        def put(part: JsonObject, data: bytes) -> None:
            part["pin"] = self._put_blob(data)

        for rows, data in self._waiting[name]:
            self._parts[name].append({"pin": None, "rows": rows})
            self._writes.do(partial(put, self._parts[name][-1], data), len(data))
        self._waiting[name] = []
