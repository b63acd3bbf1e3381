"""compare-runs: run a baseline and a variant in one fresh cache, and say what the change did."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from verbfleet.engine.cache.steps import PrivateCache
from verbfleet.engine.run.dataset_reader import DatasetReader
from verbfleet.engine.run.differences import Differences, changed_steps
from verbfleet.engine.run.driver import Run
from verbfleet.errors import Refusal
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.outputs import StoredOutputs, StoredPort
from verbfleet.schemas.products import Comparison
from verbfleet.schemas.requests import CompareRequest
from verbfleet.verbs.common.arguments import keep_inputs, read_inputs, read_recipe
from verbfleet.verbs.common.exchange import Exchange
from verbfleet.verbs.common.paired_inputs import bind_side, changed_inputs
from verbfleet.verbs.common.signing import Signer
from verbfleet.verbs.run_recipe import receipt_of, tables_of
from verbfleet.workflow.context import Context
from verbfleet.workflow.endings import conclude
from verbfleet.workflow.verb import Done, Verb

SIDES = ("baseline", "variant")


def compare_runs(request: CompareRequest, context: Context) -> Done:
    storage, cache = context.storage, PrivateCache()
    given, plans, runs, outputs = {}, {}, {}, {}
    for side, value in zip(SIDES, (request.baseline, request.variant), strict=True):
        with _naming(side):
            given[side] = read_recipe(value, storage)
            plans[side] = given[side].compile(context.catalog)
    shared_inputs, warnings = read_inputs(request.inputs, given["baseline"], storage)
    inputs = dict.fromkeys(SIDES, shared_inputs)
    if request.variant_inputs is not None:
        inputs["variant"], _ = read_inputs(request.variant_inputs, given["variant"], storage)
    warnings += Exchange(context).read(*inputs.values())
    for side, other in (SIDES, SIDES[::-1]):
        with _naming(side):
            entries = bind_side(plans[side], inputs[side].inputs, plans[other], inputs[other].inputs)
            runs[side] = Run(context.run_context, plans[side], entries, cache=cache, prove=True)
    baseline, variant = runs.values()

    changed = changed_steps(baseline, variant)
    if not changed:
        return conclude(VERB, None, {}, no_change=True, warnings=warnings)
    signer = Signer(context)
    for side, run in runs.items():
        with _naming(side):
            outputs[side] = run.execute()
    shared = [step_id for step_id, key in variant.keys.items() if key in baseline.keys.values()]

    differences = Differences(baseline, variant, changed)
    before, after = (StoredOutputs.model_validate(outputs[side]) for side in SIDES)
    _require_keys(request.keys, after)
    read_blob = partial(context.resources.blobs.get, context.scope)
    details: JsonObject = {
        "changed_outputs": differences.outputs(
            before, after, read_blob, partial(_compare_datasets, request, context)
        ),
        "changed_metrics": differences.metrics(),
        "changed_inputs": changed_inputs(baseline.entries, variant.entries),
    }
    for side, run in runs.items():
        receipt, inputs_ref = (
            receipt_of(run, outputs[side], context),
            keep_inputs(inputs[side], run.entries, storage),
        )
        envelope, pins = signer.sign(receipt, run.plan, inputs_ref)
        details[side] = {
            "receipt": receipt.to_json(),
            "envelope": envelope,
            **pins,
            **tables_of(run.plan),
            "inputs_ref": inputs_ref,
            "outputs_ref": storage.keep(outputs[side]),
        }
    product = {
        "baseline_ref": storage.keep_bytes(given["baseline"].body),
        "variant_ref": storage.keep_bytes(given["variant"].body),
        "tool_code": context.tool_code,
        "changed_steps": [{"step_id": s, "change": clip(change, 300)} for s, change in changed.items()][:64],
        "shared_steps": shared,
        "variant_memo_hits": variant.reused,
        "variant_executed": variant.executed,
        "baseline_output_sha256": before.sha256,
        "variant_output_sha256": after.sha256,
        "outputs_identical": before.sha256 == after.sha256,
        "equivalence_verified": [baseline.proved, variant.proved],
        "finding": clip(_finding(variant, details["changed_outputs"]), 1200),
    }
    checks = {
        "reuse-matches-fingerprints": variant.reused == shared,
        "both-equivalent": None
        if baseline.proof_rows or variant.proof_rows
        else baseline.proved and variant.proved,
    }
    warnings += [*baseline.warnings, *(w for w in variant.warnings if w not in baseline.warnings)]
    return conclude(VERB, product, checks, details=details, steps=variant.steps, warnings=warnings)


def _require_keys(keys: list[str] | dict[str, list[str]], outputs: StoredOutputs) -> None:
    datasets = {
        name: stored.types for name, stored in outputs.by_name().items() if stored.port_type == "dataset"
    }
    if isinstance(keys, dict) and (unknown := keys.keys() - datasets.keys()):
        raise Refusal(
            f"keys: {min(unknown)[:130]!r} is none of the datasets {', '.join(datasets) or '(none)'}"
        )
    if (
        isinstance(keys, list)
        and keys
        and not any(columns.keys() >= {*keys} for columns in datasets.values())
    ):
        has = "; ".join(f"{name} has {', '.join(columns)}" for name, columns in datasets.items())
        raise Refusal(
            clip(f"keys: no dataset has the columns {', '.join(keys)}; {has or 'there is none'}", 2000)
        )


def _compare_datasets(
    request: CompareRequest, context: Context, name: str, old: StoredPort, new: StoredPort
) -> JsonObject:
    keys = request.keys.get(name, []) if isinstance(request.keys, dict) else request.keys
    applies = isinstance(request.keys, dict) or {*keys} <= old.types.keys() & new.types.keys()
    with _naming(name):
        return DatasetReader(context.run_context).compare(old.value, new.value, keys if applies else ())


@contextmanager
def _naming(side: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        diagnostics = [{**diagnostic, "recipe": side} for diagnostic in refusal.diagnostics]
        raise Refusal(f"{side}: {refusal.message}", code=refusal.code, diagnostics=diagnostics) from None


def _finding(variant: Run, changed_outputs: list[JsonObject]) -> str:
    reuse = f"The variant reused {len(variant.reused)} of its {len(variant.plan.steps)} steps."
    if not changed_outputs:
        return f"{reuse} Its terminal outputs are the baseline's."
    causes = ", ".join(dict.fromkeys(step for output in changed_outputs for step in output["caused_by"]))
    return f"{reuse} Changing {causes} changed {', '.join(output['output'] for output in changed_outputs)}."


VERB: Verb[CompareRequest] = Verb(
    name="compare-runs",
    summary="Run two recipes on the same inputs, and trace each changed output to a changed step.",
    request=CompareRequest,
    product=Comparison,
    ready_outcome="comparison_ready",
    max_elapsed_seconds=1800,
    checks={
        "comparison-matches-template": "The comparison fits its template.",
        "reuse-matches-fingerprints": "The variant reused exactly the steps that both recipes share.",
        "both-equivalent": "Both runs were proved against their emitted modules.",
        "finding-supported": "A matter of judgment, left to the reader.",
    },
    perform=compare_runs,
    view="comparison",
)
