"""Recipes for tests, and a client that runs them with no broker."""

import copy
import uuid

import jsonschema
import pytest

from tests.support.reference import pack_noun
from verbfleet import Client
from verbfleet.engine.compiler.bundled import bundled_recipes

TRIAGE, AB, DIGEST = "tabular-anomaly-triage", "ab-candidate-selection", "document-signal-digest"


def step(step_id, node_id, wiring=None, **params):
    return {"step_id": step_id, "node_id": node_id, "params": params, **({"in": wiring} if wiring else {})}


def recipe(*steps, **more):
    return {
        "recipe_id": "under-test",
        "title": "Under test",
        "goal": "Be tested.",
        "steps": list(steps),
        **more,
    }


def bundled(recipe_id, **changes):
    """A copy of a bundled recipe, with `changes` to the parameters of the steps that they name."""
    found = copy.deepcopy(bundled_recipes()[recipe_id]["recipe"])
    for each in found["steps"]:
        each["params"].update(changes.get(each["step_id"], {}))
    return found


def samples(recipe_id):
    return dict(bundled_recipes()[recipe_id]["sample_inputs"])


def ab_variant():
    return bundled(AB, score_arm_b={"weights_csv": "11.5,0.012", "bias": -2.5})


def assert_fits_template(product, template):
    jsonschema.validate(product, pack_noun(f"template.{template}")["schema"])


class ScopedClient(Client):
    """Sends each request to a scope of its own test, so that tests share a sandbox but no cached step."""

    def enter_fresh_scope(self):
        self._transport = self._transport._fleet.service(uuid.uuid4().hex)

    def perform(self, verb, **request):
        return self.wait(self.submit(verb, request), timeout=120)


@pytest.fixture(scope="session")
def standing_client(tmp_path_factory):
    with ScopedClient(home=tmp_path_factory.mktemp("home")) as found:
        yield found


@pytest.fixture
def client(standing_client):
    standing_client.enter_fresh_scope()
    return standing_client
