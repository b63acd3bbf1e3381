"""review-node: the fleet rechecks a proposal, and somebody who had no hand in it decides."""

from typing import Any

from verbfleet.errors import Forbidden, NotFound, Refusal
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject, canonical, pin_of
from verbfleet.schemas.job import FollowUp
from verbfleet.schemas.proposal import MAX_FINDINGS, NodeProposal, ReviewNotes, ReviewRequest, Verdict
from verbfleet.store.database.provenance import Provenance
from verbfleet.verbs.authoring.audit import audit
from verbfleet.workflow.context import Context
from verbfleet.workflow.durable import durable
from verbfleet.workflow.endings import conclude
from verbfleet.workflow.flow import Flow
from verbfleet.workflow.verb import Done, Verb

NO_ACCEPTING_WHAT_BLOCKS = {
    "if": {"properties": {"decision": {"const": "accept"}}},
    "then": {"properties": {"findings": {"items": {"properties": {"severity": {"const": "minor"}}}}}},
}


def review_node(flow: Flow, request: ReviewRequest, context: Context) -> Done:
    provenance = Provenance(context.resources.database)
    pin = request.proposal if isinstance(request.proposal, str) else pin_of(canonical(request.proposal))
    if provenance.produced_at(context.scope, pin, "propose-node", "proposal_ready") is None:
        message = f"{clip(pin, 80)!r} is the result_pin of no ready proposal in scope {context.scope!r}"
        raise NotFound(f"proposal: {message}; send the node through propose-node", code="proposal_not_found")
    proposal = NodeProposal.parse(context.storage.fetch(pin, "proposal"), "the proposal")

    def find_authors() -> list[str]:
        return provenance.authors(context.scope, proposal.code_sha256)

    verdict, reviewer = _verdict_in(request, context)
    authors = flow.step("find the authors", find_authors)
    if verdict and (objection := _objection(reviewer, authors)):
        return conclude(VERB, None, {"independent": False}, error=objection)
    found = context.memory or flow.step("recheck", lambda: _recheck(proposal, context))
    objections: list[JsonObject] = []
    while not (verdict or found["decision"]):
        shown = flow.step("write the question", lambda: _shown(proposal, pin, found, context))
        answer = flow.ask(
            "decision",
            Verdict.model_json_schema() | NO_ACCEPTING_WHAT_BLOCKS,
            prompt=f"Read {proposal.node_id}, and decide: accept, revise or reject.",
            context=shown | {"authors": authors},
            role="review",
            not_by=authors,
            diagnostics=objections,
        )
        reviewer, authors = flow.answered_by("decision"), flow.step("find the authors", find_authors)
        if objection := _objection(reviewer, authors):  # They became an author while the job waited.
            objections = [{"code": objection.code, "message": objection.message}]
        else:
            verdict = Verdict.parse(answer, "the answer")
    return _decide(proposal, pin, found, verdict, reviewer, authors)


def _verdict_in(request: ReviewRequest, context: Context) -> tuple[Verdict | None, str | None]:
    if request.decision is None:
        if request.findings or request.notes:
            raise Refusal("findings and notes go with a decision, and the request has none")
        return None, None
    if request.decision == "accept" and any(found.severity == "blocking" for found in request.findings):
        raise Refusal("a review cannot accept with a blocking finding; decide revise or reject")
    return Verdict(decision=request.decision, findings=request.findings, notes=request.notes), context.actor


def _objection(reviewer: str | None, authors: list[str]) -> Forbidden | None:
    if reviewer is None:
        return Forbidden(
            "a review is decided by somebody with a name; give one with --as", code="reviewer_unnamed"
        )
    if reviewer in authors:
        message = f"{reviewer!r} is an author of this source, so somebody else must decide"
        return Forbidden(message, code="reviewer_is_author")
    return None


def _recheck(proposal: NodeProposal, context: Context) -> JsonObject:
    found = audit(proposal, context.resources.sandbox, context.pulse)
    return {
        "decision": found.decision,
        "findings": [finding.to_json() for finding in found.findings],
        "checks_rerun": found.checks_rerun.to_json(),
        "mutants": found.mutants,
    }


def _shown(proposal: NodeProposal, pin: str, found: JsonObject, context: Context) -> JsonObject:
    """What a reviewer needs to know."""
    shown = {"node_id", "summary", "why_needed", "spdx_license", "code_sha256", "source_code", "test_cases"}
    present = context.catalog.get(proposal.node_id)
    return {
        "proposal_ref": pin,
        "signature": proposal.contract().signature,
        **proposal.model_dump(mode="json", include=shown),
        **{key: found[key] for key in ("findings", "checks_rerun", "mutants")},
        "supersedes": present and {"code_sha256": present.code_sha256, "source_code": present.source_code},
    }


def _decide(
    proposal: NodeProposal,
    pin: str,
    found: JsonObject,
    verdict: Verdict | None,
    reviewer: str | None,
    authors: list[str],
) -> Done:
    """The sternest decision stands: no reviewer can accept over a blocking finding."""
    decisions = {found["decision"], verdict and verdict.decision}
    decision = next(choice for choice in ("reject", "revise", "accept") if choice in decisions)
    own = [finding.to_json() for finding in verdict.findings] if verdict else []
    findings = sorted([*own, *found["findings"]], key=lambda finding: finding["severity"] != "blocking")
    notes: dict[str, Any] = {
        "subject_ref": pin,
        "decision": decision,
        "findings": findings[:MAX_FINDINGS],
        "checks_rerun": found["checks_rerun"],
        "reviewer_is_author": reviewer in authors,
        "notes": verdict.notes if verdict else "The fleet's own checks decided this.",
    }
    details = {
        "node_id": proposal.node_id,
        "reviewer": reviewer,
        "authors": authors,
        "mutants": found["mutants"],
    }
    if decision == "accept":
        details["adopt"] = f"verbfleet adopt {pin_of(canonical(notes))}"
    asked = [finding["finding"] for finding in findings[:10]]
    asked += [verdict.notes] if verdict and verdict.notes else []
    revision = FollowUp(
        verb="propose-node",
        request={
            "need": "\n".join([proposal.why_needed, *asked]),
            "revises": pin_of(canonical(notes)),
        },
        reason="Mend the draft as the review asks, and propose it again.",
    )
    checks = {"independent": reviewer not in authors, "rechecked": found["checks_rerun"]["digest_recomputed"]}
    return conclude(VERB, notes, checks, details=details, next=[revision] if decision == "revise" else [])


VERB: Verb[ReviewRequest] = Verb(
    name="review-node",
    summary="Recheck a proposed node, then take the decision of somebody who is not one of its authors.",
    request=ReviewRequest,
    product=ReviewNotes,
    ready_outcome="review_ready",
    max_elapsed_seconds=2400,
    checks={
        "notes-match-template": "The notes fit their template.",
        "independent": "No author and no anonymous caller decided.",
        "rechecked": "The digest was computed again, and the test counts are the fleet's own.",
        "decision-justified": "The decision follows from the findings. The fleet cannot judge this.",
    },
    perform=durable(review_node),
    role_for=lambda request: "submit" if request.get("decision") is None else "review",
    view="review",
)
