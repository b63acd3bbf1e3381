import io

import pytest

from tests.support.growth import slug_recipe
from tests.support.recipes import TRIAGE, recipe, samples, step
from verbfleet.errors import Refusal

GOAL = "Total the sales of each region."
SALES = "region,amount\nnorth,3\nsouth,4\nnorth,5\n"


def totals(field="amount", node_id="agg.group_by"):
    summed = step("total", node_id, {"rows": "read.rows"}, group_fields=["region"], sum_fields=[field])
    return recipe(step("read", "ingest.csv_rows"), summed)


def compose(team, **request):
    return team.send("compose-recipe", **{"goal": GOAL, "example_inputs": {"sales": SALES}, **request})


def test_a_sound_draft_is_ready_and_its_next_request_runs(team):
    job = compose(team, draft=totals())
    assert (job.outcome, job.result["compile"]["attempts"]) == ("recipe_ready", 1)
    assert list(job.checks.values()) == ["pass", "pass", "pass", "not_run"]
    (follow_up,) = job.next
    run = team.send(follow_up.verb, **follow_up.request)
    assert run.receipt.plan_sha256 == job.result["compile"]["plan_sha256"]
    assert [row["amount_sum"] for row in run.outputs["total"]["rows"]] == [8, 4]
    assert team.send("run-recipe", recipe=job.result_pin, inputs={"raw_csv": SALES}).outputs == run.outputs


def test_with_no_draft_and_no_model_it_waits_and_feeds_each_fault_back(team):
    job = compose(team)
    assert (job.state, job.question.diagnostics) == ("waiting", [])
    assert job.question.context["example_inputs"]["sales"]["columns"] == {
        "region": "text",
        "amount": "integer",
    }
    job = team.answer(job, totals(node_id="agg.groupby"))
    assert [(d["code"], d["suggestion"]) for d in job.question.diagnostics] == [
        ("node_not_found", "agg.group_by")
    ]
    job = team.answer(job, {"recipe": totals("amonut")})
    assert "amonut" in job.question.diagnostics[0]["message"] and job.question.context["drafts_left"] == 2
    job = team.answer(job, {"draft": {"steps": totals()["steps"]}}, actor="helper")
    assert (job.outcome, job.result["compile"]["attempts"]) == ("recipe_ready", 3)
    assert (job.result["recipe"]["goal"], job.details["authors"]) == (GOAL, ["author", "helper"])


def test_the_example_in_the_question_is_itself_a_sound_answer(team):
    job = compose(team, example_inputs={"orders": "id,total\n1,2\n"})
    assert team.answer(job, job.question.context["example"]).outcome == "recipe_ready"


def test_an_answer_that_is_no_draft_is_refused_and_costs_no_attempt(team):
    job = compose(team)
    with pytest.raises(Refusal, match="does not fit"):
        team.answer(job, {"hello": 1})
    assert team.owner.job(job.id).question.context["drafts_left"] == 4


@pytest.mark.parametrize(
    ("draft", "code", "valid"),
    [
        (totals("amonut"), "step_failed", True),
        (totals(node_id="agg.groupby"), "node_not_found", False),
        (recipe(step("a", "shape.limit", {"rows": "no such.Port"}, limit=1)), "unknown_step", None),
        ({"steps": []}, "empty_recipe", None),
        ({"steps": "all of them"}, "recipe_invalid", None),
        ("no-such-recipe", "recipe_not_found", None),
    ],
)
def test_after_the_last_attempt_the_decision_returns_to_the_requester(team, draft, code, valid):
    job = compose(team, draft=draft, max_compiles=1)
    assert (job.outcome, job.error.code) == ("blocked", code)
    assert (job.result and job.result["compile"]["valid"]) == valid


@pytest.mark.parametrize(
    ("draft", "missing"),
    [
        ({"nodes_missing": ["Make a slug."]}, "Make a slug."),
        ({"recipe": slug_recipe(), "nodes_missing": ["Make a slug."]}, "Make a slug."),
        (slug_recipe(), "text.slugify"),
    ],
)
def test_a_missing_capability_ends_in_a_request_to_propose_it(team, draft, missing):
    job = compose(team, draft=draft, max_compiles=1)
    assert (job.outcome, job.error, job.details["nodes_missing"]) == ("no_change", None, [missing])
    assert job.result is None or job.result["nodes_missing"] == [missing]
    (follow_up,) = job.next
    proposing = team.send(follow_up.verb, **follow_up.request)
    assert (proposing.verb, proposing.state) == ("propose-node", "waiting")
    assert missing in proposing.question.context["need"]


def test_slots_take_pins_and_bundled_ids(team):
    put = team.owner.put_noun
    job = compose(team, goal=put({"goal": GOAL}), example_inputs=put(samples(TRIAGE)), draft=TRIAGE)
    assert (job.outcome, job.result["goal_summary"]) == ("recipe_ready", GOAL)
    assert compose(team, draft=put(totals())).outcome == "recipe_ready"


def test_examples_reach_the_steps_that_they_are_named_for(team):
    wiring = {"top_rows": "old.rows", "bottom_rows": "new.rows"}
    draft = recipe(
        step("old", "ingest.csv_rows"), step("new", "ingest.csv_rows"), step("all", "join.stack", wiring)
    )
    upload = {"$blob": team.owner.upload(io.BytesIO(b"a\n2\n")), "format": "csv"}
    job = compose(team, draft=draft, example_inputs={"new": upload, "old": "a\n1\n"})
    assert team.send("run-recipe", **job.next[0].request).outputs["all"]["rows"] == [{"a": 1}, {"a": 2}]
    unclear = compose(team, draft=draft, example_inputs={"x": "a\n1\n", "y": "a\n2\n"})
    assert unclear.question.diagnostics[0]["code"] == "execution_input_invalid"


def test_without_examples_it_says_that_no_column_was_checked(team):
    job = compose(team, draft=totals("anything"), example_inputs=None)
    assert (job.outcome, [warning.code for warning in job.warnings]) == ("recipe_ready", ["unchecked"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"goal": "  "}, "goal is empty"),
        ({"goal": "x" * 20_001}, "longer than 20,000"),
        ({"max_compiles": 7}, "max_compiles"),
        ({"example_inputs": {"a": {"$blob": "sha256:" + "0" * 64}}}, "no blob"),
    ],
)
def test_a_bad_request_is_blocked_with_its_cause(team, change, cause):
    job = compose(team, **change)
    assert job.outcome == "blocked" and cause in job.error.message
