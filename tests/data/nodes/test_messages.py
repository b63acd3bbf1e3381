"""What nodes say when the data or the parameters are at fault, or deserve a look."""

import re

import pytest

from tests.support.node_calls import call, cells, column, port_values, run_node
from verbfleet.data.steps import GateFailure, StepFailure, collecting_notes

PAIR = [{"a": 1, "b": 2}]
GATE = {"field": "x"}

FAILURES = [
    (
        "filter.threshold_gate",
        [[{"latency_ms": 1, "id": 2}]],
        {"field": "latncy"},
        "no column 'latncy' (did you mean 'latency_ms'?); the columns are 'latency_ms', 'id'",
    ),
    ("filter.threshold_gate", [[{"a b": 1, "A_B": 2}]], {"field": "a-b"}, "any of the columns 'a b', 'A_B'"),
    ("filter.threshold_gate", [cells("1", "NA", "1,5")], GATE, "column 'x' holds '1,5' in row 3"),
    ("filter.threshold_gate", [cells(1, [2])], GATE, "holds '[2]' in row 2"),
    *(
        ("filter.threshold_gate", [cells(text)], GATE, "is not a number")
        for text in ("inf", "7E999", "3_14", "\u0661")
    ),
    ("filter.by_range", [cells(1)], GATE, "set min_value, max_value or both"),
    ("filter.by_range", [cells(1)], {**GATE, "min_value": 2, "max_value": 1}, "is above max_value"),
    ("feature.flag", [cells(1)], {**GATE, "output_field": "y"}, "set either values"),
    ("agg.group_by", [PAIR], {"group_fields": []}, "use agg.totals"),
    ("agg.group_by", [[{"count": 1}]], {"group_fields": ["count"]}, "would be named 'count'"),
    ("agg.totals", [PAIR], {"quantile_fields": ["a"], "quantiles": "95"}, "fractions from 0 to 1"),
    ("shape.rename", [PAIR], {"fields": ["a", "b"], "new_names": ["c"]}, "a name for each"),
    ("join.on_keys", [PAIR, PAIR], {"left_fields": ["a", "b"], "right_fields": ["a"]}, "equally many"),
    ("join.on_keys", [cells(1) * 8000] * 2, {"left_fields": ["x"]}, "would make 64,000,000 rows"),
    ("join.on_keys", [PAIR, cells(1)], {"left_fields": ["a"]}, "in right_rows, there is no column 'a'"),
    ("join.keyed_enrich", [cells(1), PAIR], {"key_field": "a"}, "in left_rows, there is no column 'a'"),
    (
        "validate.schema_contract",
        [[{"a": 1}, {}]],
        {"required_fields": ["a"]},
        "absent from 1 row, first from row 2",
    ),
    (
        "validate.assert_metric",
        [{"roc_auc": 1}],
        {"metric_key": "rocauc", "threshold": 0},
        "did you mean 'roc_auc'",
    ),
    (
        "validate.assert_metric",
        [{"m": None}],
        {"metric_key": "m", "threshold": 0},
        "'m' is null, not a number",
    ),
    (
        "eval.shrinkage_select",
        [{"f1": 1, "sample_count": 1}, {"f1": 1}],
        {},
        "in candidate_b, there is no metric 'sample_count'",
    ),
]
GATES = [
    (
        "validate.schema_contract",
        [PAIR],
        {"required_fields": ["a"], "min_rows": 2},
        "got 1 row, but min_rows is 2",
    ),
    (
        "validate.assert_metric",
        [{"f1": 0.7}],
        {"metric_key": "f1", "threshold": 0.8},
        "'f1' is 0.7, but must be at least 0.8",
    ),
    (
        "validate.unique",
        [cells(*"abbbbbbb")],
        {"fields": ["x"]},
        "repeats in 6 of 8 rows: row 3 ('b'), row 4 ('b'), row 5 ('b'), row 6 ('b'), row 7 ('b') and 1 more",
    ),
    (
        "validate.null_rate",
        [cells(1, None)],
        {"fields": ["x"], "max_rate": 0.25},
        "(max_rate is 0.25): row 2 (null)",
    ),
]
NOTES = [
    ("clean.dedupe_by_key", [cells("NA", "ZA", "NA")], {"key_field": "x"}, "holds 'NA' in 2 rows"),
    (
        "clean.dedupe_by_key",
        [cells("n/a", *map(str, range(200)))],
        {"key_field": "x"},
        "holds 'n/a' in 1 row",
    ),
    (
        "feature.ratio_column",
        [[{"a": 1, "b": 0}]],
        {"numerator": "a", "denominator": "b"},
        "'b' is zero in 1 row",
    ),
    (
        "feature.arithmetic",
        [cells(0)],
        {"fields": ["x", "x"], "op": "divide", "output_field": "y"},
        "null in 1 row",
    ),
    ("eval.binary_metrics", [[{"risk_score": 7, "label": 1}]], {}, "outside 0 to 1 in 1 row"),
    ("eval.binary_metrics", [[{"risk_score": 1, "label": 2}]], {}, "neither 0 nor 1 in 1 row"),
    ("eval.ranking_metrics", [[{"risk_score": 1, "label": 1}]], {}, "no negative label"),
    ("filter.by_value", [cells("Paid")], {**GATE, "values": ["paid"]}, "only in letter case"),
    ("join.on_keys", [cells(1), cells(1, 1, 1)], {"left_fields": ["x"]}, "makes 2 more rows"),
    ("join.on_keys", [cells("007"), cells(7)], {"left_fields": ["x"]}, "No row matched"),
    ("join.keyed_enrich", [cells("b", "a"), cells("b", "A")], {"key_field": "x"}, "'a' and 'A' look alike"),
    *(
        ("agg.group_by", [cells("north", None, other)], {"group_fields": ["x"]}, "so they are two groups")
        for other in ("NORTH", "north.", "north ", "\uff4eorth")
    ),
    (
        "agg.group_summary",
        [[{"k": "a", "v": 1}, {"k": "A", "v": 1}]],
        {"group_field": "k", "value_field": "v"},
        "'A' and 'a' look alike",
    ),
    ("join.stack", [PAIR, [{"a": 1}]], {}, "Only one side has 'b'"),
    ("shape.sort", [cells("9", "10", "ten")], {"fields": ["x"]}, "row 3 holds 'ten'"),
    ("format.table", [cells(1, 2)], {"max_rows": 1}, "first 1 of 2 rows"),
    (
        "agg.group_summary",
        [[{"k": None, "v": 1}, {"k": "unassigned", "v": 1}]],
        {"group_field": "k", "value_field": "v"},
        "were counted with",
    ),
    (
        "validate.assert_metric",
        [{"f1": 0.7}],
        {"metric_key": "f1", "threshold": 0.8, "strict": False},
        "must be at least",
    ),
    ("validate.range", [cells(-1)], {**GATE, "min_value": 0, "on_violation": "warn"}, "They were kept"),
]


