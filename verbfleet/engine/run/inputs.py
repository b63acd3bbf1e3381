"""Reads a run's inputs: their digest, and the dataset that each file bound to a table stands for."""

from collections.abc import Mapping
from functools import partial

from verbfleet.engine.cache.keys import dataset_key
from verbfleet.engine.cache.steps import StepCache
from verbfleet.engine.compiler.entries import Entry, unfit_entry
from verbfleet.engine.run.background import Background
from verbfleet.engine.run.context import RunContext
from verbfleet.engine.run.executor_client import ENTRY, ExecutorClient
from verbfleet.engine.run.pace import Pace
from verbfleet.engine.run.partitions import gathered_notes, merged, naming
from verbfleet.engine.run.workspace_files import pins_of
from verbfleet.errors import NotFound
from verbfleet.schemas.canonical import JsonObject, digest
from verbfleet.schemas.job import Progress


class Inputs:
    def __init__(
        self,
        context: RunContext,
        entries: Mapping[str, Entry],
        executor: ExecutorClient,
        cache: StepCache | None,
        writes: Background,
        pace: Pace,
        *,
        may_write: bool,
    ) -> None:
        self._context = context
        self._entries = entries
        self._executor = executor
        self._cache = cache
        self._writes = writes
        self._pace = pace
        self._may_write = may_write
        self.manifests: dict[str, JsonObject] = {}
        """Of each dataset entry, by `step.port`."""

    def require_uploaded(self) -> None:
        scope = self._context.scope
        stored = (file for e in self._entries.values() if e.data is None for file in e.files or [e])
        for entry in {entry.pin: entry for entry in stored}.values():
            if not self._context.blobs.touch(scope, entry.pin):
                raise unfit_entry(entry.port, f"scope {scope!r} holds no blob {entry.pin}; upload it first")

    def read(self) -> JsonObject:
        """The `sha256` of the entry values, each entry's notes and shape, and the datasets' `manifests`."""
        known: JsonObject = {}
        found: JsonObject = {}
        tables: dict[str, JsonObject] = {}
        for name, entry in self._entries.items():
            if entry.port.port_type == "file":
                known[name] = (
                    {"$blobs": [f.pin for f in entry.files]} if entry.files else {"$blob": entry.pin}
                )
                found[name] = {"notes": [], "shape": {}}
            elif entry.port.port_type == "dataset":
                is_new = entry.identity not in tables
                table = tables[entry.identity] = tables.get(entry.identity) or self._table(entry)
                known[name] = self.manifests[name] = table["manifest"]
                columns = {column["name"]: column["type"] for column in known[name]["columns"]}
                notes = [f"in {entry.port.port}, {text}" for text in table["notes"] if is_new]
                found[name] = {"notes": notes, "shape": {"rows": known[name]["rows"], "columns": columns}}
        others = {name: entry for name, entry in self._entries.items() if name not in known}
        read: JsonObject = (
            self._executor.read_inputs(others, known) if others else {"sha256": digest(known), "entries": {}}
        )
        return {"sha256": read["sha256"], "entries": found | read["entries"], "manifests": self.manifests}

    def hold(self, name: str) -> None:
        entry = self._entries[name]
        if entry.port.port_type != "dataset":
            self._executor.hold_entry(entry)
        elif not self._executor.hold_dataset(ENTRY + name, self.manifests[name]):
            for file, part in zip(entry.files or [entry], self.manifests[name]["parts"], strict=True):
                try:
                    self._executor.files.place(part["pin"])
                except NotFound:
                    self.read_again(file)
            self._executor.hold_dataset(ENTRY + name, self.manifests[name])

    def read_again(self, file: Entry) -> None:
        """For a file whose dataset is gone from the blob store. It comes out as the same bytes."""
        self._read_table(file)

    def _table(self, entry: Entry) -> JsonObject:
        files = entry.files or [entry]
        keys = [dataset_key(self._context.scope, file) for file in files]
        cached = self._cache.read(keys) if self._cache else []
        tables = {key: table for key, table in zip(keys, cached, strict=False) if table}
        if not entry.files:
            return tables.get(keys[0]) or self._read_table(entry)
        missing = sorted({key: index for index, key in enumerate(keys) if key not in tables}.values())
        if missing:
            self._executor.start()
        for index in self._pace.through(entry, None, missing):
            self._context.report(
                Progress(done=len(tables), total=len(keys), label=f"reading {files[index].name}")
            )
            with naming(files[index].name):
                tables[keys[index]] = self._read_table(files[index])
        found, names = [tables[key] for key in keys], [file.name for file in files]
        whole = merged(found, names, self._executor)
        return {**whole, "notes": [*gathered_notes(found, names), *whole["notes"]]}

    def _read_table(self, entry: Entry) -> JsonObject:
        table = self._executor.read_dataset(entry)
        if entry.name:
            self._executor.files.drop(entry.pin, unless=[table["manifest"]])
        if self._cache and self._may_write:
            if entry.data is not None or pins_of([table["manifest"]]) != [entry.pin]:
                self._writes.do(self._executor.files.storing(table["manifest"]))
            self._writes.do(partial(self._cache.write, {dataset_key(self._context.scope, entry): table}), 0)
        return table
