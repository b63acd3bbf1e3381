"""A finished run's terminal outputs, fetched as they are asked for."""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Literal

from verbfleet.errors import Conflict, Refusal
from verbfleet.interfaces.client.charts import MAX_CHART_BYTES, PictureFormat, chart_in, draw, split_report
from verbfleet.interfaces.client.transport import Transport
from verbfleet.interfaces.client.writers import write_records
from verbfleet.schemas.canonical import JsonObject, joined_parts, number_or_text
from verbfleet.schemas.job import Job
from verbfleet.schemas.outputs import StoredOutputs, StoredPort

RecordsFormat = Literal["csv", "plain-csv", "jsonl", "parquet", "xlsx"]
TABLES = ("records", "dataset")


class Outputs:
    def __init__(self, job: Job, transport: Transport) -> None:
        pin = (job.result or {}).get("outputs_ref")
        if pin is None:
            why = job.error.message if job.error else f"it is a {job.verb} job, and {job.state}"
            raise Conflict(f"job {job.id} has no outputs: {why}", code="no_outputs")
        self.job_id = job.id
        self._transport = transport
        self._stored = StoredOutputs.model_validate_json(transport.noun(pin))
        self.ports = self._stored.by_name()
        """What is known of each output without reading it, by `step.port`."""

    def port(self, name: str) -> StoredPort:
        return self._stored.find(name)

    def json(self, name: str | None = None) -> Iterator[bytes]:
        """The canonical JSON of one output or of all, in pieces."""
        if name is None:
            return self._stored.document(self._read_blob)
        return joined_parts(self.port(name).read_parts(self._read_blob))

    def value(self, name: str | None = None) -> Any:
        return json.loads(b"".join(self.json(name)))

    def page(self, name: str, offset: int, limit: int) -> list[Any]:
        stored = self.port(name)
        if stored.head is None:
            return stored.page(self._read_blob, offset, limit)
        rows = stored.rows or 0
        if offset >= rows or min(offset + limit, rows) <= len(stored.head):
            # A noun's keys are sorted.
            return [
                {name: row[name] for name in stored.types} for row in stored.head[offset : offset + limit]
            ]
        return self._transport.dataset_rows(self.job_id, name, offset, limit)

    def parquet(self, name: str) -> Iterator[bytes]:
        """A dataset's file, as it is stored. Partitions are joined into one."""
        parts = self.port(name).value["parts"]
        if len(parts) == 1:
            return self._transport.blob(parts[0]["pin"])
        with tempfile.TemporaryDirectory(prefix="verbfleet-") as folder:
            self._transport.save_dataset(self.job_id, name, "parquet", path := Path(folder) / "joined")
            return _pieces_of(path.open("rb"))

    def chart(self, name: str) -> JsonObject | None:
        """The chart that the output is, or that it holds if it is a report."""
        stored = self.port(name)
        may_hold_one = stored.port_type in ("json", "artifact") and stored.size <= MAX_CHART_BYTES
        return chart_in(self.value(name)) if may_hold_one else None

    def picture(self, name: str, picture_format: PictureFormat) -> bytes:
        if (chart := self.chart(name)) is None:
            raise Refusal(f"{name} is not a chart from format.chart, nor a report that holds one")
        return draw(chart, picture_format)

    def write(self, name: str, path: Path, records_format: RecordsFormat) -> None:
        """Write one output for people to read: rows in `records_format`, text as it is, the rest as JSON."""
        stored = self.port(name)
        if stored.port_type == "dataset" or (stored.port_type == "records" and records_format == "xlsx"):
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".verbfleet-") as scratch:
                self._write_table(name, Path(scratch) / "draft", records_format).replace(path)
        elif stored.port_type == "records" and records_format != "xlsx":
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
            **dict.fromkeys(TABLES, records_format.removeprefix("plain-")),
            "text": "txt",
            "artifact": "md" if name.endswith("_md") else "txt",
        }
        return f"{name}.{suffixes.get(self.port(name).port_type, 'json')}"

    def save(self, folder: Path, records_format: RecordsFormat | None) -> list[Path]:
        """Unless a format is named, records are written as CSV, and datasets as Parquet.

        A chart is also drawn as SVG and PNG. A report's is drawn as SVG, which the Markdown then shows.
        """
        folder.mkdir(parents=True, exist_ok=True)
        paths = [folder / "outputs.json"]
        _write_pieces(paths[0], self.json())
        for name, stored in self.ports.items():
            chosen = records_format or ("parquet" if stored.port_type == "dataset" else "csv")
            paths.append(folder / self.file_name(name, chosen))
            self.write(name, paths[-1], chosen)
            paths += self._save_pictures(name, paths[-1])
        return paths

    def _save_pictures(self, name: str, beside: Path) -> list[Path]:
        if (chart := self.chart(name)) is None:
            return []
        svg, png = beside.with_suffix(".svg"), beside.with_suffix(".png")
        svg.write_bytes(draw(chart, "svg"))
        if self.port(name).port_type == "json":
            png.write_bytes(draw(chart, "png"))
            return [svg, png]
        before, _, after = split_report(self.value(name))
        beside.write_bytes(f"{before}![Chart]({svg.name}){after}".encode())
        return [svg]

    def _write_table(self, name: str, path: Path, records_format: RecordsFormat) -> Path:
        if records_format == "parquet":
            _write_pieces(path, self.parquet(name))
        elif records_format == "xlsx":
            from verbfleet.interfaces.client.workbooks import require_fits_sheet, write_workbook

            stored, lines = self.port(name), path.with_name("lines")
            require_fits_sheet(stored.rows or 0, len(stored.types))
            self.write(name, lines, "jsonl")
            with lines.open("rb") as file:
                write_workbook(
                    (json.loads(line, parse_float=number_or_text) for line in file), stored.types, path
                )
        else:
            self._transport.save_dataset(self.job_id, name, records_format, path)
        return path

    def _read_blob(self, pin: str) -> bytes:
        return b"".join(self._transport.blob(pin))


def _pieces_of(file: BinaryIO) -> Iterator[bytes]:
    with file:
        yield from iter(partial(file.read, 1 << 20), b"")


def _write_pieces(path: Path, pieces: Iterator[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(pieces)
