"""From a goal that needs a missing node to a receipt, through real workers."""

import json
import subprocess

import pytest

from tests.support.fleet import VERBFLEET, RealFleet
from tests.support.growth import TITLES, Team, slug_node, slug_recipe
from tests.support.recipes import TRIAGE


@pytest.mark.long
def test_the_whole_story(tmp_path):
    def cli(*arguments, document=None, status=0):
        done = subprocess.run(
            [*VERBFLEET, *arguments], env=real.env, input=json.dumps(document), capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    with RealFleet(tmp_path) as real:
        first = real.start_worker()
        team = Team(real.fleet)
        goal = {"goal": "Give each post a slug.", "example_inputs": {"posts": TITLES}}
        composing = team.send("compose-recipe", **goal)
        lacking = team.answer(composing, {"nodes_missing": ["Turn a title into a slug."]})
        assert lacking.outcome == "no_change"

        proposal = team.answer(team.send(lacking.next[0].verb, **lacking.next[0].request), slug_node())
        asking = proposal.next[0].request
        assert team.send("review-node", **asking, decision="accept").error.code == "reviewer_is_author"
        review = team.send("review-node", **asking)
        assert review.state == "waiting" and review.id in cli("jobs", "--waiting")
        assert team.send("run-recipe", recipe=TRIAGE).succeeded, (
            "the only slot is free while the review waits"
        )

        first.kill()
        real.start_worker("successor")
        accept = {"decision": "accept"}
        assert "may not answer" in cli("answer", review.id, "-", "--as", "author", document=accept, status=1)
        review = team.answer(review, accept, "reviewer")
        assert (review.result["decision"], review.worker) == ("accept", "successor")

        assert team.send("compile-recipe", recipe=slug_recipe()).error.code == "node_not_found"
        assert "adopted text.slugify(rows:records)" in cli("adopt", review.result_pin)
        composed = team.send("compose-recipe", **goal, draft=slug_recipe())
        run = team.send(composed.next[0].verb, **composed.next[0].request)
        assert [row["slug"] for row in run.outputs["slug"]["rows"]] == ["hello-world", "a-b"]
        assert run.receipt.nodes["text.slugify"] == proposal.result["code_sha256"]
        assert (run.receipt.sandbox, run.receipt.proof) == ("landlock+seccomp", "full")

        assert json.loads(cli("quarantine", "text.slugify", "--json"))["quarantined"]
        assert team.send("run-recipe", **composed.next[0].request).error.code == "node_governance_failed"
