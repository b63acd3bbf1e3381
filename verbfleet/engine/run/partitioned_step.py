"""Runs a step once for each partition of one input, and caches each by itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from verbfleet.engine.cache.keys import partition_key
from verbfleet.engine.cache.steps import StepCache
from verbfleet.engine.compiler.entries import Entry
from verbfleet.engine.compiler.plan import PlanStep
from verbfleet.engine.run.background import Background
from verbfleet.engine.run.context import RunContext
from verbfleet.engine.run.executor_client import ENTRY, ExecutorClient, unrepeatable
from verbfleet.engine.run.inputs import Inputs
from verbfleet.engine.run.pace import Pace
from verbfleet.engine.run.partitions import gathered_notes, merged, naming, source_of, split
from verbfleet.engine.run.state import RunState
from verbfleet.engine.run.workspace_files import pins_of
from verbfleet.errors import NotFound
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Partitions, Progress


class PartitionLost(Exception):
    """A partition that the step above gave is no longer in the blob store."""


@dataclass(frozen=True)
class PartitionedStep:
    run: RunState
    context: RunContext
    executor: ExecutorClient
    inputs: Inputs
    cache: StepCache | None
    writes: Background
    pace: Pace
    step: PlanStep
    port: str

    def compute(
        self,
        given: Mapping[str, Entry | JsonObject],
        holding: Callable[[Callable[[], JsonObject]], JsonObject],
    ) -> JsonObject:
        """The step's entry. `given` describes its inputs, and `holding` calls with the whole ones held."""
        run, step = self.run, self.step
        whole, source = given[self.port], source_of(run.plan, step, run.entries)
        partitions = (
            whole.files if isinstance(whole, Entry) else split(whole.get("manifest", whole), step.query)
        )
        names = [file.name for file in source.files] if source else ["its only partition"]
        keys = [
            partition_key(self.context.scope, run.plan, step.step_id, {**given, self.port: partition})
            for partition in partitions
        ]
        cached = self.cache.read(keys) if self.cache else []
        found = {
            key: entry for key, entry in zip(keys, cached, strict=False) if entry and self._serves(entry)
        }
        missing = sorted({key: index for index, key in enumerate(keys) if key not in found}.values())
        if missing:
            self.executor.start()
        for index in self.pace.through(source, step.step_id, missing):
            self.context.report(
                Progress(done=len(found), total=len(keys), label=f"{step.step_id}: {names[index]}")
            )
            with naming(names[index]):
                entry = holding(partial(self._compute_one, partitions[index], source and source.files[index]))
            found[keys[index]] = entry
            if self.cache:
                for stored in entry["ports"].values():
                    self.writes.do(self.executor.files.storing(stored["manifest"]))
                self.writes.do(partial(self.cache.write, {keys[index]: entry}), 0)
        seconds = [entry["seconds"] for entry in found.values() if entry["job"] in run.job_ids]
        run.partitions[step.step_id] = Partitions(run=len(seconds), reused=len(keys) - len(seconds))
        if seconds:
            run.seconds[step.step_id] = sum(seconds)
        try:
            return self._joined([found[key] for key in keys], names)
        except NotFound:  # A damaged part. It has been set aside, and now counts as missing.
            return self.compute(given, holding)

    def _serves(self, entry: JsonObject) -> bool:
        pins = pins_of(stored["manifest"] for stored in entry["ports"].values())
        return self.run.suffices(entry) and all(
            self.context.blobs.touch(self.context.scope, pin) for pin in pins
        )

    def _compute_one(self, partition: Entry | JsonObject, file: Entry | None) -> JsonObject:
        step, executor = self.step, self.executor
        wired = step.wired.get(self.port)
        name = wired.name if wired else f"{ENTRY}{step.step_id}.{self.port}"
        executor.held.pop(name, None)
        if isinstance(partition, Entry):
            executor.hold_entry(partition)
        elif not executor.hold_dataset(name, partition):
            if wired:
                raise PartitionLost
            self.inputs.read_again(file or self.run.entries[name.removeprefix(ENTRY)])
            executor.hold_dataset(name, partition)
        report, _ = executor.step(step, run=True, prove=self.run.proving, describe=False, partition=True)
        if differing := report.get("differing"):
            raise unrepeatable(step, differing)
        for held in (name, *(port.name for port in step.outputs)):
            executor.held.pop(held, None)
        if isinstance(partition, Entry):
            executor.files.drop(
                partition.pin, unless=[stored["manifest"] for stored in report["ports"].values()]
            )
        kept = {key: report[key] for key in ("notes", "ports", "seconds")}
        origin = {"by": self.context.worker, "job": self.run.job_ids[0]}
        return {**kept, **origin, "proved": report.get("proved", False)}

    def _joined(self, entries: list[JsonObject], names: list[str]) -> JsonObject:
        notes, ports, shapes = gathered_notes(entries, names), {}, {}
        for port in (output.port for output in self.step.outputs):
            table = merged([entry["ports"][port] for entry in entries], names, self.executor)
            manifest, notes = table["manifest"], notes + table["notes"]
            ports[port] = {
                "type": "dataset",
                "values": [],
                "manifest": manifest,
                "head": self.executor.head(manifest),
            }
            shapes[port] = {
                "rows": manifest["rows"],
                "columns": {c["name"]: c["type"] for c in manifest["columns"]},
            }
        proofs = {entry["proved"] for entry in entries}
        return {
            "notes": notes,
            "shapes": shapes,
            "metrics": {},
            "ports": ports,
            "by": ", ".join(sorted({entry["by"] for entry in entries})[:8]),
            "proved": all(proofs) and ("head" if "head" in proofs else True),
            "partitions": len(entries),
        }