def case_name(value):
    return value[:40] if isinstance(value, str) else ""


@pytest.mark.parametrize(("node_id", "inputs", "params", "message"), FAILURES + GATES, ids=case_name)
def test_a_failure_names_its_cause(node_id, inputs, params, message):
    with pytest.raises(StepFailure, match=re.escape(message)) as failure:
        call(node_id, *inputs, **params)
    assert isinstance(failure.value, GateFailure) == any(message == gate[-1] for gate in GATES)


@pytest.mark.parametrize(("node_id", "inputs", "params", "message"), NOTES, ids=case_name)
def test_what_could_mislead_earns_a_note(node_id, inputs, params, message):
    (note,) = call(node_id, *inputs, **params)["notes"]
    assert message in note


def test_keys_that_typing_made_equal_earn_a_note_however_far_downstream():
    rows = run_node("ingest.csv_rows", {"raw_csv": "version,n\n3.1,1\n3.10,2\n"}, {})["rows"]
    rows = run_node("shape.rename", {"rows": rows}, {"fields": ["version"], "new_names": ["v"]})["rows"]
    with collecting_notes() as notes:
        run_node("agg.group_by", {"rows": rows}, {"group_fields": ["v"]})
    assert ["3.1 and 3.10" in note for note in notes] == [True]


def test_a_name_matches_loosely_only_if_none_matches_exactly():
    rows = [{" Unit Price": 1, "qty": 2, "QTY": 3}]
    outputs = call("feature.ratio_column", rows, numerator="unit_price", denominator="qty")
    assert column(outputs["rows"], "ratio") == [0.5]


def test_a_metric_of_missing_rows_that_was_left_out_is_zero():
    assert (
        call("validate.assert_metric", {}, metric_key="missing_count", op="eq", threshold=0)["metrics"] == {}
    )


def test_columns_that_a_node_leaves_alone_are_passed_on_as_they_are():
    values = port_values("clean.impute_numeric", {"rows": [{"a": 1, "b": None}]})
    filled = run_node("clean.impute_numeric", values, {"fields": ["a", "b"]})["rows"]
    assert filled.columns["a"] is values["rows"].columns["a"]
