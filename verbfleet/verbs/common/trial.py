"""Tries a plan on the head of its inputs, to find a wrong column before a long run does."""

from collections.abc import Mapping
from dataclasses import dataclass

from verbfleet.engine.compiler.entries import Entry
from verbfleet.engine.compiler.plan import Plan
from verbfleet.engine.run.driver import Run
from verbfleet.errors import Refusal
from verbfleet.schemas.job import JobWarning
from verbfleet.workflow.context import Context

HEAD_ROWS = 1000


@dataclass(frozen=True)
class Trial:
    run: Run
    fault: Refusal | None
    """What is sure to stop the full run too."""
    warnings: list[JobWarning]


def try_on_head(plan: Plan, entries: Mapping[str, Entry], context: Context) -> Trial:
    run = Run(context.run_context, plan, entries, cache=None, prove=False, head=HEAD_ROWS)
    try:
        run.execute(render=False)
    except Refusal as refusal:
        if refusal.code != "gate_failed":
            return Trial(run, refusal, run.warnings)
        message = f"on the head of the inputs, {refusal.message}. The steps after it were not checked"
        stopped = JobWarning(code="unchecked", step_id=refusal.diagnostics[0]["step_id"], message=message)
        return Trial(run, None, [*run.warnings, stopped])
    return Trial(run, None, [*run.warnings, *_starved(run)])


def _starved(run: Run) -> list[JobWarning]:
    """With no rows every column name of records resolves, and a query meets no value to fail on."""
    found = []
    for step_id, step in run.plan.steps.items():
        own = [shape["rows"] for shape in run.found[step_id]["shapes"].values() if "rows" in shape]
        given = [run.inputs["entries"].get(port.name, {}).get("shape", {}) for port in step.entries]
        wired = [run.found[src.step_id]["shapes"][src.port] for src in step.wired.values()]
        if any(shape.get("rows") == 0 for shape in wired):
            what = "values" if step.gives_datasets else "columns"
            message = f"no row of the head reached step {step_id!r}, so its {what} were not checked"
        elif any(shape.get("rows") == 0 for shape in given) or (
            step.contract.category == "ingest" and own == [0]
        ):
            message = f"the input of step {step_id!r} has no rows"
        else:
            continue
        found.append(JobWarning(code="unchecked", step_id=step_id, message=message))
    return found
