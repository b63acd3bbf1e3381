"""propose-node: from a need to a tested candidate node. The catalog does not change."""

import json
from collections.abc import Iterable
from typing import Any

from verbfleet.errors import NotFound, Refusal
from verbfleet.schemas.base import MAX_DIAGNOSTICS, clip
from verbfleet.schemas.canonical import JsonObject, canonical, pin_of
from verbfleet.schemas.contract import code_digest
from verbfleet.schemas.job import FollowUp, JobWarning
from verbfleet.schemas.proposal import NodeDraft, NodeProposal, ProposeRequest
from verbfleet.store.database.provenance import Provenance
from verbfleet.verbs.authoring import purity
from verbfleet.verbs.authoring.briefs import Brief, node_brief
from verbfleet.verbs.authoring.drafting import Drafting, Flawed, Revision, Rounds, diagnostics_of, read_brief
from verbfleet.verbs.authoring.node_checks import contract_faults, run_tests
from verbfleet.verbs.common.arguments import read_recipe
from verbfleet.workflow.context import Context
from verbfleet.workflow.durable import durable
from verbfleet.workflow.endings import conclude
from verbfleet.workflow.flow import Flow
from verbfleet.workflow.verb import Done, Verb

COMPUTED = ("code_sha256", "tool_code", "local_tests")
"""What the fleet finds out for itself, whatever a draft states."""


def propose_node(flow: Flow, request: ProposeRequest, context: Context) -> Done:
    def read_the_review(pin: str) -> Revision:
        return _revision(pin, context)

    revision = flow.step("read the review", read_the_review, request.revises) if request.revises else None
    return Drafting(flow, Proposing(request, context), request.max_drafts, context, revision).run(
        request.draft
    )


def _revision(pin: str, context: Context) -> Revision:
    provenance = Provenance(context.resources.database)
    if provenance.produced_at(context.scope, pin, "review-node", "review_ready") is None:
        message = f"revises: {clip(pin, 80)!r} is the result_pin of no review in scope {context.scope!r}"
        raise NotFound(message, code="review_not_found")
    review = context.storage.fetch(pin, "revises")
    proposal = NodeProposal.parse(context.storage.fetch(review["subject_ref"], "revises"), "the proposal")
    asked = [review["notes"], *(found["finding"] for found in review["findings"])]
    return Revision(
        draft={key: value for key, value in proposal.to_json().items() if key not in COMPUTED},
        asked=[{"code": "revision_asked", "message": text} for text in asked if text][:MAX_DIAGNOSTICS],
        authors=provenance.authors(context.scope, proposal.code_sha256),
    )


