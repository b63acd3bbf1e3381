"""run-recipe: run a recipe on its inputs, and leave a receipt."""

from dataclasses import replace

from verbfleet.engine.compiler.entries import bind_entries, input_names, unread_tables
from verbfleet.engine.compiler.plan import Plan
from verbfleet.engine.run.driver import Run
from verbfleet.engine.run.pace import HeavyPartitions
from verbfleet.engine.run.workspace_files import pins_of
from verbfleet.engine.versions import engine, environment
from verbfleet.errors import Refusal
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject, compact, digest
from verbfleet.schemas.job import JobWarning, Receipt
from verbfleet.schemas.products import RunReceipt
from verbfleet.schemas.requests import RunRequest
from verbfleet.verbs.common.arguments import keep_inputs, read_inputs, read_recipe
from verbfleet.verbs.common.exchange import Exchange
from verbfleet.verbs.common.fan_out import FanOut
from verbfleet.verbs.common.signing import Signer
from verbfleet.workflow.context import Context
from verbfleet.workflow.endings import conclude
from verbfleet.workflow.verb import Ending, Verb

MAX_HEADS_BYTES = 128 << 10


def run_recipe(request: RunRequest, context: Context) -> Ending:
    storage = context.storage
    given = read_recipe(request.recipe, storage).with_overrides(request.overrides)
    plan = given.compile(context.catalog)
    if given.expected_plan(plan) not in (None, plan.sha256):
        raise Refusal("the bundled recipe does not compile to its pinned plan", code="plan_mismatch")
    recipe_ref = storage.keep_bytes(given.body)
    inputs, warnings = read_inputs(request.inputs, given, storage)
    exchange = Exchange(context)
    exchange.plan_writes(request.write, plan)
    warnings += exchange.read(inputs, use_cache=request.use_cache)
    entries = bind_entries(plan, inputs.inputs)
    if unread := unread_tables(plan, inputs.inputs):
        message = clip(f"no step reads the inputs {', '.join(unread)}", 1000)
        warnings.append(JobWarning(code="unused_input", message=message))
    signer = Signer(context)
    details = {"recipe_ref": recipe_ref, **tables_of(plan), **exchange.details}

    cache = context.resources.cache if request.use_cache and not inputs.contains_personal_data else None
    fan_out = FanOut(context, request, plan, entries)
    may_send = fan_out.may_send if request.fan_out else None
    run = Run(
        context.run_context, plan, entries, cache=cache, prove=request.verify_equivalence, may_send=may_send
    )
    run.job_ids = fan_out.job_ids
    try:
        outputs = run.execute()
    except HeavyPartitions as heavy:
        return fan_out.pause(heavy)
    except Refusal as refusal:
        checks = {"equivalent": False} if refusal.code == "equivalence_failed" else {}
        so_far: JsonObject = {
            "steps": run.steps,
            "warnings": [*warnings, *run.warnings],
            "details": details | {"inputs_ref": keep_inputs(inputs, entries, storage)},
        }
        return conclude(VERB, None, checks, error=refusal, **so_far)

    receipt = receipt_of(run, outputs, context)
    expected = given.expected_output_for(plan, inputs)
    inputs_ref = keep_inputs(inputs, entries, storage)
    envelope, pins = signer.sign(receipt, plan, inputs_ref)
    product = {
        "recipe_ref": recipe_ref,
        "inputs_ref": inputs_ref,
        "tool_code": context.tool_code,
        "plan_sha256": receipt.plan_sha256,
        "input_sha256": receipt.input_sha256,
        "output_sha256": receipt.output_sha256,
        "receipt_sha256": digest(receipt.to_json()),
        "executed_steps": receipt.executed_steps,
        "memo_hits": receipt.memo_hits,
        "llm_tokens_at_runtime": context.model.usage.total_tokens,
        "python_equivalence_verified": run.proved,
        "expected_output_sha256": expected,
        "output_matches_expected": expected and receipt.output_sha256 == expected,
        "outputs_ref": storage.keep(outputs),
        "environment": environment(),
    }
    inline, omitted = _split_outputs(outputs)
    details |= _input_tables(run)
    done = conclude(
        VERB,
        product,
        {
            "no-model": context.model.requests == 0,
            "equivalent": run.proved if request.verify_equivalence and not run.proof_rows else None,
            "expected-output": None if expected is None else receipt.output_sha256 == expected,
        },
        receipt=receipt,
        outputs=inline,
        outputs_omitted=omitted,
        steps=run.steps,
        warnings=[*warnings, *run.warnings],
        details={**details, "metrics": run.metrics, **pins, **_heads(outputs), **_column_orders(outputs)},
        sandbox=receipt.sandbox,
    )
    exchange.write(done.findings, outputs)
    return replace(done, envelope=envelope)


