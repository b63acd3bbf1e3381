import json
from dataclasses import replace

import pytest
from jsonschema import Draft202012Validator

from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.engine.compiler.catalog import builtin_catalog
from verbfleet.engine.compiler.properties import GROUPS, node_schema, step_schema

CATALOG = builtin_catalog()
STEPS = Draft202012Validator(step_schema(CATALOG.values()))


@pytest.mark.parametrize("contract", CATALOG.values(), ids=list(CATALOG))
def test_every_port_and_parameter_has_a_place_in_a_known_group(contract):
    schema = node_schema(contract)
    Draft202012Validator.check_schema(json.loads(json.dumps(schema)))
    params, ports = (schema["properties"][key]["properties"] for key in ("params", "in"))
    assert list(params) == [param.name for param in contract.params]
    assert [port["x-port-type"] for port in ports.values()] == [port.port_type for port in contract.inputs]
    assert {field["x-group"] for field in (*params.values(), *ports.values())} <= set(GROUPS)
    hidden = [name for name, field in params.items() if field.get("x-visibility") == "advanced"]
    assert hidden == [param.name for param in contract.params if param.advanced]


def test_every_bundled_step_fits_exactly_one_branch():
    for document in bundled_recipes().values():
        for step in document["recipe"]["steps"]:
            STEPS.validate(step)


@pytest.mark.parametrize(
    "change",
    [
        {"node_id": "no.such"},
        {"params": {}},
        {"params": {"key_field": "a", "keep": "middle"}},
        {"step_id": "1"},
    ],
)
def test_a_wrong_step_fits_no_branch(change):
    step = {"step_id": "once", "node_id": "clean.dedupe_by_key", "params": {"key_field": "a"}}
    assert STEPS.is_valid(step)
    assert not STEPS.is_valid(step | change)


def test_an_adopted_node_joins_the_nested_unions():
    adopted = replace(CATALOG["clean.dedupe_by_key"], node_id="geo.nearest", origin="adopted")
    schema = step_schema([*CATALOG.values(), adopted])
    category = next(branch for branch in schema["oneOf"] if branch["title"] == "geo")
    assert schema["x-discriminator"] == category["x-discriminator"] == "node_id"
    assert category["oneOf"][0]["properties"]["node_id"]["const"] == "geo.nearest"
