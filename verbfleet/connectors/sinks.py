"""Writes a run's outputs through connections: all are checked, then all staged, and only then committed.

A database notes the job's key in the transaction that holds its rows, and an appended file has the key in
its name. So an attempt that follows a crash finds out what was committed, and writes only the rest.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePosixPath
from typing import NamedTuple

from verbfleet.connectors.databases.drivers import open_database
from verbfleet.connectors.databases.tables import Load
from verbfleet.connectors.files.drivers import open_files
from verbfleet.connectors.files.store import checked_path
from verbfleet.connectors.link import Link
from verbfleet.connectors.staging import Rows
from verbfleet.schemas.canonical import JsonObject, digest
from verbfleet.schemas.connections import DATABASE_KINDS, Write

FORMATS = {".parquet": "parquet", ".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}


class Origin(NamedTuple):
    """What a job and its retries have in common, and no other job has."""

    key: str
    created_at: datetime


@dataclass
class Delivery:
    """One output on its way to one target."""

    link: Link
    write: Write
    rows: Rows
    target: str
    """For an appended file, its own name."""
    committed: bool = False
    earlier: bool = False
    """An earlier attempt committed it."""

    @property
    def facts(self) -> JsonObject:
        connection = self.link.connection
        return {
            "output": self.write.output,
            "connection": connection.name,
            "kind": connection.kind,
            "url": connection.url,
            "target": self.target,
            "mode": self.write.mode,
            "rows": self.rows.count,
            "columns": self.rows.dataset["columns"],
            "already_written": self.earlier,
        }


def require_possible(link: Link, write: Write) -> None:
    """What can be refused before the run."""
    if link.connection.kind == "http":
        raise link.refusal("an HTTP connection can be a source, and not a sink")
    link.require_writable()
    if link.connection.kind not in DATABASE_KINDS:
        _file_for(link, write, "part")
    elif write.format:
        raise link.refusal("`format` is for a file, not for a table")


def deliver(deliveries: Sequence[Delivery], origin: Origin, before_commit: Callable[[], None]) -> None:
    """Tables in one database are committed together. If this raises, `committed` tells what stands."""
    by_database: dict[tuple[str, str], list[Delivery]] = {}
    for each in deliveries:
        if (connection := each.link.connection).kind in DATABASE_KINDS:
            by_database.setdefault((connection.url, connection.password_env or ""), []).append(each)
    with ExitStack() as stack:
        # In one order for every job, so that no two can each hold what the other waits for.
        databases = [_DatabaseSink(group, origin, stack) for _, group in sorted(by_database.items())]
        files = [
            _FileSink(each, origin, number, stack)
            for number, each in enumerate(deliveries)
            if each.link.connection.kind not in DATABASE_KINDS
        ]
        for database in databases:
            database.stage()
        before_commit()
        for commit in [*(each.commit for each in databases), *(each.commit for each in files)]:
            commit()


class _DatabaseSink:
    def __init__(self, deliveries: list[Delivery], origin: Origin, stack: ExitStack) -> None:
        self._deliveries = deliveries
        self._key = f"{origin.key}/{deliveries[0].write.to}"
        self._tables = tables = open_database(deliveries[0].link, writing=True)
        stack.enter_context(closing(tables.session))
        markers = tables.name_of(deliveries[0].write.target).markers
        self._markers = str(markers)
        self._loads: list[Load] = []
        if tables.describe(markers) and tables.session.recorded(self._markers, self._key) is not None:
            self._mark(earlier=True)
        else:
            self._loads = [tables.prepare(each.write, each.rows) for each in deliveries]

    def stage(self) -> None:
        if not self._loads:
            return
        tables, session = self._tables, self._tables.session
        tables.begin_writing(self._key, self._loads)
        if not session.claim(self._markers, self._key):
            self._mark(earlier=True)
            return
        for load in self._loads:
            tables.load(load)
        tables.check_constraints()
        session.record(self._markers, self._key, {each.target: each.rows.count for each in self._deliveries})

    def commit(self) -> None:
        if not self._deliveries[0].committed:
            self._tables.session.commit()
            self._mark(earlier=False)

    def _mark(self, *, earlier: bool) -> None:
        for each in self._deliveries:
            each.committed, each.earlier = True, earlier


class _FileSink:
    def __init__(self, delivery: Delivery, origin: Origin, number: int, stack: ExitStack) -> None:
        self._delivery, write = delivery, delivery.write
        store, key = open_files(delivery.link), digest([origin.key, number])
        part = f"{origin.created_at:%Y%m%dT%H%M%S.%f}"[:-3] + f"Z-{key[:12]}"
        name, file_format = _file_for(delivery.link, write, part)
        delivery.target = name
        if write.mode == "append" and store.find(name):
            delivery.committed = delivery.earlier = True
        else:
            self._publish = stack.enter_context(store.staged(name, delivery.rows.as_file(file_format), key))

    def commit(self) -> None:
        if not self._delivery.committed:
            self._publish()
            self._delivery.committed = True


def _file_for(link: Link, write: Write, part: str) -> tuple[str, str]:
    """The file's name and format. `part` is the name of one that is appended to a folder."""
    name = checked_path(link, write.target)
    path = PurePosixPath(name)
    is_folder = write.target.endswith("/") or not path.suffix
    if write.mode == "merge":
        raise link.refusal("files take `replace` or `append`; `merge` needs a database")
    if write.mode == "append":
        if is_folder:
            path /= f"*.{(write.format or 'parquet').removeprefix('plain-')}"
        if path.name.count("*") != 1:
            example = f"{path.with_suffix('')}/*{path.suffix}"
            raise link.refusal(f"`append` adds a file to a folder, so give a target such as {example!r}")
        path = path.with_name(path.name.replace("*", part))
    elif write.target.endswith("/") or not name or "*" in name:
        raise link.refusal("`replace` writes one file, so give its name, such as 'totals.parquet'")
    if not (file_format := write.format or FORMATS.get(path.suffix.lower())):
        raise link.refusal(
            f"the name {write.target!r} must end in {', '.join(FORMATS)}, or `format` be given"
        )
    return str(path), file_format
