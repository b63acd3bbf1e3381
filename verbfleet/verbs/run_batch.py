"""run-batch: one recipe over many inputs, a child job each."""

from typing import Any

from verbfleet.errors import Refusal, TooLarge
from verbfleet.schemas.base import clip
from verbfleet.schemas.batch import MAX_CASES, MAX_NAME_LENGTH, BatchManifest, BatchRequest, Case
from verbfleet.schemas.canonical import compact
from verbfleet.verbs.common.arguments import read_recipe
from verbfleet.verbs.common.children import reason_of, receipt_sha256_of
from verbfleet.workflow.context import Context
from verbfleet.workflow.durable import durable
from verbfleet.workflow.endings import conclude
from verbfleet.workflow.flow import Flow
from verbfleet.workflow.titles import Titles
from verbfleet.workflow.verb import Done, Verb

MAX_OPEN_CASES = 1000
BYTES_PER_CASE = 270
"""Of the manifest, besides the case's name: its keys, job id and digests, or an error with no message."""


def run_batch(flow: Flow, request: BatchRequest, context: Context) -> Done:
    """A fault in the recipe blocks the batch. Each case's inputs are left for its own job to judge."""
    cases, storage = named_cases(request.cases), context.storage
    if not (context.claim.journaled or context.memory):
        # Outside the journal, so that a worker which lacks a node leaves no verdict for one that has it.
        read_recipe(request.recipe, storage).compile(context.catalog)
    spare_bytes = flow.step("check the size", lambda: _spare_bytes(list(cases), context))
    recipe_ref = flow.step(
        "keep the recipe", lambda: storage.keep_bytes(read_recipe(request.recipe, storage).body)
    )
    shared = {"recipe": recipe_ref, **request.model_dump(include={"use_cache", "verify_equivalence"})}
    # A run with null inputs would use the recipe's samples, and pass them off as this case's.
    requests = [{**shared, "inputs": {} if inputs is None else inputs} for inputs in cases.values()]
    title = Titles(context.store, context.scope).of("run-recipe", shared)
    titles = [f"Case {clip(name, 120)} of {title}" for name in cases]
    children = flow.map("cases", "run-recipe", requests, limit=MAX_OPEN_CASES, titles=titles)
    listed = [
        Case(
            name=name,
            job_id=child.id,
            receipt_sha256=receipt_sha256_of(child),
            output_sha256=child.receipt and child.receipt.output_sha256,
            error=reason_of(child.error),
        )
        for name, child in zip(cases, children, strict=True)
    ]
    reasons = [case.error for case in listed if case.error]
    for reason in reasons:
        while len(compact(reason.message)) > max(spare_bytes // len(reasons), 5):
            reason.message = clip(reason.message, max(len(reason.message) // 2, 1))
    if failed := len(reasons):
        flow.warn("cases_failed", f"{failed:,} of {len(cases):,} cases failed")
    manifest = BatchManifest(
        recipe_ref=recipe_ref, total=len(cases), succeeded=len(cases) - failed, failed=failed, cases=listed
    )
    if manifest.succeeded:
        return conclude(VERB, manifest.to_json(), {})
    message = f"every case failed. The first, {clip(listed[0].name, 60)!r}: {reasons[0].message}"
    return conclude(VERB, manifest.to_json(), {}, error=Refusal(message, code="all_cases_failed"))


def _spare_bytes(names: list[str], context: Context) -> int:
    """What the manifest has left for error messages. Refuses a batch that it could not list."""
    limit = context.resources.settings.max_request_bytes
    size = len(compact(names)) + BYTES_PER_CASE * (len(names) + 1)
    if size > limit and not context.memory:
        raise TooLarge(
            f"the manifest of {len(names):,} cases would have about {size:,} bytes, and the limit is "
            f"{limit:,} (VERBFLEET_MAX_REQUEST_BYTES); send several batches"
        )
    return limit - size


def named_cases(cases: dict[str, Any] | list[Any]) -> dict[str, Any]:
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
    perform=durable(run_batch),
    view="batch",
)
