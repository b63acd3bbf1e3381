import pytest

from tests.support.model_server import ModelServer, says
from tests.support.recipes import AB
from verbfleet import Client
from verbfleet.workflow.context import Context


@pytest.mark.parametrize("verb", ["compile-recipe", "run-recipe"])
def test_a_verb_that_asks_the_model_fails_its_no_model_check(verb, tmp_path, monkeypatch):
    catalog = Context.catalog.func

    def ask_the_model_first(context):
        context.model.draft([], {})
        return catalog(context)

    with ModelServer() as server, Client(home=tmp_path, model_url=server.url) as client:
        assert client.wait(client.submit(verb, {"recipe": AB})).checks["no-model"] == "pass"
        assert server.requests == []

        server.script(*[says({})] * 4)
        monkeypatch.setattr(Context, "catalog", property(ask_the_model_first))
        job = client.wait(client.submit(verb, {"recipe": AB}))
    assert (job.outcome, job.checks["no-model"]) == ("blocked", "fail")
