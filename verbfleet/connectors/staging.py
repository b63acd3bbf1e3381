"""The sandbox's part in sources and sinks: it reads and writes tables, and the worker only moves bytes."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO

from verbfleet.engine.run.context import RunContext
from verbfleet.engine.run.workspace_files import WorkspaceFiles, database_options
from verbfleet.errors import Refusal, TooLarge
from verbfleet.sandbox.process import NodeFailure, SandboxProcess
from verbfleet.sandbox.wire import Frame
from verbfleet.sandbox.workspace import Workspace, disk_errors
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject, pin_of

MISFIT = "schema_mismatch"

SourceColumns = list[tuple[str, list[str]]]
"""Each column's name, and its DuckDB types, best first."""


class Spool:
    """Takes a source's rows as CSV: every cell quoted, and `\\N` for null."""

    def __init__(self, file: BinaryIO, limit: int, pulse: Callable[[], None]) -> None:
        self._file = file
        self._limit = limit
        self._pulse = pulse
        self.longest_line = 0

    def write(self, lines: Sequence[bytes | memoryview]) -> None:
        self._pulse()
        self.longest_line = max(self.longest_line, max(map(len, lines), default=0))
        self._file.write(b"".join(lines))
        if self._file.tell() > self._limit:
            raise TooLarge(f"its rows take more than {self._limit:,} bytes (VERBFLEET_MAX_DATASET_BYTES)")


class Staging(ExitStack):
    """Starts a sandbox only when one is needed. Its files last until this is closed, or the worker dies."""

    def __init__(self, context: RunContext) -> None:
        super().__init__()
        self._context = context
        self.notes: list[str] = []

    def receive(self, read: Callable[[Spool], SourceColumns]) -> JsonObject:
        """Store the rows that `read` spools as a dataset, and return its manifest."""
        context, path = self._context, self._workspace.inputs / "source"
        with disk_errors(self._workspace.path), path.open("wb") as file:
            spool = Spool(file, context.settings.max_dataset_bytes, context.pulse)
            columns = read(spool)
        seen_as = str(self._workspace.seen_as(path))
        reply = self.ask("import_rows", path=seen_as, columns=columns, longest_line=spool.longest_line)
        path.unlink()
        manifest = self._files.receive(reply["dataset"])
        self._files.storing(manifest)()
        return manifest

    def dataset(self, manifest: JsonObject) -> "Rows":
        return Rows(self, self._files.open(manifest))

    def table(self, text: bytes) -> "Rows":
        """From the JSON of `{columns, rows}`."""
        path = self._files.place(pin_of(text), text)
        return self.dataset(self._files.receive(self.ask("import_table", path=path)["dataset"]))

    def ask(self, op: str, **arguments: Any) -> JsonObject:
        request = {"op": op, "database": database_options(self._context.settings, self._child), **arguments}
        try:
            reply = self._child.ask(Frame(request)).header
        except NodeFailure as failure:
            raise Refusal(failure.message, code=MISFIT) from None
        self.notes += reply.get("notes", ())
        return reply

    def take_notes(self) -> list[str]:
        notes, self.notes = self.notes, []
        return notes

    def take(self, path: str) -> BinaryIO:
        return self.enter_context(self._workspace.take(path))

    def open_part(self, path: str) -> BinaryIO:
        return self.enter_context((self._workspace.path / path).open("rb"))

    @cached_property
    def _child(self) -> SandboxProcess:
        context = self._context
        return self.enter_context(context.sandbox.child(context.pulse, files_of=context.scope))

    @property
    def _workspace(self) -> Workspace:
        assert self._child.workspace
        return self._child.workspace

    @cached_property
    def _files(self) -> WorkspaceFiles:
        return WorkspaceFiles(self._context, self._child)


@dataclass(frozen=True)
class Rows:
    """An output that is to be written, as the sandbox has it."""

    staging: Staging
    dataset: JsonObject

    @property
    def count(self) -> int:
        return int(self.dataset["rows"])

    @property
    def types(self) -> dict[str, str]:
        return {column["name"]: column["type"] for column in self.dataset["columns"]}

    def misfit(self, column: str, target: str) -> str | None:
        """A cell that the DuckDB type `target` cannot hold exactly."""
        found = self.staging.ask("first_misfit", dataset=self.dataset, name=column, target=target)["cell"]
        return None if found is None else clip(found, 80)

    def for_database(self, dialect: str, types: Mapping[str, str], keys: Sequence[str]) -> BinaryIO:
        """Refuses unless `keys`, if there are any, identify each row."""
        asked = {"dataset": self.dataset, "dialect": dialect, "types": dict(types), "keys": list(keys)}
        return self.staging.take(self.staging.ask("export_rows", **asked)["path"])

    def as_file(self, file_format: str) -> BinaryIO:
        if file_format == "parquet" and len(self.dataset["paths"]) == 1:
            return self.staging.open_part(self.dataset["paths"][0])
        reply = self.staging.ask("export_file", dataset=self.dataset, file_format=file_format)
        return self.staging.take(reply["path"])


def size_of(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size
