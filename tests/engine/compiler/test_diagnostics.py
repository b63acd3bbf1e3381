import dataclasses

import pytest

from tests.support.recipes import recipe, step
from tests.support.reference import pack_noun
from verbfleet.engine.compiler.catalog import builtin_catalog
from verbfleet.engine.compiler.diagnostics import REPAIRS
from verbfleet.engine.compiler.plan import compile_recipe
from verbfleet.errors import Refusal
from verbfleet.schemas.recipe import Recipe

READ = step("read", "ingest.csv_rows")


def dedupe(step_id="dedupe", source="read.rows", **params):
    return step(step_id, "clean.dedupe_by_key", source and {"rows": source}, **{"key_field": "id", **params})


def edge(source, target):
    return dict(
        zip(("src_step", "src_port", "dst_step", "dst_port"), f"{source}.{target}".split("."), strict=True)
    )


def faults(document, catalog=None):
    with pytest.raises(Refusal) as caught:
        compile_recipe(Recipe.read(document), catalog or builtin_catalog())
    assert caught.value.code == caught.value.diagnostics[0]["code"]
    return caught.value.diagnostics


JOIN = step("join", "join.keyed_enrich", {"left_rows": "read.rows"}, key_field="id")
ONE_FAULT = [
    ("empty_recipe", recipe(), {}),
    ("duplicate_step_id", recipe(READ, READ), {"step_id": "read"}),
    ("node_not_found", recipe(step("read", "ingest.csv_row"), dedupe()), {"suggestion": "ingest.csv_rows"}),
    ("node_not_found", recipe(step("read", "csv_rows")), {"suggestion": "ingest.csv_rows"}),
    ("unknown_step", recipe(READ, dedupe(source="raed.rows")), {"step_id": "dedupe", "suggestion": "read"}),
    ("port_not_found", recipe(READ, dedupe(source="read.row")), {"options": ["rows", "ingest_stats"]}),
    (
        "port_not_found",
        recipe(READ, JOIN, edges=[edge("read.rows", "join.right")]),
        {"suggestion": "right_rows"},
    ),
    ("port_type_mismatch", recipe(READ, dedupe(source="read.ingest_stats")), {"suggestion": "read.rows"}),
    ("missing_required_input", recipe(READ, JOIN), {"port": "right_rows", "options": ["read.rows"]}),
    (
        "duplicate_input_wiring",
        recipe(READ, dedupe(), edges=[edge("read.rows", "dedupe.rows")]),
        {"port": "rows"},
    ),
    ("cycle_detected", recipe(dedupe("a", "a.rows")), {"options": ["a", "a"]}),
    (
        "cycle_detected",
        recipe(dedupe("tail", "b.rows"), dedupe("a", "c.rows"), dedupe("b", "a.rows"), dedupe("c", "b.rows")),
        {"options": ["a", "b", "c", "a"]},
    ),
    (
        "invalid_external_input",
        recipe(READ, JOIN, external_inputs=["right_rows"]),
        {"suggestion": "join.right_rows"},
    ),
    (
        "conflicting_external_input",
        recipe(READ, dedupe(), external_inputs=["dedupe.rows"]),
        {"step_id": "dedupe"},
    ),
]


@pytest.mark.parametrize(("code", "document", "fields"), ONE_FAULT)
def test_one_mistake_gives_one_diagnostic(code, document, fields):
    (found,) = faults(document)
    assert found["code"] == code
    assert fields.items() <= found.items()


def test_every_repair_code_of_the_pack_is_known():
    assert set(pack_noun("method")["repair_codes"]) - set(REPAIRS) == {"execution_input_invalid"}


@pytest.mark.parametrize(
    ("node_id", "params", "said"),
    [
        ("clean.dedupe_by_key", {}, "'key_field' is required"),
        ("clean.dedupe_by_key", {"key_feild": "id"}, "Did you mean 'key_field'?"),
        ("clean.dedupe_by_key", {"key_field": None}, "must be text, not null"),
        ("clean.dedupe_by_key", {"key_field": "id", "keep": "frist"}, "Did you mean 'first'?"),
        ("feature.rolling_zscore", {"field": "x", "window": True}, "must be a whole number, not true"),
        ("feature.rolling_zscore", {"field": "x", "window": 2.5}, "must be a whole number, not 2.5"),
        ("feature.rolling_zscore", {"field": "x", "window": 1}, "at least 2, not 1"),
        ("feature.rolling_zscore", {"field": "x", "window": 501}, "at most 500, not 501"),
        ("filter.threshold_gate", {"field": "x", "threshold": 10**400}, "must be a number"),
        ("clean.impute_numeric", {"fields": ["a", 1.5]}, "must be a list of text"),
        ("text.regex_extract", {"pattern": "(open"}, "not a valid regular expression"),
        ("model.linear_risk_score", {"feature_fields": ["a"], "weights_csv": "nan"}, 'holds "nan"'),
        ("model.linear_risk_score", {"feature_fields": ["a"], "weights_csv": "1e999"}, 'holds "1e999"'),
        (
            "model.linear_risk_score",
            {"feature_fields": ["a", "b", "c"], "weights_csv": "1,2"},
            "2 values for the 3",
        ),
    ],
)
def test_a_bad_parameter_is_named_with_its_cause(node_id, params, said):
    (found,) = faults(recipe(step("only", node_id, **params)))
    assert (found["code"], found["step_id"]) == ("parameter_constraint_failed", "only")
    assert said in found["message"]


def test_independent_faults_are_reported_together_and_cycles_before_double_wiring():
    document = recipe(
        READ,
        dedupe("a", "read.rows", keep="neither"),
        dedupe("b", "a.rows"),
        dedupe("c", "c.rows"),
        step("d", "no.such_node"),
        edges=[edge("b.rows", "a.rows")],
    )
    assert [found["code"] for found in faults(document)] == [
        "node_not_found",
        "parameter_constraint_failed",
        "cycle_detected",
        "cycle_detected",
        "duplicate_input_wiring",
    ]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"quarantined": True}, "quarantined"),
        ({"spdx_license": "GPL-3.0-only"}, "licence"),
        ({"origin": "adopted", "source_code": "def other(): ..."}, "not the source that was reviewed"),
    ],
)
def test_governance_stops_a_node(change, said):
    catalog = builtin_catalog().including(
        [dataclasses.replace(builtin_catalog()["ingest.csv_rows"], **change)]
    )
    (found,) = faults(recipe(READ), catalog)
    assert found["code"] == "node_governance_failed"
    assert said in found["message"]


@pytest.mark.parametrize(
    ("document", "said"),
    [
        ([], "should be an object"),
        ({**recipe(READ), "egdes": []}, "did you mean 'edges'?"),
        (recipe({**READ, "code": "print()"}), "unknown key 'steps[0].code'"),
        (recipe(step("2nd step", "ingest.csv_rows")), "steps[0].step_id"),
        (recipe(READ, step("next", "clean.dedupe_by_key", {"rows": "read"})), "step 'next': `in` maps"),
        (recipe(*(step(f"s{n}", "ingest.csv_rows") for n in range(65))), "at most 64"),
        (recipe(READ, edges=[edge("a.b", "c.d")] * 257), "at most 256"),
    ],
)
def test_a_document_of_the_wrong_shape_is_refused(document, said):
    with pytest.raises(Refusal) as caught:
        Recipe.read(document)
    assert caught.value.code == "recipe_invalid"
    assert said in caught.value.message
