"""The part of a review that needs no judgment."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from verbfleet.sandbox.process import Pulse
from verbfleet.sandbox.supervisor import Sandbox
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import canonical, compact
from verbfleet.schemas.contract import Contract, code_digest
from verbfleet.schemas.proposal import ChecksRerun, Finding, NodeProposal
from verbfleet.verbs.authoring import purity
from verbfleet.verbs.authoring.mutants import Mutant, mutants
from verbfleet.verbs.authoring.node_checks import contract_faults, run_tests
from verbfleet.verbs.authoring.node_tester import Call, LimitExceeded, NodeTester, failure

OTHER_HASH_SEEDS = (1, 2, 3, 4)
"""Several hash seeds, since two seeds order a set of two items alike half of the time."""
MUTANT_SECONDS = 1.0
MUTANT_SLOWDOWN = 10
SURVIVORS_SHOWN = 6
LICENCE_TAG = "SPDX-License-Identifier:"


@dataclass
class Audit:
    checks_rerun: ChecksRerun
    findings: list[Finding] = field(default_factory=list)
    decision: Literal["revise", "reject"] | None = None
    """None when nothing blocks, and the decision is a reviewer's."""
    mutants: dict[str, int] = field(default_factory=lambda: {"tried": 0, "noticed": 0})

    def block(self, decision: Literal["revise", "reject"], faults: Iterable[str]) -> None:
        for fault in faults:
            self.findings.append(Finding(finding=clip(fault, 600), severity="blocking"))
            self.decision = self.decision or decision


def audit(proposal: NodeProposal, sandbox: Sandbox, pulse: Pulse) -> Audit:
    """Source that may not be adopted at all is rejected, and is not run. Other faults call for revision."""
    digest_holds = code_digest(proposal.source_code) == proposal.code_sha256
    found = Audit(ChecksRerun(digest_recomputed=True, tests_passed=0, tests_failed=0))
    found.block("reject", [] if digest_holds else ["code_sha256 is not the digest of the source"])
    found.block("reject", _licence_faults(proposal))
    found.block("reject", purity.impurities(proposal.source_code, proposal.function_name))
    found.block("revise", contract_faults(proposal))
    if found.decision:
        return found
    results = run_tests(proposal, sandbox, pulse)
    found.checks_rerun.tests_passed, found.checks_rerun.tests_failed = results.passed, len(results.failures)
    found.block("revise", results.failures)
    if results.failures:
        return found
    cases = list(zip(proposal.test_cases, results.calls, strict=True))
    if changing := [repr(case.name) for case, call in cases if call.mutated]:
        found.block(
            "revise", [f"the node changes its inputs or params; copy them (test {', '.join(changing)})"]
        )
    found.block("revise", _hash_seed_faults(proposal, results.calls, sandbox, pulse))
    _try_mutants(proposal, max(call.seconds for call in results.calls), sandbox, pulse, found)
    return found


def _licence_faults(proposal: NodeProposal) -> list[str]:
    tagged = (line.partition(LICENCE_TAG)[2].strip(" \t\"'") for line in proposal.source_code.splitlines())
    return [
        f"the source says that its licence is {licence}, but the proposal says {proposal.spdx_license}"
        for licence in tagged
        if licence and licence != proposal.spdx_license
    ]


def _hash_seed_faults(proposal: NodeProposal, calls: list[Call], sandbox: Sandbox, pulse: Pulse) -> list[str]:
    node = proposal.contract()
    for seed in OTHER_HASH_SEEDS:
        with NodeTester(node, sandbox, pulse, seed) as tester:
            for case, first in zip(proposal.test_cases, calls, strict=True):
                again = tester.call(case)
                if failure(node, case, again) or _rendered(node, again.outputs) != _rendered(
                    node, first.outputs
                ):
                    return [f"test {case.name!r} gives another result under another hash seed; sort each set"]
    return []


def _rendered(node: Contract, outputs: Any) -> list[bytes]:
    """In records, the order of keys is the order of columns, and so part of the result."""
    return [(compact if p.port_type == "records" else canonical)(outputs[p.name]) for p in node.outputs]


def _try_mutants(
    proposal: NodeProposal, slowest: float, sandbox: Sandbox, pulse: Pulse, found: Audit
) -> None:
    """Blocks when most mutants pass, or when the only ones noticed are those that crash."""
    seconds = MUTANT_SECONDS + MUTANT_SLOWDOWN * slowest
    with NodeTester(proposal.contract(), sandbox, pulse) as tester:
        fates = [
            (mutant, _fate(proposal, mutant, tester, seconds)) for mutant in mutants(proposal.source_code)
        ]
    missed = [mutant.change for mutant, fate in fates if fate == "passed"]
    found.mutants = {"tried": len(fates), "noticed": len(fates) - len(missed)}
    if missed and (2 * len(missed) > len(fates) or all(fate != "wrong" for _, fate in fates)):
        summary = f"the tests miss {len(missed)} of {len(fates)} simple mutations of the source"
        found.block("revise", [f"{summary}; add tests with exact values that would notice them"])
    found.findings += [
        Finding(finding=f"no test notices a change at {change}", severity="minor")
        for change in missed[:SURVIVORS_SHOWN]
    ]


def _fate(
    proposal: NodeProposal, mutant: Mutant, tester: NodeTester, seconds: float
) -> Literal["wrong", "crashed", "passed"]:
    node, crashed = proposal.contract(), False
    for case in proposal.test_cases:
        try:
            call = tester.call(case, mutant.source, seconds)
        except LimitExceeded:
            return "crashed"
        if call.error:
            crashed = True
        elif failure(node, case, call):
            return "wrong"
    return "crashed" if crashed else "passed"
