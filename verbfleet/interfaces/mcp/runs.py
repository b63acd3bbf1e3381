"""A finished run in brief: a few rows of each output, and no digest twice."""

from typing import Any

from verbfleet.interfaces.client.charts import without_chart
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Job

SHOWN_ROWS = 5
CELL_CHARACTERS, TEXT_CHARACTERS = 120, 2000
PRODUCT_KEYS = ("receipt_sha256", "recipe_ref", "output_matches_expected")


def run_in_brief(job: Job) -> JsonObject:
    cut: dict[str, str] = {}
    outputs = {
        step_id: {port: _output(job, step_id, port, value, cut) for port, value in ports.items()}
        for step_id, ports in (job.outputs or {}).items()
    }
    product = job.result or {}
    found = {
        **job.model_dump(mode="json", include={"id", "verb", "state", "outcome", "actor", "worker"}),
        "outputs": outputs,
        "outputs_omitted": job.outputs_omitted,
        "writes": job.details.get("writes"),
        **notes_of(job),
        "steps": {status: sum(step.status == status for step in job.steps) for status in ("run", "reused")},
        "result": {key: product[key] for key in PRODUCT_KEYS if product.get(key) is not None},
        "cut": cut,
        "hint": "preview-output reads more rows, get-receipt gives the receipt, and get-job the rest.",
    }
    return {key: value for key, value in found.items() if value}


def notes_of(job: Job) -> JsonObject:
    """Each once. A file that two steps read is remarked on under both."""
    notes = [warning.message for warning in job.warnings]
    return {"notes": list(dict.fromkeys(notes))} if notes else {}


def short_cell(cell: Any) -> Any:
    return clip(cell, CELL_CHARACTERS) if isinstance(cell, str) else cell


def _output(job: Job, step_id: str, port: str, value: Any, cut: dict[str, str]) -> Any:
    def first(items: Any, count: int, unit: str, pointer: str = "") -> Any:
        if len(items) > count:
            cut[f"/outputs/{step_id}/{port}{pointer}"] = f"{count:,} of {len(items):,} {unit} are shown"
        return items[:count]

    if (head := job.details.get("heads", {}).get(f"{step_id}.{port}")) is not None:
        types = {column["name"]: column["type"] for column in value["columns"]}
        rows = [[row[name] for name in types] for row in head[:SHOWN_ROWS]]
        return {"columns": types, "rows": rows, "row_count": value["rows"]}
    value = without_chart(value)
    if isinstance(value, str):
        return first(value, TEXT_CHARACTERS, "characters")
    if isinstance(value, dict) and isinstance(value.get("rows"), list):
        return value | {"rows": first(value["rows"], SHOWN_ROWS, "items", "/rows")}
    return first(value, SHOWN_ROWS, "items") if isinstance(value, list) else value
