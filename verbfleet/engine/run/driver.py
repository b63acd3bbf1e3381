"""Runs a plan: takes each step from the cache, or computes it, proves it and caches it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from verbfleet.engine.cache.base import Cache
from verbfleet.engine.cache.keys import inputs_key, run_key, step_key
from verbfleet.engine.cache.steps import StepCache
from verbfleet.engine.compiler.entries import Entry, unfit_entry
from verbfleet.engine.compiler.graph import ancestors
from verbfleet.engine.compiler.plan import Plan, PlanStep, PortRef
from verbfleet.engine.run.background import Background
from verbfleet.engine.run.context import RunContext
from verbfleet.engine.run.executor_client import ExecutorClient, UnsoundValue, step_refusal
from verbfleet.engine.run.state import RunState
from verbfleet.engine.run.terminals import Terminals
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
        prove: bool,
        head: int | None = None,
    ) -> None:
        """With `head`, only about that many rows of each file are read; such a run takes no cache."""
        super().__init__(plan, entries, prove)
        self._context = context
        self._cache = StepCache(cache, context.scope, context.settings.lease_seconds) if cache else None
        self._inputs_key = inputs_key(context.scope, entries)
        self._run_key = run_key(context.scope, plan, self._inputs_key)
        self._earlier_keys: Mapping[str, str] = {}
        self._writes = Background()
        self._executor = ExecutorClient(
            plan,
            partial(context.sandbox.child, self._pulse, foreign_code=plan.has_adopted_code),
            partial(context.blobs.get, context.scope),
            {"max_bytes": context.settings.max_input_bytes, "head": head},
        )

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
        if self._cache:
            self._cache.renew_locks()

    def _read(self, keys: Sequence[str]) -> list[JsonObject | None]:
        return self._cache.read(keys) if self._cache and keys else [None] * len(keys)

    def _admit_inputs(self, remembered: JsonObject | None) -> None:
        scope = self._context.scope
        for entry in self.entries.values():
            if entry.data is None and not self._context.blobs.touch(scope, entry.pin):
                raise unfit_entry(entry.port, f"scope {scope!r} holds no blob {entry.pin}; upload it first")
        if not remembered:
            self._report(0, "reading the inputs")
        self.inputs = remembered or self._executor.read_inputs(self.entries)
        if self._cache and not remembered and not self.plan.has_adopted_code:
            self._cache.write({self._inputs_key: self.inputs})

    def _obtain_steps(self) -> None:
        # A key is known only once the steps above have ended. An earlier run's keys spare a trip for each.
        likely = list(self._earlier_keys.values())
        fetched = dict(zip(likely, self._read(likely), strict=True))
        for done, step in enumerate(self.plan.steps.values()):
            entry = self._cache and fetched.get(self._key(step))
            if entry and self._suffices(entry):
                self.found[step.step_id] = entry
                continue
            self._report(done, step.step_id)
            self._obtain(step)
            later = [other for other in self.plan.steps.values() if other.step_id not in self.found]
            self._executor.keep_only(
                [*self.plan.terminals, *(source for other in later for source in other.wired.values())],
                [port for other in later for port in other.entries],
            )

    def _key(self, step: PlanStep) -> str:
        inputs: dict[str, Entry | JsonObject] = {
            port.port: self.entries[port.name] for port in step.entries if port.name in self.entries
        }
        inputs |= {port: self.found[src.step_id]["ports"][src.port] for port, src in step.wired.items()}
        self.keys[step.step_id] = step_key(self._context.scope, self.plan, step.step_id, inputs)
        return self.keys[step.step_id]

    def _suffices(self, entry: JsonObject) -> bool:
        return bool(entry["proved"]) or not self.proving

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
        elif not self._suffices(entry):
            self._compute(step, run=False)
        self._writes.do(partial(self._cache.unlock, key), 0)

    def _compute(self, step: PlanStep, *, run: bool = True) -> None:
        """Without `run`, the cache has the step's outputs, and they are only proved."""

        def ask() -> tuple[JsonObject, dict[str, bytes]]:
            for port in step.entries:
                if port.name in self.entries:
                    self._executor.hold_entry(self.entries[port.name])
            return self._executor.step(step, run=run, prove=self.proving, describe=run and bool(self._cache))

        report, values = self._holding([*step.wired.values(), *([] if run else step.outputs)], ask)
        if differing := report.pop("differing", None):
            self._evict_from(step)
            cause = (
                f"the emitted module gave another {' and '.join(differing)}, so the result is not repeatable"
            )
            raise step_refusal(step, "equivalence_failed", cause)
        if run:
            self.seconds[step.step_id] = float(report.pop("seconds"))
            self.found[step.step_id] = {**report, "by": self._context.worker}
        entry = self.found[step.step_id]
        entry["proved"] = self.proving
        if self.proving:
            self.proved_now.add(step.step_id)
        if self._cache and self._may_cache(step):
            self._executor.held |= {port.name: entry["ports"][port.port] for port in step.outputs}
            # The key is made anew: a parent that had to be computed again may have given another output.
            write = partial(self._cache.write, {self._key(step): entry}, values)
            self._writes.do(write, sum(map(len, values.values())))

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

    def _described(self, port: PortRef) -> JsonObject | None:
        stored: JsonObject | None = self.found[port.step_id].get("ports", {}).get(port.port)
        return stored

    def _report(self, done: int, label: str) -> None:
        self._context.report(Progress(done=done, total=len(self.plan.steps), label=label))
