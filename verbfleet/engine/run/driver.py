"""Runs a plan: takes each step from the cache, or computes it, proves it and caches it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from verbfleet.engine.cache.base import Cache
from verbfleet.engine.cache.keys import entries_key, outputs_key, step_keys
from verbfleet.engine.cache.steps import StepCache
from verbfleet.engine.compiler.entries import Entry, unfit_entry
from verbfleet.engine.compiler.graph import ancestors
from verbfleet.engine.compiler.plan import Plan, PlanStep, PortRef
from verbfleet.engine.run.background import Background
from verbfleet.engine.run.executor_client import ExecutorClient, step_refusal
from verbfleet.engine.run.terminals import Terminals
from verbfleet.errors import Refusal
from verbfleet.sandbox.supervisor import Sandbox
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import JobWarning, Progress, Proof, StepReport
from verbfleet.settings import Settings
from verbfleet.store.blobs.store import Blobs

WORTH_FREEING_ROWS = 10_000


@dataclass(frozen=True)
class RunContext:
    """Where a run takes place."""

    scope: str
    worker: str
    settings: Settings
    sandbox: Sandbox
    blobs: Blobs
    pulse: Callable[[], None]
    report: Callable[[Progress], None]


class Run:
    """One execution. After a Refusal, `steps` and `warnings` still say how far it got."""

    def __init__(
        self,
        context: RunContext,
        plan: Plan,
        entries: Mapping[str, Entry],
        *,
        cache: Cache | None,
        prove: bool,
        head: int | None = None,
    ) -> None:
        """With `head`, only about that many rows of each file are read; such a run takes no cache."""
        self.plan = plan
        self.entries = entries
        self.keys = step_keys(context.scope, plan, entries)
        self.found: dict[str, JsonObject] = {}
        """Each finished step's `notes`, `shapes`, `metrics`, `by`, `proved` and, if cached, `ports`."""
        self.inputs: JsonObject = {}
        """The `sha256` of the entry values, and each entry's notes and shape under `entries`."""
        self.seconds: dict[str, float] = {}
        """The steps that this run computed, and how long each took."""
        self._context = context
        self._proving = prove
        self._proved: set[str] = set()
        self._failed: str | None = None
        self._cache = (
            None if cache is None else StepCache(cache, context.scope, context.settings.lease_seconds)
        )
        self._outputs_key = outputs_key(context.scope, plan, self.keys)
        self._chores = Background()
        self._executor = ExecutorClient(
            plan,
            partial(context.sandbox.child, self._pulse, foreign_code=plan.has_adopted_code),
            partial(context.blobs.get, context.scope),
            {"max_bytes": context.settings.max_input_bytes, "head": head},
        )

    def execute(self, *, render: bool = True) -> JsonObject:
        """Returns the terminal outputs as a `StoredOutputs` document, or nothing without `render`."""
        try:
            with self._executor:
                inputs_key = entries_key(self._context.scope, self.entries)
                keys = [inputs_key, self._outputs_key, *self.keys.values()]
                inputs, outputs, *cached = self._cache.read(keys) if self._cache else [None] * len(keys)
                self._admit_inputs(inputs_key, inputs)
                for done, (step, entry) in enumerate(zip(self.plan.steps.values(), cached, strict=True)):
                    if entry and self._suffices(entry):
                        self.found[step.step_id] = entry
                    else:
                        self._context.report(Progress(done=done, total=len(cached), label=step.step_id))
                        self._obtain(step)
                        self._free_after(step)
                return self._outputs(outputs) if render else {}
        except Refusal as refusal:
            self._failed = next((d.get("step_id") for d in refusal.diagnostics), None)
            raise
        except (LookupError, TypeError, ValueError, AttributeError):
            if not self.plan.has_adopted_code:
                raise
            # Adopted code can write to the sandbox's pipe, so there a reply of any shape may arrive.
            raise Refusal("the sandbox sent a reply that makes no sense", code="sandbox_fault") from None
        finally:
            try:
                self._chores.finish()
            finally:
                if self._cache:
                    self._cache.unlock_all()

    def _pulse(self) -> None:
        self._context.pulse()
        if self._cache:
            self._cache.renew_locks()

    def _admit_inputs(self, key: str, remembered: JsonObject | None) -> None:
        context = self._context
        for entry in self.entries.values():
            if entry.data is None and not context.blobs.touch(context.scope, entry.pin):
                raise unfit_entry(
                    entry.port, f"scope {context.scope!r} holds no blob {entry.pin}; upload it first"
                )
        if remembered:
            self.inputs = remembered
            return
        context.report(Progress(done=0, total=len(self.plan.steps), label="reading the inputs"))
        found = {name: self._executor.enter(entry) for name, entry in self.entries.items()}
        self.inputs = {"sha256": self._executor.digest_entries(self.entries), "entries": found}
        if self._cache and not self.plan.has_adopted_code:
            self._cache.write({key: self.inputs})

    def _suffices(self, entry: JsonObject) -> bool:
        return bool(entry["proved"]) or not self._proving

    def _obtain(self, step: PlanStep) -> None:
        """Only one lock is awaited at a time, and none is held meanwhile, so jobs cannot deadlock."""
        key = self.keys[step.step_id]
        twin_was_computed = any(self.keys[step_id] == key for step_id in self.seconds)
        if self._cache is None or twin_was_computed:
            self._compute(step)
            return
        self._cache.lock(key, self._pulse)
        (entry,) = self._cache.read([key])
        if entry is not None:
            self.found[step.step_id] = entry
            if self._suffices(entry):
                self._cache.unlock(key)
                return
            if all(self._load(port) for port in step.outputs):
                self._hold_inputs(step)
                self._prove(step)
                self._publish(step, {})
                return
        self._compute(step)

    def _compute(self, step: PlanStep) -> None:
        self._hold_inputs(step)
        if self._proving:
            self._executor.load_module()
        started = time.perf_counter()
        self.found[step.step_id] = {**self._executor.run(step), "by": self._context.worker, "proved": False}
        self.seconds[step.step_id] = time.perf_counter() - started
        if self._proving:
            self._prove(step)
        values: dict[str, bytes] = {}
        if self._may_cache(step):
            self.found[step.step_id]["ports"], values = self._executor.store(step)
        self._publish(step, values)

    def _prove(self, step: PlanStep) -> None:
        if differing := self._executor.prove(step):
            if self._cache:
                below = (s for s in self.keys if step.step_id in {s, *ancestors(self.plan.parents, s)})
                self._cache.evict([self._outputs_key, *(self.keys[step_id] for step_id in below)])
            cause = (
                f"the emitted module gave another {' and '.join(differing)}, so the result is not repeatable"
            )
            raise step_refusal(step, "equivalence_failed", cause)
        self.found[step.step_id]["proved"] = True
        self._proved.add(step.step_id)

    def _may_cache(self, step: PlanStep) -> bool:
        """A sandbox that runs adopted code is trusted only with results that depend on that code anyway."""
        if self._cache is None or not self.plan.has_adopted_code:
            return self._cache is not None
        lineage = {step.step_id, *ancestors(self.plan.parents, step.step_id)}
        return any(self.plan.steps[step_id].contract.origin == "adopted" for step_id in lineage)

    def _publish(self, step: PlanStep, values: Mapping[str, bytes]) -> None:
        cache, key, entry = self._cache, self.keys[step.step_id], self.found[step.step_id]
        if cache is None:
            return

        def write_then_unlock() -> None:
            if self._may_cache(step):
                cache.write({key: entry}, values)
            cache.unlock(key)

        self._chores.do(write_then_unlock, sum(map(len, values.values())))

    def _hold_inputs(self, step: PlanStep) -> None:
        for source in step.wired.values():
            self._hold(source)
        for port in step.entries:
            if port.name in self.entries:
                self._executor.enter(self.entries[port.name])

    def _hold(self, port: PortRef) -> None:
        """Have an output in the sandbox. One that the cache has lost or spoiled is computed again."""
        if not self._load(port):
            self._compute(self.plan.steps[port.step_id])

    def _load(self, port: PortRef) -> bool:
        if port in self._executor.outputs:
            return True
        stored = self._described(port)
        return bool(self._cache and stored and self._executor.load(port, stored, self._cache.values))

    def _free_after(self, step: PlanStep) -> None:
        shapes = self.found[step.step_id]["shapes"].values()
        if self._executor.level and any(shape.get("rows", 0) >= WORTH_FREEING_ROWS for shape in shapes):
            later = [other for other in self.plan.steps.values() if other.step_id not in self.found]
            needed = {source for other in later for source in other.wired.values()} | {*self.plan.terminals}
            self._executor.keep_only(needed, {port.name for other in later for port in other.entries})

    def _outputs(self, remembered: JsonObject | None) -> JsonObject:
        context = self._context
        described = {port: self._described(port) for port in self.plan.terminals}
        terminals = Terminals(context.scope, context.blobs, self._cache, described)
        if remembered and terminals.are_those_of(remembered):
            return dict(remembered["outputs"])
        steps = len(self.plan.steps)
        context.report(Progress(done=steps, total=steps, label="writing the outputs"))
        outputs = terminals.gather(self._executor, self._hold)
        if all(self._described(port) == stored for port, stored in described.items()):
            terminals.remember(self._outputs_key, outputs, each=not self.plan.has_adopted_code)
        return outputs

    def _described(self, port: PortRef) -> JsonObject | None:
        stored: JsonObject | None = self.found[port.step_id].get("ports", {}).get(port.port)
        return stored

    @property
    def sandbox_level(self) -> str | None:
        """None when the cache held everything, and no sandbox took part."""
        return self._executor.level

    @property
    def executed(self) -> list[str]:
        return [step_id for step_id in self.plan.steps if step_id in self.seconds]

    @property
    def reused(self) -> list[str]:
        return [step_id for step_id in self.found if step_id not in self.seconds]

    @property
    def metrics(self) -> dict[str, JsonObject]:
        """Every `metrics` output by `step.port`, also those that later steps consume."""
        return {
            f"{step_id}.{port}": value
            for step_id, entry in self.found.items()
            for port, value in entry["metrics"].items()
        }

    @property
    def proved(self) -> bool:
        """Whether a proof was asked for and every step has one, from this run or an earlier one."""
        return self._proving and all(self.found[step_id]["proved"] for step_id in self.plan.steps)

    @property
    def proof(self) -> Proof:
        if not self._proving:
            return "skipped"
        if not self._proved:
            return "remembered"
        return "full" if len(self._proved) == len(self.plan.steps) else "incremental"

    @property
    def steps(self) -> list[StepReport]:
        return [self._step_report(step) for step in self.plan.steps.values()]

    def _step_report(self, step: PlanStep) -> StepReport:
        step_id, node_id = step.step_id, step.contract.node_id
        if step_id == self._failed or step_id not in self.found:
            return StepReport(
                step_id=step_id, node_id=node_id, status="failed" if step_id == self._failed else "not_run"
            )
        entry, seconds = self.found[step_id], self.seconds.get(step_id)
        return StepReport(
            step_id=step_id,
            node_id=node_id,
            status="reused" if seconds is None else "run",
            seconds=seconds and round(seconds, 6),
            rows={port: shape["rows"] for port, shape in entry["shapes"].items() if "rows" in shape},
            computed_by=entry["by"],
        )

    @property
    def warnings(self) -> list[JobWarning]:
        read = [(name.partition(".")[0], found) for name, found in self.inputs.get("entries", {}).items()]
        notes = [
            (step_id, text) for step_id, found in [*read, *self.found.items()] for text in found["notes"]
        ]
        return [*self.plan.warnings, *(JobWarning(code="note", step_id=s, message=text) for s, text in notes)]
