import json

import jsonschema
import pytest

from tests.support.recipes import AB, DIGEST, TRIAGE, ab_variant, bundled, recipe, step
from tests.support.reference import pack_noun
from verbfleet.engine.compiler.catalog import builtin_catalog
from verbfleet.engine.compiler.mermaid import mermaid
from verbfleet.engine.compiler.plan import compile_recipe
from verbfleet.engine.compiler.recipe_schema import recipe_schema
from verbfleet.schemas.recipe import Recipe


def plan_of(document):
    return compile_recipe(Recipe.read(document), builtin_catalog())


def fingerprints(document):
    return [each.fingerprint for each in plan_of(document).steps.values()]


@pytest.mark.parametrize("recipe_id", [TRIAGE, AB, DIGEST])
def test_the_packs_recipes_compile_as_the_pack_records(recipe_id):
    noun = pack_noun(f"recipe.{recipe_id}")
    plan, recorded = plan_of(noun["recipe"]), noun["compiled_at_pin"]
    assert plan.recipe_sha256 == noun["as_stored_here"]["recipe_sha256"]
    assert list(plan.steps) == recorded["topological_order"]
    assert [port.label for port in plan.entries] == recorded["entry_inputs"]
    assert [port.label for port in plan.terminals] == recorded["terminal_outputs"]
    assert plan.warnings == []


@pytest.mark.parametrize("recipe_id", [TRIAGE, AB, DIGEST])
def test_wiring_beside_a_step_gives_the_same_plan_as_edges(recipe_id):
    assert "edges" not in bundled(recipe_id)
    assert plan_of(bundled(recipe_id)).sha256 == plan_of(pack_noun(f"recipe.{recipe_id}")["recipe"]).sha256


def test_the_earliest_declared_ready_step_goes_first():
    late = step("late", "clean.dedupe_by_key", {"rows": "b.rows"}, key_field="id")
    document = recipe(late, step("b", "ingest.csv_rows"), step("a", "ingest.csv_rows"))
    assert list(plan_of(document).steps) == ["b", "late", "a"]


def test_fingerprints_ignore_names_and_follow_changes_downstream():
    original = fingerprints(bundled(AB))
    assert fingerprints(json.loads(json.dumps(bundled(AB)).replace("score_arm", "model"))) == original
    assert [a == b for a, b in zip(original, fingerprints(ab_variant()), strict=True)] == [True] * 7 + [
        False
    ] * 5


def test_a_default_or_a_whole_float_spelled_out_is_the_same_step():
    def gate(**params):
        return fingerprints(recipe(step("gate", "filter.threshold_gate", field="x", **params)))

    assert gate() == gate(op="gte", threshold=0.5)
    assert gate(threshold=2) == gate(threshold=2.0) != gate()


def test_an_external_input_becomes_an_entry():
    join = step("join", "join.keyed_enrich", {"left_rows": "read.rows"}, key_field="id")
    plan = plan_of(recipe(step("read", "ingest.csv_rows"), join, external_inputs=["join.right_rows"]))
    assert [port.name for port in plan.entries] == ["read.raw_csv", "join.right_rows"]


def test_unused_work_earns_a_warning():
    read, alone = step("read", "ingest.csv_rows"), step("alone", "text.normalize_whitespace")
    tidy = step("tidy", "clean.dedupe_by_key", {"rows": "read.rows"}, key_field="id")
    gate = step("gate", "filter.threshold_gate", {"rows": "read.rows"}, field="x")
    found = [(warning.code, warning.step_id) for warning in plan_of(recipe(read, tidy, gate, alone)).warnings]
    assert found == [("dangling_transform", "tidy"), ("isolated_step", "alone")]
    assert plan_of(recipe(alone)).warnings == []


def test_mermaid_shows_entries_steps_and_ports():
    gate = step("end", "filter.threshold_gate", {"rows": "read.rows"}, field="x")
    tidy = step("tidy", "clean.dedupe_by_key", {"rows": "end.passed"}, key_field="id")
    lines = mermaid(plan_of(recipe(step("read", "ingest.csv_rows"), gate, tidy))).splitlines()
    assert [line.strip() for line in lines] == [
        "flowchart TD",
        's1["read<br/>ingest.csv_rows"]',
        's1_raw_csv[/"raw_csv"/] --> s1',
        's2["end<br/>filter.threshold_gate"]',
        's1 -->|"rows"| s2',
        's3["tidy<br/>clean.dedupe_by_key"]',
        's2 -->|"passed → rows"| s3',
    ]


def test_the_schema_knows_each_nodes_parameters():
    schema = recipe_schema(builtin_catalog())
    jsonschema.Draft202012Validator.check_schema(schema)
    fits = jsonschema.Draft202012Validator(schema).is_valid
    assert all(fits(bundled(recipe_id)) for recipe_id in (TRIAGE, AB, DIGEST))
    assert fits(pack_noun(f"recipe.{AB}")["recipe"])
    assert not fits(bundled(TRIAGE, latency_z={"window": 1}))
    assert not fits(bundled(TRIAGE, latency_z={"keep": "first"}))
    assert not fits(recipe(step("tidy", "clean.dedupe_by_key")))


def test_each_of_the_packs_nodes_keeps_its_ports_and_parameters():
    for listed in pack_noun("catalog")["nodes"]:
        theirs, ours = pack_noun(listed["pin"]["$pin"]), builtin_catalog()[listed["node_id"]].to_json()
        for side, keys in (("inputs", ("name", "port_type", "required")), ("outputs", ("name", "port_type"))):
            assert [[p[k] for k in keys] for p in ours[side]] == [[p[k] for k in keys] for p in theirs[side]]
        params = {param["name"]: param for param in ours["params"]}
        for param in theirs["params"]:
            found = params.pop(param["name"])
            expected = {"default": "kothar-v1"} if param.get("default_set_in_code") else {}
            for key in ("param_type", "required", "default", "min_value", "max_value", "choices"):
                assert found[key] == (param | expected).get(key), (listed["node_id"], param["name"], key)
        assert not any(added["required"] for added in params.values())
