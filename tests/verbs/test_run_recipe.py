import pytest

from tests.support.recipes import AB, DIGEST, TRIAGE, assert_fits_template, bundled, recipe, samples, step
from tests.support.reference import pack, pack_noun, shared
from verbfleet.schemas.canonical import canonical, digest
from verbfleet.verbs.registry import VERBS


def personal(inputs):
    return {"inputs": inputs, "synthetic": False, "contains_personal_data": True}


def test_each_of_the_packs_verbs_keeps_its_slots_checks_and_bound():
    for theirs in pack()["verbs"]:
        ours = VERBS[theirs["slug"]]
        added = ["packs-pass"] if ours.name == "verify-tools" else []
        assert list(ours.checks) == [check["id"] for check in theirs["acceptance"]] + added
        assert ours.ready_outcome == theirs["ready_outcome"]
        assert ours.max_elapsed_seconds == theirs["bounds"]["max_elapsed_seconds"]
        assert {slot["name"] for slot in theirs.get("slots", [])} <= set(ours.request.model_fields)
        for name, param in theirs.get("params", {}).items():
            assert ours.request.model_fields[name].default == param["default"]


@pytest.mark.parametrize("recipe_id", [TRIAGE, AB, DIGEST])
def test_the_packs_recipes_give_the_packs_digests(client, recipe_id):
    noun = pack_noun(f"recipe.{recipe_id}")
    job = client.run(noun["recipe"], noun["sample_inputs"])
    assert job.outcome == "run_complete"
    assert job.receipt.recipe_sha256 == noun["as_stored_here"]["recipe_sha256"]
    assert job.receipt.input_sha256 == noun["expected_run"]["input_sha256"]
    assert job.receipt.output_sha256 == noun["expected_run"]["output_sha256"]
    assert canonical(job.outputs) == shared(f"pack/expected/{recipe_id}.outputs.json").read_bytes()
    assert set(job.checks.values()) == {"pass"}
    assert_fits_template(job.result, "run-receipt")

    by_id = client.run(recipe_id)
    assert (by_id.receipt.input_sha256, by_id.outputs) == (job.receipt.input_sha256, job.outputs)
    assert (by_id.receipt.executed_steps, by_id.warnings) == ([], [])


def test_the_receipt_is_digested_whole_and_kept_with_what_repeats_it(client):
    rows = [{"z": 1, "a": 2}]
    job = client.run(
        recipe(step("tidy", "clean.dedupe_by_key", key_field="z")), {"rows": rows}, use_cache=False
    )
    assert list(job.receipt.to_json()) == [
        *("format", "recipe_sha256", "plan_sha256", "input_sha256", "output_sha256"),
        *("engine", "nodes", "executed_steps", "memo_hits", "proof", "sandbox"),
    ]
    assert job.result["receipt_sha256"] == digest(job.receipt.to_json())
    assert client.noun(job.result_pin) == job.result
    assert_fits_template(client.noun(job.result["inputs_ref"]), "run-inputs")
    again = client.run(job.result["recipe_ref"], job.result["inputs_ref"], use_cache=False)
    assert again.result == job.result


@pytest.mark.parametrize("request_", [{"use_cache": False}, {"inputs": personal(samples(AB))}])
def test_an_uncached_run_neither_reads_nor_writes_the_cache(client, request_):
    client.perform("run-recipe", recipe=AB, **request_)
    assert client.run(AB).receipt.memo_hits == []
    again = client.perform("run-recipe", recipe=AB, **request_)
    assert (again.receipt.memo_hits, again.receipt.proof) == ([], "full")


def test_a_skipped_proof_is_reported_as_not_run(client):
    job = client.perform("run-recipe", recipe=AB, verify_equivalence=False)
    assert (job.outcome, job.checks["equivalent"], job.receipt.proof) == (
        "run_complete",
        "not_run",
        "skipped",
    )
    assert job.result["python_equivalence_verified"] is False


def test_a_wrong_expected_output_blocks(client):
    noun = {"recipe": bundled(AB), "sample_inputs": samples(AB), "expected_run": {"output_sha256": "0" * 64}}
    job = client.run(noun)
    assert (job.outcome, job.checks["expected-output"]) == ("blocked", "fail")


