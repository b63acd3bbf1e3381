"""How a run's terminal outputs are kept: a noun that holds the small ones and lists the parts of the rest.

A part is a blob of canonical JSON: the whole value or, for `records` and `series`, an array of consecutive
rows. So any page of a large output can be read alone, and without Polars.
"""

import json
from collections.abc import Callable, Iterator
from typing import Any

from pydantic import Field

from verbfleet.errors import NotFound
from verbfleet.schemas.base import Document, Pin, Sha256
from verbfleet.schemas.canonical import canonical, joined_parts
from verbfleet.schemas.contract import PortType
from verbfleet.schemas.job import Report

ReadBlob = Callable[[str], bytes]


class Part(Report):
    pin: Pin
    rows: int


class Column(Document):
    name: str
    type: str
    """As DuckDB spells it, such as `DECIMAL(18,2)`."""


class ParquetPart(Document):
    pin: Pin
    size: int
    rows: int | None = Field(default=None, exclude_if=lambda value: value is None)
    """Given for a partition."""
    columns: list[Column] | None = Field(default=None, exclude_if=lambda value: value is None)
    """A partition's own, where they are not the dataset's."""


class Manifest(Document):
    """A dataset, as it stands among a run's outputs."""

    columns: list[Column]
    rows: int
    parts: list[ParquetPart]


class StoredPort(Report):
    port_type: PortType
    size: int
    """The length of its canonical JSON, in bytes."""
    rows: int | None = None
    columns: list[str] | None = None
    """For `records`, in their order; canonical JSON sorts them."""
    parts: list[Part] = Field(default_factory=list)
    value: Any = None
    """The value itself, when there are no parts. For a dataset, its manifest."""
    head: list[dict[str, Any]] | None = None
    """A dataset's first rows."""

    @property
    def types(self) -> dict[str, str]:
        """Each column's SQL type. Only a dataset's columns have one."""
        if self.port_type == "dataset":
            return {column["name"]: column["type"] for column in self.value["columns"]}
        return dict.fromkeys(self.columns or (), "")

    def read_parts(self, read_blob: ReadBlob) -> Iterator[bytes]:
        if not self.parts:
            yield canonical(self.value)
        for part in self.parts:
            yield read_blob(part.pin)

    def page(self, read_blob: ReadBlob, offset: int, limit: int) -> list[Any]:
        """Rows of a `records` or `series` output. Only the parts that hold them are read."""
        if not self.parts:
            return list(self.value[offset : offset + limit])
        rows: list[Any] = []
        for part in self.parts:
            if offset < part.rows and len(rows) < limit:
                rows += json.loads(read_blob(part.pin))[offset : offset + limit - len(rows)]
            offset = max(offset - part.rows, 0)
        return rows


class StoredOutputs(Report):
    format: int = 1
    sha256: Sha256
    """The receipt's `output_sha256`."""
    ports: dict[str, dict[str, StoredPort]]
    """By step, then by port."""

    def by_name(self) -> dict[str, StoredPort]:
        return {
            f"{step}.{port}": stored for step, ports in self.ports.items() for port, stored in ports.items()
        }

    def find(self, name: str) -> StoredPort:
        """`name` is `step.port`, or a port's name alone where only one step has it."""
        ports = self.by_name()
        matches = [stored for full, stored in ports.items() if name in (full, full.partition(".")[2])]
        if len(matches) != 1:
            raise NotFound(f"{name!r} must name exactly one of the outputs {', '.join(ports)}")
        return matches[0]

    def document(self, read_blob: ReadBlob) -> Iterator[bytes]:
        """The canonical `{step: {port: value}}`, in pieces."""
        names = sorted((step, port) for step, ports in self.ports.items() for port in ports)
        for previous, name in zip([None, *names], names, strict=False):
            yield opening(previous, name)
            yield from joined_parts(self.ports[name[0]][name[1]].read_parts(read_blob))
        yield b"}}"


def opening(previous: tuple[str, str] | None, name: tuple[str, str]) -> bytes:
    """What stands between two ports' values in the canonical document. Names need no escaping."""
    step, port = name
    if previous and previous[0] == step:
        return f',"{port}":'.encode()
    return f'{"}," if previous else "{"}"{step}":{{"{port}":'.encode()
