"""The values at `dataset` and `file` ports."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

Columns = tuple[tuple[str, str], ...]
"""Each column's name and DuckDB type."""
HEAD_ROWS = 20
"""So many rows of a dataset travel with its manifest."""


class Partition(NamedTuple):
    rows: int
    columns: Columns | None = None
    """Its own, where they are not those of the whole dataset."""


class Dataset(NamedTuple):
    columns: Columns
    rows: int
    paths: tuple[str, ...] = ()
    """Its Parquet parts, in order. With none, only its schema is known."""
    partitions: tuple[Partition, ...] = ()
    """One for each part, if they were made apart. Their columns are then matched by name."""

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
    return {"columns": listed(dataset.columns), "rows": dataset.rows}


def listed(columns: Columns) -> list[dict[str, str]]:
    return [{"name": name, "type": kind} for name, kind in columns]


def columns_in(described: Iterable[Mapping[str, str]]) -> Columns:
    return tuple((column["name"], column["type"]) for column in described)


def partition_columns(whole: Columns, own: Columns | None, sql: str | None) -> Columns:
    """What a step sees of one partition. Columns that only later files have count if its query names one."""
    later = whole[len(own or whole) :]
    is_named = sql is None or any(name.lower().replace('"', '""') in sql.lower() for name, _ in later)
    return (*(own or whole), *(later if is_named else ()))


def manifest_of(dataset: Dataset) -> dict[str, Any]:
    """A dataset as JSON: its schema, and each part by its digest."""
    parts: list[dict[str, Any]] = []
    for path in map(Path, dataset.paths):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        parts.append({"pin": f"sha256:{digest}", "size": path.stat().st_size})
    for part, partition in zip(parts, dataset.partitions, strict=False):
        part |= {"rows": partition.rows} | (
            {"columns": listed(partition.columns)} if partition.columns else {}
        )
    return {**schema_of(dataset), "parts": parts}


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
