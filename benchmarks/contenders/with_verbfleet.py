"""verbfleet with no broker and every default: sandbox, proof and signed receipt. Inputs are paths."""

import copy
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.contenders import DAILY, TOTAL, Answers, Work
from verbfleet import Client, Job
from verbfleet.engine.compiler.bundled import bundled_recipes


@cache
def triage_recipe(bias: float) -> Any:
    recipe = copy.deepcopy(bundled_recipes()["tabular-anomaly-triage"]["recipe"])
    recipe["steps"][7]["params"]["bias"] = bias
    return recipe


def triage_request(events: Any, owners: Any, bias: float) -> dict[str, Any]:
    inputs = {"ingest_events.raw_csv": events, "ingest_owners.raw_csv": owners}
    return {"recipe": triage_recipe(bias), "inputs": inputs}


def recipe_of(queries: Mapping[str, str]) -> dict[str, Any]:
    steps = [{"step_id": name, "sql": text} for name, text in queries.items()]
    return {"recipe_id": "queries", "title": "Queries", "goal": "Be timed.", "steps": steps}


class Home(Work):
    def __init__(self, folder: Path, settings: Mapping[str, Any] | None = None) -> None:
        self._folder, self._client = folder, Client(home=folder, **(settings or {}))
        self._run(recipe_of({"warm": "select 1"}), {})

    def _run(self, recipe: Mapping[str, Any], inputs: Mapping[str, Any]) -> Job:
        job = self._job = self._client.run(recipe, inputs)
        if not job.succeeded or job.warnings:
            raise RuntimeError(job.error or job.warnings)
        if job.receipt.proof == "skipped" and "proof_rows" not in job.receipt.model_extra:
            raise RuntimeError("the run was not proved")
        return job

    def _rows(self, *steps: str) -> Answers:
        return {name: self._client.to_polars(self._job, f"{name}.rows").rows() for name in steps}

    def close(self) -> None:
        self._client.close()


class Queries(Home):
    def __init__(
        self, folder: Path, tables: Mapping[str, Path], settings: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(folder, settings)
        self._tables = tables

    def write(self, queries: Mapping[str, str]) -> None:
        self._queries = queries

    def run(self) -> int:
        return sum(step.status == "run" for step in self._run(recipe_of(self._queries), self._tables).steps)

    def answers(self) -> Answers:
        return self._rows(*self._queries)

    def save(self) -> list[Path]:
        saved = self._client.save_outputs(self._job, self._folder / "saved")
        return [path for path in saved if path.suffix == ".parquet"]


class Days(Home):
    def __init__(self, folder: Path, inbox: Path) -> None:
        super().__init__(folder)
        self._inbox = inbox
        self._recipe = recipe_of(
            {"daily": DAILY.format(events="events"), "summary": TOTAL.format(daily="daily")}
        )
        self._recipe["steps"][0]["each"] = "events"

    def run(self, day: str) -> None:
        self._run(self._recipe, {"events": self._inbox})

    def answers(self) -> Answers:
        return self._rows("summary")


class Triage(Home):
    def __init__(self, folder: Path, owners: Path) -> None:
        super().__init__(folder)
        self._owners = owners

    def run(self, events: Path, bias: float) -> str:
        request = triage_request(events, self._owners, bias)
        job = self._run(request["recipe"] | {"outputs": ["render_report.report_md"]}, request["inputs"])
        return str(job.outputs["render_report"]["report_md"])