class Proposing:
    def __init__(self, request: ProposeRequest, context: Context) -> None:
        self._context = context
        self._need = read_brief(request.need, "need", context)
        self._task: JsonObject = {"need": self._need}
        if request.recipe_candidate is not None:
            given = read_recipe(request.recipe_candidate, context.storage, "recipe_candidate")
            self._task["recipe"] = given.recipe.to_json()

    def brief(self) -> Brief:
        return node_brief(self._task, self._context.catalog)

    def judge(self, draft: Any, rounds: Rounds) -> Done | Flawed:
        context = self._context
        if isinstance(draft, dict) and isinstance(draft.get("proposal"), dict):
            draft = draft["proposal"]
        elif isinstance(draft, dict) and draft.get("covered_by") and "source_code" not in draft:
            return conclude(VERB, None, {}, no_change=True, details={"covered_by": draft["covered_by"]})
        if isinstance(draft, dict) and isinstance(source := draft.get("source_code"), str):
            Provenance(context.resources.database).add_authors(
                context.scope, code_digest(source), rounds.authors
            )
        try:
            node = self._read(draft)
        except Refusal as fault:
            return _flawed(fault, None, {}, rounds)

        present = context.catalog.get(node.node_id)
        if present == node.contract():
            return conclude(VERB, None, {}, no_change=True, details={"covered_by": node.node_id})
        taken = present is not None and present.origin != "adopted"
        if fault_found := _refusal(
            node_id_taken=[f"{node.node_id} is a built-in node; choose another id"] if taken else [],
            source_impure=purity.impurities(node.source_code, node.function_name),
            contract_invalid=contract_faults(node),
        ):
            checks: dict[str, bool | None] = {"new-id": False} if taken else {}
            if not any(case.expected for case in node.test_cases):
                checks["exact-test"] = False
            return _flawed(fault_found, None, checks, rounds)
        return self._test(node, draft, rounds)

    def _read(self, draft: Any) -> NodeDraft:
        """From its canonical form, so that the tests see their keys in the order that a review's will."""
        if isinstance(draft, dict):
            written = {key: value for key, value in draft.items() if key not in COMPUTED}
            draft = json.loads(canonical({"why_needed": clip(self._need, 1200), **written}))
        return NodeDraft.parse(draft, "the draft", code="draft_invalid")

    def _test(self, node: NodeDraft, draft: JsonObject, rounds: Rounds) -> Done | Flawed:
        context = self._context
        results = run_tests(node, context.resources.sandbox, context.pulse)
        proposal = {
            **node.to_json(),
            "code_sha256": code_digest(node.source_code),
            "tool_code": context.tool_code,
            "local_tests": {"passed": results.passed, "failed": len(results.failures)},
        }
        supersedes = node.node_id in context.catalog
        checks = {
            "new-id": None if supersedes else True,
            "digest-recomputes": proposal["code_sha256"] == code_digest(str(proposal["source_code"])),
            "exact-test": not results.failures,
        }
        if fault := _refusal(test_failed=results.failures):
            return _flawed(fault, proposal, checks, rounds)
        warnings = [
            JobWarning(code="claim_ignored", message=f"the draft's {key} is not what the fleet found")
            for key in COMPUTED
            if draft.get(key, proposal[key]) != proposal[key]
        ]
        if supersedes:
            message = f"once adopted, this replaces the present version of {node.node_id}"
            warnings.append(JobWarning(code="supersedes", message=message))
        review = FollowUp(
            verb="review-node",
            request={"proposal": pin_of(canonical(proposal))},
            reason="Somebody who had no hand in it must decide.",
        )
        return conclude(VERB, proposal, checks, warnings=warnings, next=[review])


def _refusal(**faults_by_code: Iterable[str]) -> Refusal | None:
    found = [{"code": code, "message": fault} for code, faults in faults_by_code.items() for fault in faults]
    if not found:
        return None
    message = "; ".join(fault["message"] for fault in found[:MAX_DIAGNOSTICS])
    return Refusal(message, code=found[0]["code"], diagnostics=found[:MAX_DIAGNOSTICS])


def _flawed(
    fault: Refusal, proposal: JsonObject | None, checks: dict[str, bool | None], rounds: Rounds
) -> Flawed:
    """The model is shown no source but its own, so a person's draft goes back to a person."""
    ending = conclude(VERB, proposal, checks, error=fault)
    return Flawed(fault, ending, diagnostics_of(fault) if rounds.by_model else None)


VERB: Verb[ProposeRequest] = Verb(
    name="propose-node",
    summary="Check and test a new node in the sandbox, as a proposal for somebody else to review.",
    request=ProposeRequest,
    product=NodeProposal,
    ready_outcome="proposal_ready",
    max_elapsed_seconds=2400,
    checks={
        "proposal-matches-template": "The proposal fits its template.",
        "new-id": "No node has its id. Not run for a new version of an adopted node.",
        "digest-recomputes": "Its digest is that of its source.",
        "exact-test": "A test expects exact values, and no test fails.",
        "reusable": "Other recipes could use it. The fleet cannot judge this.",
    },
    perform=durable(propose_node),
    view="proposal",
)
