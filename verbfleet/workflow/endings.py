"""Builds the ending of a job that is done."""

from collections.abc import Mapping
from typing import Any

from verbfleet.errors import Refusal, VerbfleetError
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import CheckResult, Findings, JobError
from verbfleet.workflow.verb import Done, Verb

_RESULTS: dict[bool | None, CheckResult] = {True: "pass", False: "fail", None: "not_run"}


def conclude(
    verb: Verb[Any],
    product: JsonObject | None,
    checks: Mapping[str, bool | None],
    *,
    error: VerbfleetError | None = None,
    no_change: bool = False,
    **findings: Any,
) -> Done:
    """Judge the product against its template, then the job by its checks: one that fails blocks it.

    A check that is None or left out was not run. `findings` are further fields of the job.
    """
    verdicts: dict[str, bool | None] = dict.fromkeys(verb.checks) | dict(checks)
    if product is not None and verb.checks:
        template_check = next(iter(verb.checks))
        try:
            verb.product.parse(product, "the product", code="check_failed")
            verdicts[template_check] = True
        except Refusal as misfit:
            verdicts[template_check], error = False, error or misfit
    if failed := [
        f"{name} ({verb.checks[name].rstrip('.')})" for name, ok in verdicts.items() if ok is False
    ]:
        error = error or Refusal(f"a check failed: {'; '.join(failed)}", code="check_failed")
    return Done(
        Findings(
            outcome="blocked" if error else "no_change" if no_change else verb.ready_outcome,
            result=product,
            checks={name: _RESULTS[verdict] for name, verdict in verdicts.items()},
            error=JobError.of(error) if error else None,
            **findings,
        )
    )
