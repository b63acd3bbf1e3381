import json

import jsonschema
import pytest

from tests.support.growth import SLUG_SOURCE, Team, slug_node
from tests.support.model_server import SILENCE, ModelServer, fails, says
from tests.support.recipes import recipe, step
from tests.support.servers import eventually
from verbfleet.jobs.fleet import Fleet
from verbfleet.settings import Settings
from verbfleet.workflow.model import Model

PEOPLE = "name,email,spend\nZebulon Quux,zq@example.org,3\nYlva Frob,yf@example.org,4\n"
SECRETS = ("Zebulon", "Quux", "example.org", "Ylva")


def total(field="spend", node_id="agg.totals"):
    return recipe(
        step("people", "ingest.csv_rows"), step("sum", node_id, {"rows": "people.rows"}, sum_fields=[field])
    )


def compose(team, examples=None, **request):
    return team.send(
        "compose-recipe", goal="Total it.", example_inputs=examples or {"people": PEOPLE}, **request
    )


def last_words(request):
    return request["messages"][-1]["content"]


def test_a_wrong_draft_is_repaired_from_the_diagnostics(assisted, model):
    model.script(says(total(node_id="agg.total")), says(total("spent")), says(total()))
    job = compose(assisted)
    assert (job.outcome, job.result["compile"]["attempts"]) == ("recipe_ready", 3)
    tokens = {"prompt_tokens": 300, "completion_tokens": 30, "total_tokens": 330}
    assert job.details["model"] == {"name": "scripted", "calls": 3, **tokens}
    first, second, third = model.requests
    assert '"columns":{"name":"text","email":"text","spend":"integer"}' in last_words(first)
    assert "Did you mean 'agg.totals'?" in last_words(second)
    assert "has no column 'spent'" in last_words(third) and '"spend":"integer"' in last_words(third)
    assert (first["model"], model.authorizations[0]) == ("scripted", "Bearer key-for-the-scripted-model")
    held_to = jsonschema.Draft202012Validator(first["response_format"]["json_schema"]["schema"])
    assert held_to.is_valid(total()) and not held_to.is_valid(total(node_id="agg.total"))


def test_the_model_sees_no_value_even_where_a_fault_quotes_one(assisted, model):
    assisted.adopt(slug_node())
    model.script(says(total("name")), says(total("name")))
    job = compose(assisted, max_compiles=2)
    assert job.outcome == "blocked" and "Zebulon" in job.error.message
    sent = json.dumps(model.requests)
    assert "text.slugify(rows:records)" in sent and "failed on the example inputs" in sent
    assert not [secret for secret in (*SECRETS, "findall") if secret in sent]


@pytest.mark.parametrize(
    "examples",
    [
        {"notes": "Zebulon Quux called\nand hung up\n"},
        {"people": "Zebulon Quux,zq@example.org\nYlva Frob,yf@example.org\n"},
        {"ages": {"Zebulon": 3}},
        {"rows": [{"zq@example.org": 1, "name": "Ylva"}]},
        {"inputs": {"x": "Zebulon,Quux\nYlva,Frob\n"}, "synthetic": False, "contains_personal_data": True},
    ],
)
def test_values_that_stand_where_names_would_are_not_sent(assisted, model, examples):
    model.script(says({"nodes_missing": ["Read minds."]}))
    assert compose(assisted, examples).outcome == "no_change"
    assert not [secret for secret in SECRETS if secret in json.dumps(model.requests)]


def test_unusable_replies_cost_an_attempt_each_and_are_fed_back(assisted, model):
    fenced = f"<think>Hm.</think>Here it is:\n```json\n{json.dumps(total())}\n```"
    model.script(says("I would love to help!"), says("[1]"), says('{"steps": [', "length"), says(fenced))
    job = compose(assisted)
    assert (job.outcome, job.result["compile"]["attempts"]) == ("recipe_ready", 4)
    for request, cause in zip(
        model.requests[1:], ("not valid JSON", "not a JSON object", "cut off"), strict=True
    ):
        assert cause in last_words(request)


def test_a_model_that_never_gets_there_is_asked_only_so_often(assisted, model):
    model.script(says("x" * (2 << 20)), *[says("no")] * 5)
    job = compose(assisted, max_compiles=3)
    assert (job.outcome, job.error.code, len(model.requests)) == ("blocked", "model_reply_unusable", 3)


def test_a_busy_endpoint_is_tried_again_at_no_cost_in_attempts(assisted, model):
    model.script(fails(429, Retry_After="0"), fails(503, Retry_After="0"), says(total()))
    assert compose(assisted, max_compiles=1).outcome == "recipe_ready"


