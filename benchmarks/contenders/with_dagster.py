"""Dagster assets, stored on disk.

Dagster does not skip a step by itself. When only the bias has changed it is told, as its users would tell
it, to materialize just the score and what lies below.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import dagster as dg

from benchmarks.contenders import Triage, steps


def start(folder: Path) -> Triage:
    given: dict[str, Any] = {}

    def asset(name: str, compute: Callable[..., Any], *parents: str) -> dg.AssetsDefinition:
        @dg.asset(name=name, ins={parent: dg.AssetIn() for parent in parents})
        def step(**inputs):  # Dagster would check annotations against the values.
            return compute(*(inputs[parent] for parent in parents))

        return step

    assets = [
        asset("events", lambda: steps.ingest(given["events"].read_text())),
        asset("checked", steps.check, "events"),
        asset("unique", steps.dedupe, "checked"),
        asset("filled", steps.impute, "unique"),
        asset("clamped", steps.clamp, "filled"),
        asset("rated", steps.error_rate, "clamped"),
        asset("standardized", steps.latency_z, "rated"),
        asset("scored", lambda rows: steps.score(rows, given["bias"]), "standardized"),
        asset("gated", steps.gate, "scored"),
        asset("teams", lambda: steps.ingest(given["owners"].read_text())),
        asset("enriched", steps.enrich, "gated", "teams"),
        asset("summary", steps.summarize, "enriched"),
        asset("report", steps.report, "summary", "gated"),
    ]
    instance = dg.DagsterInstance.local_temp(str(folder), overrides={"telemetry": {"enabled": False}})
    quiet = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}

    def triage(events: Path, owners: Path, bias: float) -> str:
        only_bias = given.get("events") == events and given["bias"] != bias
        given.update(events=events, owners=owners, bias=bias)
        selection = dg.AssetSelection.assets("scored").downstream() if only_bias else None
        result = dg.materialize(assets, instance=instance, selection=selection, run_config=quiet)
        return str(result.output_for_node("report"))

    return triage
