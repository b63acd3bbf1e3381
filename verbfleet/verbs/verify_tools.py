"""verify-tools: is the installed code the pinned code, and does it pass its own tests?"""

from verbfleet.errors import Refusal
from verbfleet.schemas.products import VerificationReport
from verbfleet.schemas.requests import VerifyRequest
from verbfleet.workflow.context import Context
from verbfleet.workflow.endings import conclude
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
    return conclude(VERB, report, checks, error=error, sandbox=verification.sandbox_level)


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
    },
    perform=verify_tools,
    view="verification",
    needs_verified_tools=False,
)
