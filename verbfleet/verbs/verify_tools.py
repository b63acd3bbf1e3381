"""verify-tools: is the installed code the pinned code, and does it pass its own tests?"""

from verbfleet.errors import Refusal
from verbfleet.schemas.packs import PackStatus
from verbfleet.schemas.products import VerificationReport
from verbfleet.schemas.requests import VerifyRequest
from verbfleet.workflow.context import Context
from verbfleet.workflow.endings import conclude
from verbfleet.workflow.pack import Pack
from verbfleet.workflow.resources import unverified
from verbfleet.workflow.verb import Done, Verb


def verify_tools(request: VerifyRequest, context: Context) -> Done:
    verification = context.resources.verify(context.pulse)
    report = dict(verification.report)
    if request.run_tessera_integration:
        report["tessera_integration"] = {
            "result": "not_run",
            "evidence": "verbfleet has no Tessera integration",
        }
    modules, nodes = report["module_digests"], report["nodes"]
    results = {target["result"] for target in report["targets"]}
    counts = {
        nodes[count] for count in ("checked", "digests_matched", "contracts_matched", "self_tests_passed")
    }
    checks = {
        "code-matches": report["code_matches"] and report["working_tree_clean"],
        "modules-match": modules["matched"] == modules["checked"],
        "nodes-match": len(counts) == 1,
        "checks-pass": "fail" not in results and (report["code_matches"] or None),
    }
    error = (
        Refusal(unverified(verification.faults), code="tools_not_verified") if verification.faults else None
    )
    packs = [_verified(pack, context) for pack in context.resources.packs()]
    if faults := [
        f"the pack {pack.name}: {why}" for pack in packs if (why := pack.error or pack.nodes_error)
    ]:
        error = error or Refusal("; ".join(faults), code="tools_not_verified")
    checks["packs-pass"] = not faults
    details = {"packs": [pack.to_json() for pack in packs]}
    return conclude(VERB, report, checks, error=error, sandbox=verification.sandbox_level, details=details)


def _verified(pack: Pack, context: Context) -> PackStatus:
    status = context.resources.status_of(pack)
    if pack.measure() != pack.sha256:
        status.error = "its files have changed since this worker started; restart the worker"
    elif pack.node_source:
        status.nodes_error = context.resources.test_pack_nodes(pack.node_source).error
    return status


VERB: Verb[VerifyRequest] = Verb(
    name="verify-tools",
    summary="Check the worker's code against its pins, then run the node, recipe and sandbox self-tests.",
    request=VerifyRequest,
    product=VerificationReport,
    ready_outcome="tools_verified",
    max_elapsed_seconds=2400,
    checks={
        "report-matches-template": "The report fits its template.",
        "code-matches": "The code's digest is the pinned one, with no file added or missing.",
        "modules-match": "So is the digest of each of the compiler, the runtime and the nodes.",
        "nodes-match": "Each node has its pinned source and contract, and passes its self-tests.",
        "checks-pass": "The self-tests, the bundled recipes and the sandbox self-test pass.",
        "packs-pass": "Each pack's files have the digest in `details.packs`, and its nodes pass their tests.",
    },
    perform=verify_tools,
    view="verification",
    needs_verified_tools=False,
)
