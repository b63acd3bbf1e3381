"""What a run has done so far, and how a job and a receipt report it."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Literal

from verbfleet.engine.compiler.entries import Entry
from verbfleet.engine.compiler.plan import Plan, PlanStep
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import JobWarning, Partitions, Proof, StepReport

Proving = bool | Literal["full"]
PROOF_ROWS = 10_000
"""A step on longer datasets is proved on so many of their first rows, unless the proof is to be `full`."""


class RunState:
    def __init__(self, plan: Plan, entries: Mapping[str, Entry], proving: Proving) -> None:
        self.plan = plan
        self.entries = entries
        self.proving = proving
        self.inputs: JsonObject = {}
        """The `sha256` of the entry values, and each entry's notes and shape under `entries`."""
        self.found: dict[str, JsonObject] = {}
        """Each finished step's `notes`, `shapes`, `metrics`, `by`, `proved` and, with a cache, `ports`."""
        self.keys: dict[str, str] = {}
        self.seconds: dict[str, float] = {}
        """The steps that this run computed, and how long each took."""
        self.partitions: dict[str, Partitions] = {}
        self.job_ids: Sequence[str] = [uuid.uuid4().hex]
        """Its job and that job's children. A partition that any attempt of theirs computed counts as run."""
        self.proved_now: set[str] = set()
        self.failed: str | None = None
        self.sandbox_level: str | None = None
        """None when the cache held everything, and no sandbox took part."""

    def suffices(self, entry: JsonObject) -> bool:
        """Whether a cached entry is proved as far as this run asks."""
        proved = entry["proved"]
        return not self.proving or proved is True or (bool(proved) and self.proving != "full")

    @property
    def executed(self) -> list[str]:
        return [step_id for step_id in self.plan.steps if step_id in self.seconds]

    @property
    def reused(self) -> list[str]:
        return [
            step_id for step_id in self.plan.steps if step_id in self.found and step_id not in self.seconds
        ]

    @property
    def metrics(self) -> dict[str, JsonObject]:
        """Every `metrics` output by `step.port`, consumed or not, and the numbers of each one-row dataset."""
        return {
            f"{step_id}.{port}": value
            for step_id in self.plan.steps
            for port, value in self.found[step_id]["metrics"].items()
        }

    @property
    def proved(self) -> bool:
        """Whether a proof was asked for and every step has one, from this run or an earlier one."""
        return bool(self.proving) and all(
            self.found[step_id]["proved"] is True for step_id in self.plan.steps
        )

    @property
    def proof_rows(self) -> int | None:
        """Set if some step was proved only on the heads of its inputs."""
        return PROOF_ROWS if self.proving and not self.proved else None

    @property
    def proof(self) -> Proof:
        if not self.proved:
            return "skipped"
        if not self.proved_now:
            return "remembered"
        is_whole = not any(partitions.reused for partitions in self.partitions.values())
        return "full" if is_whole and len(self.proved_now) == len(self.plan.steps) else "incremental"

    @property
    def steps(self) -> list[StepReport]:
        return [self._step_report(step) for step in self.plan.steps.values()]

    def _step_report(self, step: PlanStep) -> StepReport:
        step_id, node_id = step.step_id, step.contract.node_id
        if step_id == self.failed or step_id not in self.found:
            return StepReport(
                step_id=step_id, node_id=node_id, status="failed" if step_id == self.failed else "not_run"
            )
        entry, seconds = self.found[step_id], self.seconds.get(step_id)
        all_reused = Partitions(run=0, reused=entry["partitions"]) if "partitions" in entry else None
        return StepReport(
            step_id=step_id,
            node_id=node_id,
            status="reused" if seconds is None else "run",
            seconds=seconds and round(seconds, 6),
            rows={port: shape["rows"] for port, shape in entry["shapes"].items() if "rows" in shape},
            computed_by=entry["by"],
            partitions=self.partitions.get(step_id) or all_reused,
        )

    @property
    def warnings(self) -> list[JobWarning]:
        read = [(name.partition(".")[0], found) for name, found in self.inputs.get("entries", {}).items()]
        notes = [
            (step_id, text) for step_id, found in [*read, *self.found.items()] for text in found["notes"]
        ]
        return [*self.plan.warnings, *(JobWarning(code="note", step_id=s, message=text) for s, text in notes)]
