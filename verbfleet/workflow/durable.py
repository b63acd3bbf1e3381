"""Runs a verb's function as a workflow, and signs what it did."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from verbfleet.errors import Refusal
from verbfleet.schemas.canonical import JsonObject, digest, sha256
from verbfleet.schemas.job import Findings, WorkflowReceipt
from verbfleet.store.database.jobs import job_of
from verbfleet.store.database.updates import Pause
from verbfleet.store.database.workflows.entries import StoredEntry
from verbfleet.workflow.context import Context
from verbfleet.workflow.endings import conclude
from verbfleet.workflow.flow import Flow
from verbfleet.workflow.references import marked_personal
from verbfleet.workflow.replay import Replay, Suspended
from verbfleet.workflow.verb import Done, Ending


def durable(function: Callable[[Flow, Any, Context], Done]) -> Callable[[Any, Context], Ending]:
    """The `perform` of a built-in verb that is written with `Flow`."""

    def perform(request: Any, context: Context) -> Ending:
        from importlib.metadata import version

        code = {"name": "verbfleet", "version": version("verbfleet"), "sha256": context.tool_code["sha256"]}
        return run_workflow(context, code, lambda flow: function(flow, request, context))

    return perform


def run_workflow(
    context: Context,
    pack: Mapping[str, str],
    function: Callable[[Flow], Done],
    *,
    personal_data: bool = False,
) -> Ending:
    from verbfleet.receipts.envelope import (  # Slow: securesystemslib loads boto3 if it can.
        Envelope,
        WorkflowStatement,
    )
    from verbfleet.receipts.keyring import signing_key

    # Read first, so that no effect is had for a receipt that cannot be signed.
    key = signing_key(context.resources.settings, context.store.database)
    replay, request = Replay(context), json.loads(context.claim.request)
    flow = Flow(replay, pack, personal_data=personal_data or marked_personal(request))
    ending = _ending(replay, flow, function)
    if isinstance(ending, Pause):
        return ending
    findings = ending.findings
    findings.warnings += flow.warnings
    if flow.personal_data:
        findings.details["contains_personal_data"] = True
    listed = [_listed(entry, context) for entry in replay.entries]
    receipt = WorkflowReceipt(
        verb=context.claim.verb,
        pack=dict(pack),
        request_sha256=context.storage.keep(request).removeprefix("sha256:"),
        entries_sha256=context.storage.keep(listed).removeprefix("sha256:"),
        result_sha256=digest(findings.result),
        outcome=findings.outcome or "",
    )
    receipt.envelope = Envelope.seal(WorkflowStatement(receipt), key).to_json()
    findings.workflow_receipt = receipt
    return ending


def _ending(replay: Replay, flow: Flow, function: Callable[[Flow], Done]) -> Ending:
    """What ended the attempt counts, even if the function caught it and went on."""
    outcome: Done | BaseException
    try:
        try:
            outcome = function(flow)
        except (Exception, SystemExit) as error:
            outcome = error
        if isinstance(outcome, Done):
            replay.require_all_visited("it returned")
        # Blocking would be final, and a change can be undone. For a missing node, the runner finds a worker.
        elif isinstance(outcome, Refusal) and outcome.code != "node_not_found":
            replay.require_all_visited(f"it refused the request ({outcome.message})")
    except Suspended:
        assert replay.ending is not None
    if isinstance(replay.ending, Pause):
        return replay.ending
    if isinstance(found := replay.ending or outcome, Refusal):
        return conclude(replay.context.verb, None, {}, error=found)
    if isinstance(found, BaseException):
        raise found
    return found


def _listed(entry: StoredEntry, context: Context) -> JsonObject:
    listed: JsonObject = {"name": entry.name, "kind": entry.kind, "state": entry.state}
    listed["arguments_digest"] = entry.arguments
    if entry.kind in ("call", "map"):
        rows = context.store.jobs.rows(json.loads(entry.value or "[]"))
        listed["children"] = [_child(job_of(row)) if row else None for row in rows]
    elif entry.kind in ("ask", "draft"):
        listed |= {"answer": json.loads(entry.value or "null"), "by": entry.actor}
    elif entry.value is not None:
        listed["result_digest"] = sha256(entry.value.encode())
    return listed


def _child(job: Findings) -> JsonObject:
    receipt = (
        job.receipt.to_json() if job.receipt else job.workflow_receipt and job.workflow_receipt.signed_part()
    )
    return {"outcome": job.outcome, "receipt_sha256": receipt and digest(receipt)}
