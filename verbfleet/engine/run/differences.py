"""What differs between two runs, and which changed step each difference descends from."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from verbfleet.engine.compiler.graph import ancestors
from verbfleet.engine.compiler.plan import PlanStep
from verbfleet.engine.run.driver import Run
from verbfleet.engine.run.first_differences import first_differences
from verbfleet.schemas.canonical import JsonObject, canonical, digest, pin_of
from verbfleet.schemas.outputs import ReadBlob, StoredOutputs, StoredPort

SHOWN_BYTES = 4096

CompareDatasets = Callable[[str, StoredPort, StoredPort], JsonObject]


def changed_steps(baseline: Run, variant: Run) -> dict[str, str]:
    """How each step differs in its node, parameters, wiring or inputs. The runs need not have run."""
    before, after = baseline.plan.steps, variant.plan.steps
    old, new = _lineages(baseline), _lineages(variant)
    gone = {old[step_id]: step_id for step_id in before if step_id not in after}
    old_names = {s: gone.pop(new[s]) for s in after if s not in before and new[s] in gone}
    changes = {}
    for step_id, step in after.items():
        if step_id in old_names:
            changes[step_id] = f"renamed from {old_names[step_id]}"
        elif step_id not in before:
            changes[step_id] = f"added ({step.contract.node_id})"
        elif found := [
            *_step_changes(before[step_id], step, old_names),
            *_other_inputs(step, baseline, variant),
        ]:
            changes[step_id] = "; ".join(found)
    return changes | {s: "removed" for s in before if s not in after and s not in old_names.values()}


def _lineages(run: Run) -> dict[str, str]:
    """Equal for two steps that do the same to the same inputs, whatever they are called."""
    found: dict[str, str] = {}
    for step_id, step in run.plan.steps.items():
        given = [run.entries[port.name].identity for port in step.entries if port.name in run.entries]
        found[step_id] = digest(
            [step.fingerprint, given, [found[src.step_id] for src in step.wired.values()]]
        )
    return found


def _step_changes(before: PlanStep, after: PlanStep, old_names: Mapping[str, str]) -> Iterator[str]:
    if before.contract.node_id != after.contract.node_id:
        yield f"node {before.contract.node_id} -> {after.contract.node_id}"
    else:
        for name in {**after.params, **before.params}:
            was, now = (canonical(step.params.get(name)).decode() for step in (before, after))
            if was != now:
                yield (
                    "another query"
                    if name == "sql" and after.contract.takes_sql
                    else f"{name} {was} -> {now}"
                )
    old, new = _feeds(before, {}), _feeds(after, old_names)
    for port in dict.fromkeys([*old, *new]):
        if old.get(port) != new.get(port):
            yield f"input {port} from {old.get(port, 'nothing')} -> {new.get(port, 'nothing')}"


def _other_inputs(step: PlanStep, baseline: Run, variant: Run) -> Iterator[str]:
    for port in step.entries:
        old, new = baseline.entries.get(port.name), variant.entries.get(port.name)
        if old and new and not old.holds_the_same_as(new):
            yield f"input {port.port}: another {'file' if new.data is None else 'value'}"


def _feeds(step: PlanStep, old_names: Mapping[str, str]) -> dict[str, str]:
    wired = {
        port: f"{old_names.get(src.step_id, src.step_id)}.{src.port}" for port, src in step.wired.items()
    }
    return wired | {entry.port: "the caller" for entry in step.entries}


@dataclass(frozen=True)
class Differences:
    """Of two finished runs."""

    baseline: Run
    variant: Run
    changed: Mapping[str, str]

    def outputs(
        self, before: StoredOutputs, after: StoredOutputs, read_blob: ReadBlob, compare: CompareDatasets
    ) -> list[JsonObject]:
        old, new = before.by_name(), after.by_name()
        return [
            {
                "output": name,
                "baseline": _shown(old.get(name)),
                "variant": _shown(new.get(name)),
                "first_difference": _first_difference(old.get(name), new.get(name), read_blob),
                "differences": first_differences(old[name], new[name], read_blob)
                if name in old and name in new
                else None,
                "caused_by": self._causes(name, appeared_or_went=name not in old or name not in new),
                **(
                    {"dataset": compare(name, old[name], new[name])}
                    if _are_datasets(old.get(name), new.get(name))
                    else {}
                ),
            }
            for name in sorted({*old, *new})
            if _content(old.get(name)) != _content(new.get(name))
        ]

    def metrics(self) -> list[JsonObject]:
        """Those of every `metrics` port that both runs have, terminal or not."""
        old, new = self.baseline.metrics, self.variant.metrics
        return [
            {"output": name, "metric": key, "baseline": a, "variant": b, "caused_by": self._causes(name)}
            for name in new
            if name in old
            for key in sorted({*old[name], *new[name]})
            if canonical(a := old[name].get(key)) != canonical(b := new[name].get(key))
        ]

    def _causes(self, name: str, appeared_or_went: bool = False) -> list[str]:
        step_id = name.partition(".")[0]
        plans = [run.plan for run in (self.baseline, self.variant) if step_id in run.plan.steps]
        related = {step_id}.union(*(ancestors(plan.parents, step_id) for plan in plans))
        if appeared_or_went:  # A port is terminal only while no step consumes it.
            steps = (step for plan in plans for step in plan.steps.values())
            related |= {
                step.step_id for step in steps if any(src.name == name for src in step.wired.values())
            }
        return [s for s, how in self.changed.items() if s in related or how == f"renamed from {step_id}"]


def _are_datasets(*sides: StoredPort | None) -> bool:
    return all(side is not None and side.port_type == "dataset" for side in sides)


def _content(stored: StoredPort | None) -> list[str] | None:
    """Equal for equal values, whether they are held inline or in parts."""
    if stored is None:
        return None
    return [part.pin for part in stored.parts] or [pin_of(canonical(stored.value))]


def _shown(stored: StoredPort | None) -> Any:
    if stored is None:
        return None
    if stored.size <= SHOWN_BYTES and not stored.parts:
        return stored.value
    return {"too_large_to_show": True, "rows": stored.rows, "size": stored.size}


def _first_difference(
    old: StoredPort | None, new: StoredPort | None, read_blob: ReadBlob
) -> JsonObject | None:
    if old is None or new is None or old.rows is None or new.rows is None:
        return None
    if "dataset" in (old.port_type, new.port_type):
        return None
    parts = zip_longest(old.read_parts(read_blob), new.read_parts(read_blob), fillvalue=b"[]")
    for index, (a, b) in enumerate(parts):
        if a != b:
            first = 1 + sum(part.rows for part in (old.parts or new.parts)[:index])
            for row, (x, y) in enumerate(zip_longest(json.loads(a), json.loads(b)), first):
                if canonical(x) != canonical(y):
                    return {"row": row, "baseline": x, "variant": y}
    return None