def test_a_variant_with_no_inputs_says_that_it_used_the_samples(client):
    job = client.run(bundled(AB, score_arm_b={"bias": 1}))
    assert [warning.code for warning in job.warnings] == ["sample_inputs"]
    assert job.checks["expected-output"] == "not_run"


def test_outputs_past_the_allowance_are_named_and_can_be_fetched(client):
    rows = [{"id": number, "text": "x" * 50} for number in range(10_000)]
    job = client.run(recipe(step("tidy", "clean.dedupe_by_key", key_field="id")), {"rows": rows})
    assert (list(job.outputs["tidy"]), job.outputs_omitted) == (["dedupe_stats"], ["tidy.rows"])
    assert job.receipt.input_sha256 == digest({"tidy.rows": rows})
    assert client.output(job, "rows") == rows
    assert digest(client.outputs(job.id)) == job.receipt.output_sha256


def test_a_mistyped_column_names_the_step_and_the_closest_column(client):
    job = client.run(bundled(TRIAGE, clamp_latency={"field": "latncy_ms"}), samples(TRIAGE))
    assert (job.state, job.outcome, job.error.code, job.receipt) == ("done", "blocked", "step_failed", None)
    assert all(word in job.error.message for word in ("clamp_latency", "latncy_ms", "latency_ms"))
    assert [each.status for each in job.steps[3:6]] == ["run", "failed", "not_run"]


@pytest.mark.parametrize(
    ("recipe_id", "inputs", "said"),
    [
        (AB, {}, "step 'ingest_labeled' needs the input ingest_labeled.raw_csv (text)"),
        (
            AB,
            {"raw_csv": [1]},
            "step 'ingest_labeled', input 'raw_csv': a text port takes a string, not a list",
        ),
        (AB, {"raw_cvs": "a"}, "no input 'raw_cvs'; it takes ingest_labeled.raw_csv"),
        (AB, {"raw_csv": "a", "ingest_labeled.raw_csv": "b"}, "given twice"),
        (AB, {"raw_csv": {"$blob": "sha256:" + "0" * 64}}, "holds no blob"),
        (AB, {"raw_csv": {"$blob": "../../etc"}}, "the file for ingest_labeled.raw_csv is not valid"),
        (TRIAGE, {"raw_csv": "a"}, "name it ingest_events.raw_csv or ingest_owners.raw_csv"),
    ],
)
def test_bad_inputs_are_blocked_with_their_cause(client, recipe_id, inputs, said):
    job = client.run(recipe_id, inputs)
    assert (job.outcome, job.error.code) == ("blocked", "execution_input_invalid")
    assert said in job.error.message


@pytest.mark.parametrize(
    ("request_", "code", "said"),
    [
        ({}, "request_invalid", "'recipe' is required"),
        ({"recipe": AB, "use_cahce": False}, "request_invalid", "did you mean 'use_cache'?"),
        ({"recipe": AB, "use_cache": "no"}, "request_invalid", "use_cache"),
        ({"recipe": 7}, "request_invalid", "recipe"),
        ({"recipe": "ab-candidate"}, "recipe_not_found", f"did you mean '{AB}'?"),
        ({"recipe": "sha256:" + "0" * 64}, "pin_not_found", "holds no noun"),
        ({"recipe": AB, "verification": {"tool_code": 1}}, "request_invalid", "verify-tools report"),
    ],
)
def test_a_bad_request_is_a_blocked_job(client, request_, code, said):
    job = client.perform("run-recipe", **request_)
    assert (job.outcome, job.error.code, set(job.checks.values())) == ("blocked", code, {"not_run"})
    assert said in job.error.message


def test_a_supplied_verification_must_be_for_this_code(client):
    pin = client.run(AB).verification
    assert client.perform("run-recipe", recipe=AB, verification=pin).succeeded
    report = client.noun(pin)
    report["tool_code"]["sha256"] = "0" * 64
    assert client.perform("run-recipe", recipe=AB, verification=report).error.code == "verification_mismatch"
