"""Reads a run's inputs: their digest, and the dataset that each file bound to a table stands for."""

from collections.abc import Mapping

from verbfleet.engine.cache.keys import dataset_key
from verbfleet.engine.cache.steps import StepCache
from verbfleet.engine.compiler.entries import Entry, unfit_entry
from verbfleet.engine.run.context import RunContext
from verbfleet.engine.run.executor_client import ENTRY, ExecutorClient
from verbfleet.engine.run.workspace_files import pins_of
from verbfleet.schemas.canonical import JsonObject, digest


class Inputs:
    def __init__(
        self,
        context: RunContext,
        entries: Mapping[str, Entry],
        executor: ExecutorClient,
        cache: StepCache | None,
        *,
        may_write: bool,
    ) -> None:
        self._context = context
        self._entries = entries
        self._executor = executor
        self._cache = cache
        self._may_write = may_write
        self.manifests: dict[str, JsonObject] = {}
        """Of each dataset entry, by `step.port`."""

    def require_uploaded(self) -> None:
        scope = self._context.scope
        for entry in {entry.pin: entry for entry in self._entries.values() if entry.data is None}.values():
            if not self._context.blobs.touch(scope, entry.pin):
                raise unfit_entry(entry.port, f"scope {scope!r} holds no blob {entry.pin}; upload it first")

    def read(self) -> JsonObject:
        """The `sha256` of the entry values, each entry's notes and shape, and the datasets' `manifests`."""
        known: JsonObject = {}
        found: JsonObject = {}
        tables: dict[str, JsonObject] = {}
        for name, entry in self._entries.items():
            if entry.port.port_type == "file":
                known[name], found[name] = {"$blob": entry.pin}, {"notes": [], "shape": {}}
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
            self._executor.hold_dataset(ENTRY + name, self._read_table(entry)["manifest"])

    def _table(self, entry: Entry) -> JsonObject:
        cached = self._cache.read([dataset_key(self._context.scope, entry)])[0] if self._cache else None
        return cached or self._read_table(entry)

    def _read_table(self, entry: Entry) -> JsonObject:
        table = self._executor.read_dataset(entry)
        if self._cache and self._may_write:
            if entry.data is not None or pins_of([table["manifest"]]) != [entry.pin]:
                self._executor.files.store(table["manifest"])
            self._cache.write({dataset_key(self._context.scope, entry): table})
        return table
