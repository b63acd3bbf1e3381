"""The values at `dataset` and `file` ports."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

Columns = tuple[tuple[str, str], ...]
"""Each column's name and DuckDB type."""


class Dataset(NamedTuple):
    columns: Columns
    rows: int
    paths: tuple[str, ...] = ()
    """Its Parquet parts, in order. With none, only its schema is known."""

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.columns]


class InputFile(NamedTuple):
    """A file that a node reads by itself."""

    path: str
    file_format: str
    max_bytes: int
    """The most that it may unpack to."""
    head: int | None = None
    """If set, only about so many rows are read."""


def schema_of(dataset: Dataset) -> dict[str, Any]:
    return {"columns": [{"name": name, "type": kind} for name, kind in dataset.columns], "rows": dataset.rows}


def manifest_of(dataset: Dataset) -> dict[str, Any]:
    """A dataset as JSON: its schema, and each part by its digest."""
    parts = []
    for path in map(Path, dataset.paths):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        parts.append({"pin": f"sha256:{digest}", "size": path.stat().st_size})
    return {**schema_of(dataset), "parts": parts}


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
