"""A comparison: the changed steps on the graph, and the two runs' metrics side by side."""

import json
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from verbfleet.engine.compiler.linking import LinkedRecipe
from verbfleet.interfaces.console.graph import Card, Graph
from verbfleet.interfaces.console.pages.run import step_card
from verbfleet.interfaces.console.visit import Visit
from verbfleet.interfaces.exports.wording import dataset_changes
from verbfleet.schemas.job import Job
from verbfleet.schemas.outputs import StoredOutputs
from verbfleet.schemas.recipe import Recipe


@dataclass(frozen=True)
class Pair:
    output: str
    metric: str
    baseline: Any
    variant: Any

    @property
    def change(self) -> str:
        if not all(type(value) in (int, float) for value in (self.baseline, self.variant)):
            return ""
        # In decimal, so that 0.3 - 0.1 has the digits that the reader sees, and no more.
        difference = (Decimal(repr(self.variant)) - Decimal(repr(self.baseline))).normalize()
        return f"{difference:+f}" if -9 < difference.adjusted() < 21 else f"{difference:+e}"


def comparison_view(visit: Visit, job: Job) -> dict[str, Any] | None:
    if job.result is None:
        return None
    baseline, variant = (
        LinkedRecipe.of_run(
            Recipe.read(json.loads(visit.service.noun(job.result[f"{side}_ref"]))),
            visit.catalog,
            job.details[side],
        ).recipe
        for side in ("baseline", "variant")
    )
    changes = {entry["step_id"]: entry["change"] for entry in job.result["changed_steps"]}
    removed = {step.step_id: step for step in baseline.steps if changes.get(step.step_id) == "removed"}
    cards = [_marked(step_card(s, visit.catalog.get(s.node_id)), changes.get(s.step_id)) for s in job.steps]
    cards += [Card(step.step_id, step.node_id, "removed", "removed") for step in removed.values()]
    lost = [edge for edge in baseline.edges if edge.src_step in removed or edge.dst_step in removed]
    changed = [
        Pair(m["output"], m["metric"], m["baseline"], m["variant"]) for m in job.details["changed_metrics"]
    ]
    return {
        "graph": Graph(cards, [*variant.edges, *lost]),
        "changed_metrics": changed,
        "dataset_changes": dataset_changes,
        "sampled_rows": _sampled_rows,
        "same_metrics": _unchanged(visit, job),
    }


def _sampled_rows(change: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    cells = [
        {
            **row["key"],
            "changed column": name,
            "in the baseline": before,
            "in the variant": row["variant"][name],
        }
        for row in change.get("changed", ())
        for name, before in row["baseline"].items()
    ]
    tables = {
        "First changed": cells,
        "First added": change.get("added"),
        "First removed": change.get("removed"),
    }
    return {label: rows for label, rows in tables.items() if rows}


def _marked(card: Card, change: str | None) -> Card:
    if change is None:
        return card
    word = change.partition(" ")[0]
    return replace(card, tone="changed", badge=word if word in ("added", "renamed") else "changed")


def _unchanged(visit: Visit, job: Job) -> list[Pair]:
    before, after = (
        {
            (name, metric): value
            for name, port in StoredOutputs.model_validate_json(visit.service.noun(pin)).by_name().items()
            if port.port_type == "metrics" and not port.parts
            for metric, value in port.value.items()
        }
        for pin in (job.details[side]["outputs_ref"] for side in ("baseline", "variant"))
    )
    return [
        Pair(*key, value, value) for key, value in after.items() if key in before and before[key] == value
    ]
