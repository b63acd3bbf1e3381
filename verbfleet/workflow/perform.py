"""What every verb has in common: a checked request, verified tools, and a refusal that ends in `blocked`."""

from typing import Any

from verbfleet.engine.verification import report_faults
from verbfleet.errors import Refusal
from verbfleet.sandbox.supervisor import shortfall
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import JobWarning, Request
from verbfleet.workflow.context import Context
from verbfleet.workflow.endings import conclude
from verbfleet.workflow.resources import unverified
from verbfleet.workflow.verb import Done, Ending, Verb


def perform(verb: Verb[Any], request: JsonObject, context: Context) -> Ending:
    verification = None
    try:
        parsed = verb.request.parse(request, f"the {verb.name} request")
        if verb.needs_verified_tools:
            verification = context.resources.verification
            if verification.faults:
                raise Refusal(unverified(verification.faults), code="tools_not_verified")
            _check_supplied_report(parsed, context)
        ending = verb.perform(parsed, context)
    except Refusal as refusal:
        ending = conclude(verb, None, {}, error=refusal)
    if isinstance(ending, Done):
        findings = ending.findings
        if findings.result is not None:
            findings.view = verb.view or None
            findings.result_pin = context.storage.keep(findings.result)
        if verification:
            findings.verification = context.storage.keep_bytes(verification.body)
            findings.sandbox = findings.sandbox or verification.sandbox_level
        if findings.sandbox and (lacking := shortfall(findings.sandbox)):
            message = f"{lacking}, so built-in nodes ran in a plain process"
            findings.warnings.append(JobWarning(code="unconfined", message=message))
    return ending


def _check_supplied_report(request: Request, context: Context) -> None:
    if request.verification is None:
        return
    report = context.storage.resolve(request.verification, "verification")
    try:
        theirs, faults = report["tool_code"]["sha256"], list(report_faults(report))
    except (KeyError, TypeError, AttributeError):
        raise Refusal("verification is neither a verify-tools report nor the pin of one") from None
    ours = context.tool_code["sha256"]
    if theirs != ours:
        message = f"the verification report is for the code {theirs}, but this worker runs {ours}"
        raise Refusal(message, code="verification_mismatch")
    if faults:
        raise Refusal(
            f"the verification report did not pass: {'; '.join(faults)}", code="verification_mismatch"
        )
