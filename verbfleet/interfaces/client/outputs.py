"""A finished run's terminal outputs, fetched as they are asked for."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal

from verbfleet.errors import Conflict, NotFound
from verbfleet.interfaces.client.transport import Transport
from verbfleet.interfaces.client.writers import write_records
from verbfleet.schemas.canonical import joined_parts
from verbfleet.schemas.job import Job
from verbfleet.schemas.outputs import StoredOutputs, StoredPort

RecordsFormat = Literal["csv", "jsonl", "parquet"]


class Outputs:
    def __init__(self, job: Job, transport: Transport) -> None:
        pin = (job.result or {}).get("outputs_ref")
        if pin is None:
            why = job.error.message if job.error else f"it is a {job.verb} job, and {job.state}"
            raise Conflict(f"job {job.id} has no outputs: {why}", code="no_outputs")
        self._transport = transport
        self._stored = StoredOutputs.model_validate_json(transport.noun(pin))
        self.ports = self._stored.by_name()
        """What is known of each output without reading it, by `step.port`."""

    def port(self, name: str) -> StoredPort:
        """`name` is `step.port`, or a port's name alone where only one step has it."""
        matches = [stored for full, stored in self.ports.items() if name in (full, full.partition(".")[2])]
        if len(matches) != 1:
            raise NotFound(f"{name!r} must name exactly one of the outputs {', '.join(self.ports)}")
        return matches[0]

    def json(self, name: str | None = None) -> Iterator[bytes]:
        """The canonical JSON of one output or of all, in pieces."""
        if name is None:
            return self._stored.document(self._read_blob)
        return joined_parts(self.port(name).read_parts(self._read_blob))

    def value(self, name: str | None = None) -> Any:
        return json.loads(b"".join(self.json(name)))

    def page(self, name: str, offset: int, limit: int) -> list[Any]:
        return self.port(name).page(self._read_blob, offset, limit)

    def write(self, name: str, path: Path, records_format: RecordsFormat) -> None:
        """Write one output for people to read: rows in `records_format`, text as it is, the rest as JSON."""
        stored = self.port(name)
        if stored.port_type == "records":
            write_records(
                partial(stored.read_parts, self._read_blob), stored.columns or [], path, records_format
            )
        elif stored.port_type in ("text", "artifact"):
            path.write_bytes(self.value(name).encode())
        elif stored.parts:
            _write_pieces(path, self.json(name))
        else:
            path.write_bytes(json.dumps(stored.value, indent=2, ensure_ascii=False).encode() + b"\n")

    def file_name(self, name: str, records_format: RecordsFormat) -> str:
        suffixes = {
            "records": records_format,
            "text": "txt",
            "artifact": "md" if name.endswith("_md") else "txt",
        }
        return f"{name}.{suffixes.get(self.port(name).port_type, 'json')}"

    def save(self, folder: Path, records_format: RecordsFormat) -> list[Path]:
        folder.mkdir(parents=True, exist_ok=True)
        paths = {name: folder / self.file_name(name, records_format) for name in self.ports}
        _write_pieces(folder / "outputs.json", self.json())
        for name, path in paths.items():
            self.write(name, path, records_format)
        return [folder / "outputs.json", *paths.values()]

    def _read_blob(self, pin: str) -> bytes:
        return b"".join(self._transport.blob(pin))


def _write_pieces(path: Path, pieces: Iterator[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(pieces)
