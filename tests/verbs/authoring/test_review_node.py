import pytest

from tests.support.growth import SLUG_SOURCE, Team, json_node, slug_node
from verbfleet.errors import Forbidden, Refusal
from verbfleet.verbs.authoring import purity

BLOCKING = [{"finding": "It drops accents.", "severity": "blocking"}]


def test_a_sound_proposal_waits_for_a_reviewer_who_is_shown_all_of_it(team):
    job = team.review(slug_node())
    shown = job.question.context
    assert (shown["source_code"], shown["findings"], shown["authors"]) == (SLUG_SOURCE, [], ["author"])
    assert shown["mutants"]["noticed"] == shown["mutants"]["tried"] > 0
    with pytest.raises(Refusal, match="does not fit"):
        team.answer(job, {"decision": "accept", "findings": BLOCKING}, "reviewer")
    job = team.answer(job, {"decision": "accept", "notes": "Reads well."}, "reviewer")
    assert (job.outcome, job.result["decision"], job.details["reviewer"]) == (
        "review_ready",
        "accept",
        "reviewer",
    )
    assert job.result["checks_rerun"] == {"digest_recomputed": True, "tests_passed": 2, "tests_failed": 0}
    assert job.details["adopt"] == f"verbfleet adopt {job.result_pin}"


def test_no_author_and_no_anonymous_caller_decides_by_request_or_by_answer(team):
    proposal = team.send("propose-node", "submitter", need="Make slugs.")
    proposal = team.answer(proposal, slug_node(source_code="def slugify(): pass"), "first")
    pin = team.answer(proposal, slug_node(), "second").result_pin
    waiting = team.send("review-node", "submitter", proposal=pin)
    for actor in ("submitter", "first", "second", None):
        job = team.send("review-node", actor, proposal=pin, decision="accept")
        assert (job.outcome, job.result, job.checks["independent"]) == ("blocked", None, "fail")
        assert job.error.code == ("reviewer_is_author" if actor else "reviewer_unnamed")
        with pytest.raises(Forbidden):
            team.answer(waiting, {"decision": "accept"}, actor)
    assert team.answer(waiting, {"decision": "accept"}, "reviewer").result["decision"] == "accept"


def test_authorship_follows_the_source_into_another_persons_proposal(team):
    respaced = SLUG_SOURCE.replace("\n", " \r\n")
    theirs = team.propose(slug_node(node_id="text.slug", source_code=respaced), "other").result_pin
    waiting = team.send("review-node", "other", proposal=theirs)
    team.propose(slug_node(), "author")
    assert team.send("review-node", proposal=theirs, decision="accept").error.code == "reviewer_is_author"
    waiting = team.answer(waiting, {"decision": "accept"}, "author")
    assert (waiting.state, waiting.question.diagnostics[0]["code"]) == ("waiting", "reviewer_is_author")


def test_only_a_proposal_that_a_job_made_in_this_scope_is_reviewed(team):
    job = team.propose(slug_node())
    forged = team.owner.put_noun({**job.result, "source_code": SLUG_SOURCE + "# more\n"})
    stranger = Team(team.fleet, "elsewhere")
    stranger.owner.put_noun(job.result)
    for caller, pin in ((team, forged), (team, "nonsense"), (stranger, job.result_pin)):
        assert caller.send("review-node", "reviewer", proposal=pin).error.code == "proposal_not_found"
    assert team.send("review-node", "reviewer", proposal=job.result).state == "waiting"


def test_a_reviewers_own_findings_are_kept(team):
    job = team.review(slug_node(), decision="revise", findings=BLOCKING)
    assert (job.result["decision"], job.result["findings"]) == ("revise", BLOCKING)
    assert "It drops accents." in job.next[0].request["need"]
    assert "cannot accept" in team.review(slug_node(), decision="accept", findings=BLOCKING).error.message


LETTERS = list("abcdefgh")
DOUBLING = "return {'value': [n * 2 + 1 for n in value if n > 0]}"


@pytest.mark.parametrize(
    ("draft", "decision", "cause"),
    [
        (
            json_node("value.append(1)\nreturn inputs", ([], [1]), ([2], [2, 1])),
            "revise",
            "changes its inputs",
        ),
        (
            json_node("return {'value': list(set(value))}", (["a"], ["a"]), (LETTERS, None)),
            "revise",
            "hash seed",
        ),
        (json_node(DOUBLING, ([], []), ([3], None)), "revise", "the tests miss 8 of 8"),
        (slug_node(source_code="# SPDX-License-Identifier: GPL-3.0\n" + SLUG_SOURCE), "reject", "GPL-3.0"),
    ],
)
def test_a_blocking_finding_decides_whatever_the_reviewer_says(team, draft, decision, cause):
    for request in ({}, {"decision": "accept"}):
        job = team.review(draft, **request)
        assert (job.outcome, job.result["decision"]) == ("review_ready", decision)
        assert (
            job.result["findings"][0]["severity"] == "blocking"
            and cause in job.result["findings"][0]["finding"]
        )


def test_a_gap_in_good_tests_is_a_minor_finding(team):
    job = team.review(json_node(DOUBLING, ([3, -1], [7]), ([1], [3])))
    assert job.question.context["findings"] == [
        {"finding": "no test notices a change at line 4: `n > 0` to `n >= 0`", "severity": "minor"}
    ]


def test_a_mutant_that_never_ends_counts_as_noticed(team):
    body = "n = 0\nwhile n != len(value):\n    n += 1\nreturn {'value': [n]}"
    job = team.review(json_node(body, ([], [0]), ([5, 6], [2])))
    assert job.question.context["mutants"] == {"tried": 4, "noticed": 3}, (
        "only `n += 2` gives these results too"
    )


def test_the_review_checks_purity_for_itself(team, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(purity, "impurities", lambda *_: [])
        pin = team.propose(slug_node(source_code="import os\n" + SLUG_SOURCE)).result_pin
    job = team.send("review-node", "reviewer", proposal=pin, decision="accept")
    assert (
        job.result["decision"] == "reject"
        and "os may not be imported" in job.result["findings"][0]["finding"]
    )