def receipt_of(run: Run, outputs: JsonObject, context: Context) -> Receipt:
    ports = {
        f"{s}.{port}": stored for s, by_port in outputs["ports"].items() for port, stored in by_port.items()
    }
    parts = pins_of(stored["value"] for stored in ports.values() if stored["port_type"] == "dataset")
    # Present only where they apply, so that a receipt without datasets has the keys that it always had.
    more: JsonObject = {"proof_rows": run.proof_rows, "output_parts": sorted({*parts})}
    return Receipt(
        recipe_sha256=run.plan.recipe_sha256,
        plan_sha256=run.plan.sha256,
        input_sha256=run.inputs["sha256"],
        output_sha256=outputs["sha256"],
        engine=dict(engine()),
        nodes=run.plan.node_digests,
        executed_steps=run.executed,
        memo_hits=run.reused,
        proof=run.proof,
        sandbox=run.sandbox_level or context.resources.sandbox_level,
        **{key: value for key, value in more.items() if value},
    )


def tables_of(plan: Plan) -> JsonObject:
    """What each step's query names, from which a reader that has no parser can draw the recipe's graph."""
    tables = {
        s: plan.queries[step.params["sql"]] for s, step in plan.steps.items() if step.contract.takes_sql
    }
    return {"tables": tables} if tables else {}


def _input_tables(run: Run) -> JsonObject:
    """The columns of each input that was read as a dataset."""
    manifests = run.inputs["manifests"]
    tables = {
        name: {"columns": manifests[port.name]["columns"]}
        for name, port in input_names(run.plan).items()
        if port.name in manifests
    }
    return {"input_tables": tables} if tables else {}


def _heads(outputs: JsonObject) -> JsonObject:
    """The first rows of the datasets, for a caller that has only the job. They stop at a bound in bytes."""
    heads: JsonObject = {}
    for step_id, ports in outputs["ports"].items():
        for port, stored in ports.items():
            if "head" in stored and len(compact(heads)) < MAX_HEADS_BYTES:
                heads[f"{step_id}.{port}"] = stored["head"]
    return {"heads": heads} if heads else {}


def _column_orders(outputs: JsonObject) -> JsonObject:
    """The order of the columns of the records that travel on the job, where keys are sorted."""
    orders = {
        f"{step_id}.{port}": stored["columns"]
        for step_id, ports in outputs["ports"].items()
        for port, stored in ports.items()
        if stored["port_type"] == "records" and stored.get("columns") and stored.get("value")
    }
    return {"columns": orders} if orders else {}


def _split_outputs(outputs: JsonObject) -> tuple[JsonObject, list[str]]:
    """The values that are small enough to travel on the job, and the names of the others."""
    inline: JsonObject = {}
    omitted = []
    for step_id, ports in outputs["ports"].items():
        for port, stored in ports.items():
            if "value" in stored:
                inline.setdefault(step_id, {})[port] = stored["value"]
            else:
                omitted.append(f"{step_id}.{port}")
    return inline, omitted


VERB: Verb[RunRequest] = Verb(
    name="run-recipe",
    summary="Run a recipe in the sandbox, reusing cached steps, and return its outputs with a receipt.",
    request=RunRequest,
    product=RunReceipt,
    ready_outcome="run_complete",
    max_elapsed_seconds=900,
    checks={
        "receipt-matches-template": "The product fits its template.",
        "no-model": "No model was asked.",
        "equivalent": "The emitted module gives the same outputs for every step.",
        "expected-output": "A recipe's sample inputs give the output digest recorded with them.",
    },
    perform=run_recipe,
    view="run",
)
