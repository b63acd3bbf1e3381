import json

from tests.support.recipes import AB, TRIAGE, ab_variant, assert_fits_template, bundled, recipe, step
from tests.support.reference import pack_noun


def test_the_packs_example_of_prefix_reuse(client):
    client.run(ab_variant())  # The shared cache must play no part.
    job = client.perform("compare-runs", baseline=AB, variant=ab_variant())
    example = pack_noun("example.prefix-reuse")["instance"]
    prose = {"baseline_ref", "variant_ref", "tool_code", "changed_steps", "finding"}
    assert {key: job.result[key] for key in example.keys() - prose} == {
        key: example[key] for key in example.keys() - prose
    }
    assert job.result["changed_steps"] == [
        {"step_id": "score_arm_b", "change": 'weights_csv "9.0,0.008" -> "11.5,0.012"; bias -2.2 -> -2.5'}
    ]
    assert list(job.checks.values()) == ["pass", "pass", "pass", "not_run"]
    assert_fits_template(job.result, "comparison")
    assert job.details["changed_metrics"][0] == {
        "output": "eval_arm_b.eval_metrics",
        "metric": "brier_score",
        "baseline": 0.013508,
        "variant": 0.009972,
        "caused_by": ["score_arm_b"],
    }
    scores = job.details["changed_outputs"][-1]
    assert scores["first_difference"] == {"row": 1, "baseline": 0.941585, "variant": 0.990146}


def test_each_output_is_traced_to_its_own_cause(client):
    variant = bundled(AB, score_arm_a={"bias": 0}, decision_report={"max_rows": 1})
    job = client.perform("compare-runs", baseline=AB, variant=variant)
    assert {found["output"]: found["caused_by"] for found in job.details["changed_outputs"]} == {
        "score_arm_a.scores": ["score_arm_a"],
        "decision_report.report_md": ["score_arm_a", "decision_report"],
        "decision_report.digest_line": ["score_arm_a", "decision_report"],
    }


def test_recipes_that_differ_only_in_prose_end_in_no_change(client):
    job = client.perform("compare-runs", baseline=AB, variant={**bundled(AB), "title": "Another title"})
    assert (job.outcome, job.result, job.succeeded) == ("no_change", None, True)


def test_renamed_added_and_removed_steps(client):
    variant = json.loads(json.dumps(bundled(AB)).replace("dedupe_rows", "unique"))
    variant["steps"][-1] = step("gate", "filter.threshold_gate", {"rows": "score_arm_b.rows"}, field="label")
    job = client.perform("compare-runs", baseline=AB, variant=variant)
    assert {found["step_id"]: found["change"] for found in job.result["changed_steps"]} == {
        "unique": "renamed from dedupe_rows",
        "gate": "added (filter.threshold_gate)",
        "decision_report": "removed",
    }
    assert (job.outcome, job.result["variant_executed"]) == ("comparison_ready", ["gate"])
    assert all(found["caused_by"] for found in job.details["changed_outputs"])


def test_two_renamed_input_steps_keep_their_own_files(client):
    variant = json.loads(json.dumps(bundled(TRIAGE)).replace('"ingest_', '"read_'))
    job = client.perform("compare-runs", baseline=TRIAGE, variant=variant)
    changes = [found["change"] for found in job.result["changed_steps"]]
    assert changes == ["renamed from ingest_events", "renamed from ingest_owners"]


def test_twin_steps_of_the_variant_are_not_mistaken_for_reuse(client):
    def gates(threshold):
        gate = {"node_id": "filter.threshold_gate", "wiring": {"rows": "read.rows"}, "field": "n"}
        return recipe(step("read", "ingest.csv_rows"), *(step(s, **gate, threshold=threshold) for s in "ab"))

    job = client.perform("compare-runs", baseline=gates(1), variant=gates(2), inputs={"raw_csv": "n\n1\n2\n"})
    assert (job.outcome, job.result["variant_memo_hits"]) == ("comparison_ready", ["read"])


def test_a_fault_says_which_recipe_has_it(client):
    job = client.perform("compare-runs", baseline=AB, variant=bundled(AB, score_arm_b={"bias": 99}))
    assert job.error.message.startswith("variant: step 'score_arm_b'")
