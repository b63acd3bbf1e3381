"""compile-recipe: check a recipe, and say what it would run."""

from verbfleet.engine.compiler.emit import emit_module
from verbfleet.engine.compiler.entries import bind_entries, input_names
from verbfleet.engine.compiler.mermaid import mermaid
from verbfleet.engine.compiler.plan import compile_recipe
from verbfleet.errors import Refusal
from verbfleet.schemas.base import MAX_DIAGNOSTICS
from verbfleet.schemas.canonical import JsonObject, pin_of, sha256
from verbfleet.schemas.job import FollowUp
from verbfleet.schemas.products import CompileReport
from verbfleet.schemas.requests import CompileRequest
from verbfleet.verbs.common.arguments import read_recipe
from verbfleet.verbs.common.exchange import Exchange
from verbfleet.verbs.common.trial import HEAD_ROWS, try_on_head
from verbfleet.workflow.context import Context
from verbfleet.workflow.endings import conclude
from verbfleet.workflow.references import read_inputs_document
from verbfleet.workflow.verb import Done, Verb


def compile_twice(request: CompileRequest, context: Context) -> Done:
    report: JsonObject = {"recipe_ref": "inline", "tool_code": context.tool_code}
    try:
        given = read_recipe(request.recipe, context.storage)
        report |= {"recipe_ref": context.storage.keep_bytes(given.body), "recipe_sha256": sha256(given.body)}
        plan, replay = (compile_recipe(given.recipe, context.catalog) for _ in range(2))
    except Refusal as refusal:
        report |= {"valid": False, "replay_identical": False, "plan_sha256": None, "error_code": refusal.code}
        report["diagnostics"] = refusal.diagnostics[:MAX_DIAGNOSTICS]
        report["model_calls"] = context.model.requests
        return conclude(VERB, report, {"no-model": report["model_calls"] == 0}, error=refusal)

    expected = given.expected_plan(plan)
    entries = [f"{name} ({port.port_type})" for name, port in input_names(plan).items()]
    terminals = [port.label for port in plan.terminals]
    module = emit_module(plan, readers=request.emit_readers).encode() if request.emit_python else None
    report |= {
        "valid": True,
        "model_calls": context.model.requests,
        "plan_sha256": plan.sha256,
        "expected_plan_sha256": expected,
        "plan_matches_expected": expected and plan.sha256 == expected,
        "replay_identical": plan.sha256 == replay.sha256,
        "steps": len(plan.steps),
        "topological_order": list(plan.steps),
        "entry_inputs": entries[:32],
        "terminal_outputs": terminals[:64],
        "warnings": [warning.to_json() for warning in plan.warnings[:32]],
        "error_code": None,
        "diagnostics": [],
        "emitted_python_sha256": module and sha256(module),
        "emitted_python_ref": module and context.resources.blobs.put(context.scope, module),
    }
    checks = {
        "replay-identical": report["replay_identical"],
        "expected-plan": report["plan_matches_expected"],
        "no-model": report["model_calls"] == 0,
    }
    details = {
        "entry_inputs": entries,
        "terminal_outputs": terminals,
        "fingerprints": {step_id: step.fingerprint for step_id, step in plan.steps.items()},
        "mermaid": mermaid(plan),
    }
    if request.inputs is None:
        follow_up = FollowUp(
            verb="run-recipe", request={"recipe": pin_of(given.body)}, reason="Add inputs, and run it."
        )
        return conclude(VERB, report, checks, details=details, warnings=plan.warnings, next=[follow_up])
    inputs = read_inputs_document(context.storage, request.inputs)
    notes = Exchange(context).read(inputs, head=HEAD_ROWS)
    trial = try_on_head(plan, bind_entries(plan, inputs.inputs), context)
    return conclude(
        VERB,
        report,
        checks,
        error=trial.fault,
        details=details,
        warnings=[*notes, *trial.warnings],
        steps=trial.run.steps,
    )


VERB: Verb[CompileRequest] = Verb(
    name="compile-recipe",
    summary="Check a recipe and report its order, its inputs and outputs, and its standalone module.",
    request=CompileRequest,
    product=CompileReport,
    ready_outcome="compiled",
    max_elapsed_seconds=600,
    checks={
        "report-matches-template": "The report fits its template.",
        "replay-identical": "Compiling twice gives one plan.",
        "expected-plan": "A bundled recipe gives its pinned plan.",
        "no-model": "No model was asked.",
    },
    perform=compile_twice,
    view="compilation",
)
