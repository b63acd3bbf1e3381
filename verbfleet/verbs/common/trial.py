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
    """With no rows every column name resolves, so such a step has shown nothing."""
    return [
        JobWarning(
            code="unchecked",
            step_id=step_id,
            message=f"no row of the head reached step {step_id!r}, so its columns were not checked",
        )
        for step_id, step in run.plan.steps.items()
        if not step.gives_datasets
        and any(run.found[src.step_id]["shapes"][src.port].get("rows") == 0 for src in step.wired.values())
    ]
