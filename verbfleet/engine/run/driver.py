"""Runs a plan: takes each step from the cache, or computes it, proves it and caches it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from verbfleet.engine.cache.base import Cache
from verbfleet.engine.cache.keys import inputs_key, run_key, step_key
from verbfleet.engine.cache.steps import StepCache
from verbfleet.engine.compiler.entries import Entry
from verbfleet.engine.compiler.graph import ancestors
from verbfleet.engine.compiler.plan import Plan, PlanStep, PortRef
from verbfleet.engine.run.background import Background
from verbfleet.engine.run.context import RunContext
from verbfleet.engine.run.executor_client import ExecutorClient, UnsoundValue, unrepeatable
from verbfleet.engine.run.inputs import Inputs
from verbfleet.engine.run.pace import MaySend, Pace
from verbfleet.engine.run.partitioned_step import PartitionedStep, PartitionLost
from verbfleet.engine.run.partitions import split_port
from verbfleet.engine.run.schema_check import SchemaCheck, running_order
from verbfleet.engine.run.state import Proving, RunState
from verbfleet.engine.run.terminals import Terminals
from verbfleet.engine.run.workspace_files import pins_of
from verbfleet.errors import Refusal
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Progress

T = TypeVar("T")


class Run(RunState):
    """One execution. After a Refusal, `steps` and `warnings` still say how far it got."""

    def __init__(
        self,
        context: RunContext,
        plan: Plan,
        entries: Mapping[str, Entry],
        *,
        cache: Cache | None,
        prove: Proving,
        head: int | None = None,
        may_send: MaySend | None = None,
    ) -> None:
        """With `head`, only about that many rows of each file are read; such a run takes no cache.

        With `may_send`, `execute` raises HeavyPartitions where other workers could help.
        """
        super().__init__(plan, entries, prove)
        self._context = context
        self._cache = StepCache(cache, context.scope, context.settings.lease_seconds) if cache else None
        self._inputs_key = inputs_key(context.scope, entries)
        self._run_key = run_key(context.scope, plan, self._inputs_key)
        self._earlier_keys: Mapping[str, str] = {}
        self._writes = Background()
        self._pace = Pace(may_send if cache else None)
        self._executor = ExecutorClient(
            replace(context, pulse=self._pulse), plan, head=head, keep_copies=bool(cache)
        )
        self._inputs = Inputs(
            context,
            entries,
            self._executor,
            self._cache,
            self._writes,
            self._pace,
            may_write=not plan.has_adopted_code,
        )
        self._schema_check = SchemaCheck(self, self._executor)

    def execute(self, *, render: bool = True) -> JsonObject:
        """Returns the terminal outputs as a `StoredOutputs` document, or nothing without `render`."""
        try:
            with self._executor, self._writes:
                inputs, earlier = self._read([self._inputs_key, self._run_key])
                self._admit_inputs(inputs)
                self._earlier_keys = earlier["keys"] if earlier else {}
                self._obtain_steps()
                self._writes.wait()
                return self._outputs(earlier) if render else {}
        except Refusal as refusal:
            self.failed = next((d.get("step_id") for d in refusal.diagnostics), None)
            raise
        except (LookupError, TypeError, ValueError, AttributeError):
            if not self.plan.has_adopted_code:
                raise
            # Adopted code can write to the sandbox's pipe, so there a reply of any shape may arrive.
            raise Refusal("the sandbox sent a reply that makes no sense", code="sandbox_fault") from None
        finally:
            self.sandbox_level = self._executor.level
            if self._cache:
                self._cache.unlock_all()

    def _pulse(self) -> None:
        self._context.pulse()
        self._pace.check()
        if self._cache:
            self._cache.renew_locks()

    def _read(self, keys: Sequence[str]) -> list[JsonObject | None]:
        return self._cache.read(keys) if self._cache and keys else [None] * len(keys)

    def _admit_inputs(self, remembered: JsonObject | None) -> None:
        self._inputs.require_uploaded()
        if not remembered:
            self._report(0, "reading the inputs")
        self.inputs = remembered or self._inputs.read()
        self._inputs.manifests = self.inputs["manifests"]
        if self._cache and not remembered and not self.plan.has_adopted_code:
            self._writes.do(partial(self._cache.write, {self._inputs_key: self.inputs}), 0)

    def _obtain_steps(self) -> None:
        # A key is known only once the steps above have ended. An earlier run's keys spare a trip for each.
        likely = list(self._earlier_keys.values())
        fetched = dict(zip(likely, self._read(likely), strict=True))
        for done, step in enumerate(running_order(self.plan)):
            entry = self._cache and fetched.get(self._key(step))
            if entry and self.suffices(entry):
                self.found[step.step_id] = entry
                continue
            self._report(done, step.step_id)
            if step.gives_datasets:
                self._schema_check.before(step)
            self._obtain(step)
            self._free()

    def _free(self) -> None:
        """Have the sandbox drop what no step is waiting for."""
        later = [step for step in self.plan.steps.values() if step.step_id not in self.found]
        outputs = [*self.plan.terminals, *(source for step in later for source in step.wired.values())]
        entries = [port for step in later for port in step.entries if port.name in self.entries]
        manifests = [self._inputs.manifests.get(port.name) for port in entries]
        manifests += [
            (self._described(port) or {}).get("manifest") for port in outputs if port.step_id in self.found
        ]
        pins = {*pins_of(filter(None, manifests)), *(self.entries[port.name].pin for port in entries)}
        self._executor.keep_only(outputs, entries, pins)

    def _given(self, step: PlanStep) -> dict[str, Entry | JsonObject]:
        inputs: dict[str, Entry | JsonObject] = {
            port.port: self._inputs.manifests.get(port.name) or self.entries[port.name]
            for port in step.entries
            if port.name in self.entries
        }
        return inputs | {port: self._described(src) or {} for port, src in step.wired.items()}

    def _key(self, step: PlanStep) -> str:
        self.keys[step.step_id] = step_key(self._context.scope, self.plan, step.step_id, self._given(step))
        return self.keys[step.step_id]

    def _obtain(self, step: PlanStep) -> None:
        """Only one lock is awaited at a time, and none is held meanwhile, so jobs cannot deadlock."""
        key = self.keys.get(step.step_id, "")
        if self._cache is None or any(self.keys[twin] == key for twin in self.seconds):
            self._compute(step)
            return
        self._cache.lock(key, self._pulse)
        (entry,) = self._cache.read([key])
        if entry:
            self.found[step.step_id] = entry
        if entry is None:
            self._compute(step)
        elif not self.suffices(entry):
            self._compute(step, run=False)
        self._writes.do(partial(self._cache.unlock, key), 0)

    def _compute(self, step: PlanStep, *, run: bool = True) -> None:
        """Without `run`, the cache has the step's outputs, and they are only proved."""
        if split := split_port(step, self.entries):
            self._compute_partitions(step, split)
            return

        def ask() -> tuple[JsonObject, dict[str, bytes]]:
            self._hold_entries(step)
            return self._executor.step(step, run=run, prove=self.proving, describe=run and bool(self._cache))

        report, values = self._holding([*step.wired.values(), *([] if run else step.outputs)], ask)
        if differing := report.pop("differing", None):
            self._evict_from(step)
            raise unrepeatable(step, differing)
        if run:
            self.seconds[step.step_id] = float(report.pop("seconds"))
            self.found[step.step_id] = {**report, "by": self._context.worker}
        entry = self.found[step.step_id]
        entry["proved"] = report.get("proved", False)
        if self.proving:
            self.proved_now.add(step.step_id)
        if self._cache and self._may_cache(step):
            for port in step.outputs:
                if "manifest" in (stored := entry["ports"][port.port]):
                    self._writes.do(self._executor.files.storing(stored["manifest"]))
                else:
                    self._executor.held[port.name] = stored
            # The key is made anew: a parent that had to be computed again may have given another output.
            write = partial(self._cache.write, {self._key(step): entry}, values)
            self._writes.do(write, sum(map(len, values.values())))

    def _compute_partitions(self, step: PlanStep, split: str) -> None:
        def holding(ask: Callable[[], JsonObject]) -> JsonObject:
            def with_entries() -> JsonObject:
                self._hold_entries(step, but=split)
                return ask()

            try:
                return self._holding([src for port, src in step.wired.items() if port != split], with_entries)
            except PartitionLost:
                self._compute(self.plan.steps[step.wired[split].step_id])
                return holding(ask)

        cache = self._cache if self._may_cache(step) else None
        work = PartitionedStep(
            self, self._context, self._executor, self._inputs, cache, self._writes, self._pace, step, split
        )
        self.found[step.step_id] = entry = work.compute(self._given(step), holding)
        if self.proving and step.step_id in self.seconds:
            self.proved_now.add(step.step_id)
        if cache:
            self._writes.do(partial(cache.write, {self._key(step): entry}), 0)

    def _hold_entries(self, step: PlanStep, but: str | None = None) -> None:
        for port in step.entries:
            if port.name in self.entries and port.port != but:
                self._inputs.hold(port.name)

    def _holding(self, ports: Sequence[PortRef], ask: Callable[[], T]) -> T:
        """Ask with these outputs in the sandbox. One that the cache has lost or spoiled is computed again."""
        unsound: set[str] = set()
        while True:
            missing = next((port for port in ports if not self._hold(port, port.name in unsound)), None)
            try:
                if missing is None:
                    return ask()
                self._compute(self.plan.steps[missing.step_id])
            except UnsoundValue as error:
                unsound.add(str(error))

    def _hold(self, port: PortRef, unsound: bool) -> bool:
        if port.name in self._executor.held:
            return True
        stored = None if unsound else self._described(port)
        if stored and "manifest" in stored:
            return self._executor.hold_dataset(port.name, stored["manifest"])
        return bool(self._cache and stored and self._executor.hold_cached(port, stored, self._cache.values))

    def _evict_from(self, step: PlanStep) -> None:
        if self._cache:
            keys = {**self._earlier_keys, **self.keys}
            below = (s for s in keys if step.step_id in {s, *ancestors(self.plan.parents, s)})
            self._cache.evict([self._run_key, *(keys[step_id] for step_id in below)])

    def _may_cache(self, step: PlanStep) -> bool:
        """A sandbox that runs adopted code is trusted only with results that depend on that code anyway."""
        lineage = (self.plan.steps[s] for s in {step.step_id, *ancestors(self.plan.parents, step.step_id)})
        return not self.plan.has_adopted_code or any(other.contract.origin == "adopted" for other in lineage)

    def _outputs(self, earlier: JsonObject | None) -> JsonObject:
        for port in self.plan.terminals:
            if port.port_type == "dataset":
                self._store_dataset(port)
        described = {port: self._described(port) for port in self.plan.terminals}
        terminals = Terminals(self._context.scope, self._context.blobs, self._cache, described)
        if earlier and earlier["keys"] == self.keys and terminals.are_those_of(earlier):
            return dict(earlier["outputs"])
        self._report(len(self.plan.steps), "writing the outputs")
        outputs = terminals.gather(
            lambda ports, to: self._holding(ports, partial(self._executor.render, ports, to))
        )
        if all(self._described(port) == stored for port, stored in described.items()):
            terminals.remember(self._run_key, self.keys, outputs, each=not self.plan.has_adopted_code)
        return outputs

    def _store_dataset(self, port: PortRef) -> None:
        """A cached dataset's parts may be damaged, or gone: `gc` keeps only those of a job's outputs."""

        def manifest() -> JsonObject:
            return dict(self.found[port.step_id]["ports"][port.port]["manifest"])

        if not all(self._context.blobs.reuse(self._context.scope, pin) for pin in pins_of([manifest()])):
            self._holding([port], lambda: self._executor.files.storing(manifest())())

    def _described(self, port: PortRef) -> JsonObject | None:
        stored: JsonObject | None = self.found[port.step_id].get("ports", {}).get(port.port)
        return stored

    def _report(self, done: int, label: str) -> None:
        self._context.report(Progress(done=done, total=len(self.plan.steps), label=label))
