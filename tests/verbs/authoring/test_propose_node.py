import hashlib

import pytest

from tests.support.growth import SLUG_SOURCE, json_node, slug_case, slug_node

CASES = slug_node()["test_cases"]
SAME = (([1], [1]), ([2], [2]))


def test_the_fleet_computes_the_digest_and_the_counts_and_believes_no_claim(team):
    job = team.propose(slug_node(code_sha256="0" * 64, local_tests={"passed": 99, "failed": 0}))
    assert (job.outcome, list(job.checks.values())) == ("proposal_ready", ["pass"] * 4 + ["not_run"])
    assert job.result["code_sha256"] == hashlib.sha256(SLUG_SOURCE.encode()).hexdigest()
    assert job.result["local_tests"] == {"passed": 2, "failed": 0}
    assert [warning.code for warning in job.warnings] == ["claim_ignored"] * 2
    assert (job.next[0].verb, job.next[0].request) == ("review-node", {"proposal": job.result_pin})
    assert "text.slugify" not in [node.node_id for node in team.owner.nodes()]


def test_a_failing_test_is_counted_whatever_the_draft_says(team):
    draft = slug_node(
        test_cases=[*CASES, slug_case("wrong", "A", "b")], local_tests={"passed": 3, "failed": 0}
    )
    job = team.propose(draft, max_drafts=1)
    assert (job.outcome, job.checks["exact-test"]) == ("blocked", "fail")
    assert job.result["local_tests"] == {"passed": 2, "failed": 1}
    assert job.error.message == """test 'wrong' failed: rows[0].slug is "a", but the test expects "b\""""
    assert team.send("review-node", "reviewer", proposal=job.result_pin).error.code == "proposal_not_found"


def test_with_no_draft_it_waits_and_its_example_passes_review(team):
    job = team.send("propose-node", need="Measure text.")
    example = job.question.context["example"]
    job = team.answer(job, {**example, "spdx_license": "GPL-3.0"})
    assert "spdx_license" in job.question.diagnostics[0]["message"]
    job = team.answer(job, {"proposal": example})
    review = team.send("review-node", "reviewer", proposal=job.result_pin, decision="accept")
    assert (review.result["decision"], review.result["findings"]) == ("accept", [])


def test_a_need_that_is_already_met_ends_in_no_change(team):
    job = team.propose({"covered_by": "shape.sort"})
    assert (job.outcome, job.details["covered_by"]) == ("no_change", "shape.sort")
    team.adopt(slug_node())
    assert team.propose(slug_node()).outcome == "no_change"


def with_param(**param):
    return slug_node(params=[*slug_node()["params"], {"name": "extra", **param}])


def with_case(**changes):
    return slug_node(test_cases=[CASES[0], {**CASES[1], **changes}])


@pytest.mark.parametrize(
    ("draft", "code", "cause"),
    [
        (slug_node(node_id="shape.sort"), "node_id_taken", "built-in"),
        (slug_node(test_cases=CASES[:1]), "draft_invalid", "test_cases"),
        (slug_node(verified=True), "draft_invalid", "unknown key 'verified'"),
        (slug_node(source_code="import os\n" + SLUG_SOURCE), "source_impure", "line 1: os may not"),
        (slug_node(outputs=slug_node()["outputs"] * 2), "contract_invalid", "2 outputs are named"),
        (with_param(param_type="int", default="3"), "contract_invalid", "its default must be a whole"),
        (with_param(param_type="int", min_value=2, max_value=1), "contract_invalid", "above max_value"),
        (with_case(params={}), "contract_invalid", "'field' is required"),
        (with_case(inputs={}), "contract_invalid", "'rows' is missing"),
        (with_case(expected={"slugs": []}), "contract_invalid", "no output 'slugs'"),
        (json_node("return inputs", ([1], None), ([2], None)), "contract_invalid", "exact value"),
        (with_case(inputs={"rows": "text"}), "test_failed", "a records port takes a list"),
        (
            json_node("return {'value': value[5]}", *SAME),
            "test_failed",
            "IndexError: list index out of range (line 4)",
        ),
        (json_node("return {'value': value, 'more': 1}", *SAME), "test_failed", 'the ports ["value"]'),
        (
            json_node("return {'value': 'text'}", ([1], "text"), ([2], None)),
            "test_failed",
            "a json port takes",
        ),
        (json_node("return {'value': [True]}", *SAME[:1], ([2], None)), "test_failed", "value[0] is true"),
        (json_node("return {'value': [float('nan')]}", *SAME), "test_failed", "not JSON"),
        (json_node("raise SystemExit(chr(0xD800))", *SAME), "test_failed", "SystemExit: ?"),
    ],
)
def test_a_faulty_draft_is_told_why(team, draft, code, cause):
    job = team.propose(draft, max_drafts=1)
    assert (job.outcome, job.error.code) == ("blocked", code)
    assert cause in job.error.message