def test_an_endpoint_that_takes_no_schema_is_asked_without_one(assisted, model):
    model.script(fails(400), fails(400), fails(422), says(total()))
    assert compose(assisted).outcome == "recipe_ready"
    formats = [request.get("response_format", {}).get("type") for request in model.requests]
    assert formats == ["json_schema", "json_schema", "json_object", None]
    assert [sent["response_format"]["json_schema"]["strict"] for sent in model.requests[:2]] == [True, False]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (fails(200, '{"choices": [{"message": {"content": null, "refusal": "I cannot."}}]}'), "I cannot."),
        (says("", "content_filter"), "content_filter"),
        (fails(400, '{"error": {"code": "content_filter"}}'), "content filter"),
    ],
)
def test_a_refusal_is_not_asked_again_and_goes_to_a_person(assisted, model, reply, cause):
    model.script(reply, says(total()))
    [found] = compose(assisted).question.diagnostics
    assert (found["code"], cause in found["message"], len(model.requests)) == ("model_refused", True, 1)


@pytest.mark.parametrize("path", ["", "/", "/chat/completions"])
def test_the_endpoints_query_is_kept(model, path):
    model.script(says({}))
    assert Model(Settings(model_url=f"{model.url}{path}?api-version=1"), lambda: None).draft([], {}) == {}
    assert model.paths == ["/v1/chat/completions?api-version=1"]


@pytest.mark.parametrize(
    ("replies", "cause"),
    [
        ([fails(429, Retry_After="0")] * 3, "answered 429"),
        ([fails(401, "bad key key-for-the-scripted-model")], "answered 401: bad key [key]"),
        ([fails(200, "<html>a proxy</html>")], "not a chat completion"),
    ],
)
def test_when_the_model_fails_the_job_waits_for_a_person_and_keeps_its_count(assisted, model, replies, cause):
    model.script(says(total("spent")), *replies)
    job = compose(assisted)
    assert [found["code"] for found in job.question.diagnostics] == ["step_failed", "model_unavailable"]
    assert cause in job.question.diagnostics[1]["message"]
    job = assisted.answer(job, total())
    assert (job.result["compile"]["attempts"], job.details["model"]["total_tokens"]) == (2, 110)


def test_a_silent_endpoint_times_out(growing_home):
    with ModelServer() as server:
        server.script(SILENCE, SILENCE, SILENCE)
        with Fleet(Settings(home=growing_home, model_url=server.url, model_timeout_seconds=0.2)) as fleet:
            (outage,) = compose(Team(fleet, "silent")).question.diagnostics
    assert "did not reply within 0.2 s" in outage["message"]


def test_a_job_can_be_cancelled_while_the_model_thinks(assisted, model):
    model.script(SILENCE)
    job = assisted.owner.submit("compose-recipe", {"goal": "Total it."})
    eventually(lambda: model.requests, "the model to be asked")
    assert assisted.owner.cancel(job.id).state == "cancelled"
    assert compose(assisted, draft=total()).outcome == "recipe_ready"


def test_the_model_drafts_and_mends_a_node_but_decides_no_review(assisted, model):
    wrong = slug_node(source_code=SLUG_SOURCE.replace(".lower()", ""))
    model.script(says({"proposal": wrong}), says({"proposal": slug_node()}), says({"decision": "accept"}))
    proposal = assisted.send("propose-node", need="Make slugs.")
    assert (proposal.outcome, proposal.details["drafts"]) == ("proposal_ready", 2)
    assert "but the test expects" in last_words(model.requests[1])
    jsonschema.validate({"proposal": wrong}, model.requests[0]["response_format"]["json_schema"]["schema"])
    review = assisted.send("review-node", "reviewer", proposal=proposal.result_pin)
    assert (review.state, len(model.requests)) == ("waiting", 2)


def test_a_persons_source_is_never_sent_to_the_model(assisted, model):
    model.script()
    job = assisted.propose(slug_node(source_code=SLUG_SOURCE.replace(".lower()", "")))
    assert (job.state, model.requests) == ("waiting", [])


def test_the_model_mends_a_persons_recipe_without_seeing_what_came_with_it(assisted, model):
    stored = assisted.owner.put_noun({"name": "Ylva"})
    model.script(says({"draft": stored}), says(total()))
    job = compose(assisted, draft={"recipe": total("spent"), "sample_inputs": {"raw_csv": PEOPLE}})
    assert job.outcome == "recipe_ready" and "spent" in model.requests[0]["messages"][-2]["content"]
    assert not [secret for secret in SECRETS if secret in json.dumps(model.requests)]
