"""verbfleet with no broker and every default: sandbox, proof and signed receipt."""

import copy
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.contenders import Triage
from verbfleet import Client
from verbfleet.engine.compiler.bundled import bundled_recipes


@cache
def triage_recipe(bias: float) -> Any:
    recipe = copy.deepcopy(bundled_recipes()["tabular-anomaly-triage"]["recipe"])
    recipe["steps"][7]["params"]["bias"] = bias
    return recipe


def triage_request(events: Any, owners: Any, bias: float) -> dict[str, Any]:
    inputs = {"ingest_events.raw_csv": events, "ingest_owners.raw_csv": owners}
    return {"recipe": triage_recipe(bias), "inputs": inputs}


def start(folder: Path) -> Triage:
    client = Client(home=folder)

    def triage(events: Path, owners: Path, bias: float) -> str:
        job = client.run(**triage_request(events, owners, bias))
        if not job.succeeded or job.outputs is None or job.checks["equivalent"] != "pass":
            raise RuntimeError(job.error)
        return str(job.outputs["render_report"]["report_md"])

    return triage
