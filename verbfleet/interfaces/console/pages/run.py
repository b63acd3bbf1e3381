"""A run: its graph, beside either its results or one of its steps."""

from dataclasses import replace
from typing import Any

from verbfleet.engine.compiler.properties import node_schema
from verbfleet.interfaces.console.graph import Card, Graph
from verbfleet.interfaces.console.panel import Panel
from verbfleet.interfaces.console.past_runs import PastRun
from verbfleet.interfaces.console.previews import Preview, preview
from verbfleet.interfaces.console.rendering import duration
from verbfleet.interfaces.console.visit import Visit
from verbfleet.interfaces.exports.run import RunRecord, RunStep
from verbfleet.interfaces.exports.wording import counted
from verbfleet.schemas.contract import Contract
from verbfleet.schemas.job import Job, StepReport

PREVIEW_ROWS = 5
MAX_PREVIEWED_PARTS = 3
"""A preview of a large output reads one of its parts. The rest are a click away."""
FIRST_SHOWN = ("artifact", "dataset", "table", "records", "json", "text", "metrics", "series")
BADGES = {"run": "run", "reused": "reused", "failed": "failed", "not_run": "not run"}


def run_view(visit: Visit, job: Job) -> dict[str, Any] | None:
    if (past := PastRun.of(visit, job)) is None:
        return None
    run, at_fault = past.record, past.at_fault
    step = run.steps.get(visit.request.query_params.get("step", ""))
    cards = [
        step_card(s.report, s.contract, visit.url("jobs", job.id, step=s.id)) for s in run.steps.values()
    ]
    if not job.steps:
        badge = "crashed" if job.state == "failed" else "failed"
        cards = [
            replace(card, tone="failed", badge=badge)
            if card.step_id in at_fault
            else replace(card, tone="", badge="")
            for card in cards
        ]
    return {
        "run": run,
        "at_fault": at_fault,
        "can_preview": step and not at_fault & past.steps_up_to(step.id),
        "graph": Graph(cards, run.recipe.edges, step.id if step else None),
        "step": step,
        "panel": step and _panel(step),
        "output_previews": _previews(visit, run, step),
        "writable": [c.name for c in visit.service.connections() if c.writable and c.kind != "http"],
        "signed": visit.service.receipt(job.id) if job.receipt else None,
    }


def step_card(report: StepReport, contract: Contract | None, href: str = "") -> Card:
    timed = report.status == "run" and report.seconds is not None
    badge = BADGES[report.status] + (f" {duration(report.seconds or 0)}" if timed else "")
    if (parts := report.partitions) and parts.run and parts.reused:
        badge = f"run {parts.run:,} of {parts.run + parts.reused:,}"
    series = {port.name for port in contract.outputs if port.port_type == "series"} if contract else set()
    counts = [count for port, count in report.rows.items() if port not in series]
    rows = counted(counts[0], "row") if len(counts) == 1 else " + ".join(f"{n:,}" for n in counts[:2])
    return Card(
        report.step_id, report.node_id, report.status, badge, rows + " rows" * (len(counts) > 1), href
    )


def _panel(step: RunStep) -> Panel:
    wiring = {port: source or "an input of the run" for port, source in step.sources.items()}
    schema = node_schema(step.contract) if step.contract else {"additionalProperties": False}
    return Panel(schema | {"readOnly": True}, step.step.to_json() | {"in": wiring})


def _previews(visit: Visit, run: RunRecord, step: RunStep | None) -> dict[str, Preview | None]:
    """Of the terminal outputs: documents first, and of each type the last step's first."""
    order = list(run.steps)[::-1]
    names = sorted(
        (name for name in run.ports if step is None or name.startswith(f"{step.id}.")),
        key=lambda name: (FIRST_SHOWN.index(run.ports[name].port_type), order.index(name.partition(".")[0])),
    )
    passed_over = [name for name in names if run.ports[name].parts][MAX_PREVIEWED_PARTS:]
    passed_over += [name for name in names if run.ports[name].port_type == "series"]
    return {
        name: preview(visit.service, run.outputs, name, 1, PREVIEW_ROWS)
        if run.outputs and name not in passed_over
        else None
        for name in names
    }
