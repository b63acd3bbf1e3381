"""run-batch: one recipe over many inputs, a child job each."""

from typing import Any

from verbfleet.errors import Refusal, TooLarge
from verbfleet.schemas.base import clip
from verbfleet.schemas.batch import MAX_CASES, MAX_NAME_LENGTH, BatchManifest, BatchRequest, Case
from verbfleet.schemas.job import JobWarning
from verbfleet.verbs.common.arguments import read_recipe
from verbfleet.verbs.common.children import reason_of, receipt_sha256_of
from verbfleet.workflow.context import Context
from verbfleet.workflow.endings import conclude
from verbfleet.workflow.verb import ChildJob, Done, Spawn, Verb


def run_batch(request: BatchRequest, context: Context) -> Done | Spawn:
    cases = _named(request.cases)
    return _report(list(cases), context) if context.memory else _fan_out(request, cases, context)


def _fan_out(request: BatchRequest, cases: dict[str, Any], context: Context) -> Spawn:
    """A fault in the recipe blocks the batch. Each case's inputs are left for its own job to judge."""
    given = read_recipe(request.recipe, context.storage)
    given.compile(context.catalog)
    recipe_ref = context.storage.keep_bytes(given.body)
    shared = {"recipe": recipe_ref, **request.model_dump(include={"use_cache", "verify_equivalence"})}
    # A run with null inputs would use the recipe's samples, and pass them off as this case's.
    requests = ({**shared, "inputs": {} if inputs is None else inputs} for inputs in cases.values())
    return Spawn([ChildJob("run-recipe", each) for each in requests], {"recipe_ref": recipe_ref})


def _report(names: list[str], context: Context) -> Done:
    cases = [
        Case(
            name=name,
            job_id=child.id,
            receipt_sha256=receipt_sha256_of(child),
            output_sha256=child.receipt and child.receipt.output_sha256,
            error=reason_of(child.error),
        )
        for name, child in zip(names, context.children(), strict=True)
    ]
    failed = sum(case.error is not None for case in cases)
    manifest = BatchManifest(
        recipe_ref=context.memory["recipe_ref"],
        total=len(cases),
        succeeded=len(cases) - failed,
        failed=failed,
        cases=cases,
    )
    warning = JobWarning(code="cases_failed", message=f"{failed:,} of {len(cases):,} cases failed")
    return conclude(VERB, manifest.to_json(), {}, warnings=[warning] if failed else [])


def _named(cases: dict[str, Any] | list[Any]) -> dict[str, Any]:
    if not cases:
        raise Refusal("cases is empty; give the inputs of at least one case")
    if len(cases) > MAX_CASES:
        raise TooLarge(
            f"there are {len(cases):,} cases, and a batch takes {MAX_CASES:,}; send several batches"
        )
    if isinstance(cases, list):
        return {str(number): inputs for number, inputs in enumerate(cases, 1)}
    for name in cases:
        if not 1 <= len(name) <= MAX_NAME_LENGTH:
            raise Refusal(
                f"a case's name has from 1 to {MAX_NAME_LENGTH} characters, unlike {clip(name, 60)!r}"
            )
    return cases


VERB: Verb[BatchRequest] = Verb(
    name="run-batch",
    summary="Run one recipe on many inputs, a job each, and list every case with its receipt or its failure.",
    request=BatchRequest,
    product=BatchManifest,
    ready_outcome="batch_complete",
    max_elapsed_seconds=300,
    checks={"manifest-matches-template": "The manifest fits its template."},
    perform=run_batch,
)
