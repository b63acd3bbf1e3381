import json
import random
import shutil

import pytest

from tests.support.recipes import AB, TRIAGE, ab_variant, bundled, recipe, samples, step
from verbfleet.engine.cache.steps import StepCache
from verbfleet.errors import Refusal
from verbfleet.schemas.canonical import digest
from verbfleet.schemas.contract import Contract, Port, code_digest
from verbfleet.schemas.outputs import StoredOutputs

VARIANT_SHA256 = "2315a0be4b7846f172750d469ab7a55203d4f4adc1f47e1947cb55b5e211fdb1"
CHANGED_NODES = [
    "model.linear_risk_score",
    "eval.binary_metrics",
    "eval.shrinkage_select",
    "agg.group_summary",
    "format.markdown_report",
]


def adopted(source):
    ports = (Port("rows", "records", "Rows."),)
    function = {"function_name": "run", "code_sha256": code_digest(source), "source_code": source}
    return Contract("custom.node", "Under test.", ports, ports, (), origin="adopted", **function)


def test_a_variant_calls_no_node_of_its_reused_steps_even_for_the_proof(lab):
    first = lab.run(bundled(AB), samples(AB))
    assert (first.proof, lab.calls.total()) == ("full", 24)
    second = lab.run(ab_variant(), samples(AB))
    assert lab.calls == dict.fromkeys(CHANGED_NODES, 2)
    assert (second.proof, len(second.reused), second.outputs["sha256"]) == ("incremental", 7, VARIANT_SHA256)


def test_a_cold_run_makes_one_call_a_step(lab):
    run = lab.run(bundled(TRIAGE), samples(TRIAGE))
    assert [op for op in lab.requests if op != "render"] == ["inputs", *["step"] * len(run.executed)]


def test_work_stops_where_a_changed_step_gives_the_same_output(lab):
    def document(threshold):
        gate = step("gate", "filter.threshold_gate", field="n", threshold=threshold)
        return recipe(gate, step("tidy", "clean.dedupe_by_key", {"rows": "gate.passed"}, key_field="n"))

    for rows in (
        [{"n": 1, "s": "a"}, {"n": 9, "s": "b"}],
        [{"n": n % 2 * 9, "s": f"row number {n:09}"} for n in range(20_000)],
    ):
        lab.run(document(3), {"gate.rows": rows})
        assert lab.run(document(4), {"gate.rows": rows}).executed == ["gate"]
        assert lab.run(document(-1), {"gate.rows": rows}).executed == ["gate", "tidy"]


def test_a_cached_column_that_does_not_fit_its_description_is_computed_again(lab):
    first = lab.run(bundled(AB), samples(AB))
    entry = first.found["dedupe_rows"]
    entry["ports"]["rows"]["rows"] += 1
    StepCache(lab.cache, "default", 1).write({first.keys["dedupe_rows"]: entry})
    again = lab.run(bundled(AB), samples(AB))
    assert (again.executed[0], again.outputs) == ("dedupe_rows", first.outputs)


def test_an_identical_run_needs_no_sandbox_at_all(lab):
    first, second = (lab.run(bundled(TRIAGE), samples(TRIAGE)) for _ in range(2))
    assert lab.requests == []
    assert (second.proof, second.executed, second.outputs) == ("remembered", [], first.outputs)
    assert second.inputs == first.inputs


def test_steps_cached_without_a_proof_are_proved_when_one_is_wanted(lab):
    unproved = lab.run(bundled(AB), samples(AB), prove=False)
    assert (unproved.proof, unproved.proved, lab.calls.total()) == ("skipped", False, 12)
    proved = lab.run(bundled(AB), samples(AB))
    assert (proved.proof, proved.executed, lab.calls.total()) == ("full", [], 12)
    assert lab.run(bundled(AB), samples(AB)).proof == "remembered"


def test_renaming_steps_keeps_the_hits(lab):
    lab.run(bundled(AB), samples(AB))
    renamed = lab.run(json.loads(json.dumps(bundled(AB)).replace("score_arm", "model")), samples(AB))
    assert lab.calls.total() == 0
    assert "model_b" in renamed.outputs["ports"]


def test_swapping_two_inputs_is_another_computation(lab):
    join = step("join", "join.keyed_enrich", {"left_rows": "a.rows", "right_rows": "b.rows"}, key_field="id")
    document = recipe(step("a", "ingest.csv_rows"), step("b", "ingest.csv_rows"), join)
    one, other = "id,x\n1,left\n2,left\n", "id,y\n1,right\n"
    lab.run(document, {"a.raw_csv": one, "b.raw_csv": other})
    swapped = lab.run(document, {"a.raw_csv": other, "b.raw_csv": one})
    assert swapped.executed == ["join"]
    assert swapped.outputs["ports"]["join"]["rows"]["value"] == [{"id": 1, "x": "left", "y": "right"}]


def test_the_order_of_columns_and_the_scope_are_part_of_the_key(lab):
    document = recipe(step("tidy", "clean.dedupe_by_key", key_field="a"))
    lab.run(document, {"rows": [{"a": 1, "b": 2}]})
    reordered = lab.run(document, {"rows": [{"b": 2, "a": 1}]})
    assert (reordered.reused, reordered.outputs["ports"]["tidy"]["rows"]["columns"]) == ([], ["b", "a"])
    assert lab.run(document, {"rows": [{"a": 1, "b": 2}]}, scope="other").reused == []


def test_a_file_hits_what_the_same_text_computed_inline(lab):
    inline = lab.run(bundled(AB), samples(AB))
    file = {"$blob": lab.blobs.put("default", samples(AB)["raw_csv"].encode()), "format": "csv"}
    assert lab.run(bundled(AB), {"raw_csv": file}).executed == []
    assert lab.run(bundled(AB), {"raw_csv": file}, cached=False).inputs["sha256"] == inline.inputs["sha256"]


def test_a_step_that_adds_a_column_stores_one_column(lab):
    read = step("read", "ingest.csv_rows")
    ratio = step(
        "ratio", "feature.ratio_column", {"rows": "read.rows"}, numerator="errors", denominator="requests"
    )
    lab.run(recipe(read), samples(AB))
    before = set(lab.cache.items)
    lab.run(recipe(read, ratio), samples(AB))
    assert len([key for key in set(lab.cache.items) - before if key.startswith("value:")]) == 1


@pytest.mark.parametrize("damage", ["lost", "flipped", "truncated", "swapped"])
def test_whichever_entry_is_damaged_the_result_is_right(lab, damage):
    lab.run(bundled(AB), samples(AB))
    sound, recomputed = dict(lab.cache.items), 0
    for key in random.Random(damage).sample(sorted(sound), 12):
        data = sound[key]
        other = next(
            sound[k] for k in sound if k != key and (k[:4] == key[:4] or key[:4] not in ("step", "valu"))
        )
        spoiled = {
            "flipped": data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
            "truncated": data[:-3],
            "swapped": other,
        }
        lab.cache.items.clear()
        lab.cache.items.update({k: v for k, v in sound.items() if k != key})
        if damage != "lost":
            lab.cache.items[key] = spoiled[damage]
        run = lab.run(ab_variant(), samples(AB))
        assert run.outputs["sha256"] == VARIANT_SHA256
        recomputed += len(run.executed) > 5
    assert recomputed


def test_with_every_column_spoiled_all_is_computed_again_and_the_cache_mended(lab):
    lab.run(bundled(AB), samples(AB))
    lab.cache.items.update({key: b"junk" for key in lab.cache.items if key.startswith("value:")})
    assert "ingest_labeled" in lab.run(ab_variant(), samples(AB)).executed
    assert len(lab.run(bundled(AB, score_arm_b={"bias": 1}), samples(AB)).reused) == 7


def test_notes_come_back_with_a_cached_step(lab):
    document, inputs = recipe(step("read", "ingest.csv_rows")), {"raw_csv": "a;b\n1;2\n3;4\n"}
    fresh, cached = (lab.run(document, inputs) for _ in range(2))
    assert cached.executed == []
    assert cached.warnings == fresh.warnings != []


@pytest.mark.parametrize("seed", range(12))
def test_generated_records_give_one_digest_fresh_or_through_the_cache(lab, seed):
    rng = random.Random(seed)
    pools = {
        "id": [1, 1.0, "1", "x", None, 2**70],
        "n": [1, 2.5, None, "3", -0.0, 1e-7],
        "*": [[1], {"a": None}, True],
    }
    rows = [
        {
            name: rng.choice(pool[: rng.randint(1, 6)])
            for name, pool in pools.items()
            if name != "*" or rng.random() < 0.6
        }
        for _ in range(rng.choice([0, 1, 30]))
    ]

    def document(threshold):
        return recipe(
            step("fill", "clean.impute_numeric", fields=["n"]),
            step("tidy", "clean.dedupe_by_key", {"rows": "fill.rows"}, key_field="id"),
            step("gate", "filter.threshold_gate", {"rows": "tidy.rows"}, field="n", threshold=threshold),
        )

    lab.run(document(0), {"rows": rows})
    cached, fresh = (lab.run(document(2), {"rows": rows}, cached=cached) for cached in (True, False))
    assert cached.reused == ["fill", "tidy"]
    assert cached.outputs == fresh.outputs
    assert fresh.inputs["sha256"] == digest({"fill.rows": rows})


def test_large_outputs_are_kept_in_parts_that_join_to_the_digested_document(lab):
    rows = [{"id": number, "n": number % 7} for number in range(120_000)]
    document = recipe(step("gate", "filter.threshold_gate", field="n", threshold=1))
    outputs = StoredOutputs.model_validate(lab.run(document, {"rows": rows}).outputs)
    passed, read = outputs.ports["gate"]["passed"], []

    def read_blob(pin):
        read.append(pin)
        return lab.blobs.get("default", pin)

    whole = json.loads(b"".join(outputs.document(read_blob)))
    assert digest(whole) == outputs.sha256
    assert whole["gate"]["passed"] == [row for row in rows if row["n"] >= 1]
    read.clear()
    assert passed.page(read_blob, 49_998, 4) == whole["gate"]["passed"][49_998:50_002]
    assert read == [part.pin for part in passed.parts[:2]] and len(passed.parts) == 3


def test_a_run_with_adopted_code_caches_only_what_depends_on_it(lab):
    lab.catalog = lab.catalog.including(
        [adopted("def run(inputs, params):\n    return {'rows': inputs['rows'][:2]}\n")]
    )
    document = recipe(
        step("read", "ingest.csv_rows"),
        step("custom", "custom.node", {"rows": "read.rows"}),
        step("tidy", "clean.dedupe_by_key", {"rows": "custom.rows"}, key_field="cohort"),
    )
    first, second = (lab.run(document, samples(AB)) for _ in range(2))
    assert (second.executed, second.reused, second.outputs) == (["read"], ["custom", "tidy"], first.outputs)


def test_a_failed_proof_evicts_the_entries_that_it_doubts(lab):
    source = "import random\ndef run(inputs, params):\n    return {'rows': [{'id': random.random()}]}\n"
    lab.catalog = lab.catalog.including([adopted(source)])
    tidy = step("tidy", "clean.dedupe_by_key", {"rows": "custom.rows"}, key_field="id")
    document = recipe(step("custom", "custom.node"), tidy)
    lab.run(document, {"custom.rows": []}, prove=False)
    with pytest.raises(Refusal) as caught:
        lab.run(document, {"custom.rows": []})
    assert caught.value.code == "equivalence_failed"
    assert [key for key in lab.cache.items if not key.startswith("value:")] == []


def many_rows(threshold):
    document = recipe(
        step("fill", "clean.impute_numeric", fields=["n"]),
        step("tidy", "clean.dedupe_by_key", {"rows": "fill.rows"}, key_field="id"),
        step("ratio", "feature.ratio_column", {"rows": "tidy.rows"}, numerator="id", denominator="n"),
        step("gate", "filter.threshold_gate", {"rows": "ratio.rows"}, field="n", threshold=threshold),
    )
    return document, {
        "rows": [{"id": n - (n % 9 == 1), "n": n % 7 + 1 if n % 11 else None} for n in range(50_000)]
    }


def test_a_step_that_filters_many_rows_stores_masks_and_is_restored_from_them(lab):
    first = lab.run(*many_rows(3))
    (unfiltered,), filtered = first.found["fill"]["ports"]["rows"]["values"][:1], first.found["gate"]["ports"]
    assert [value.split()[0] for value in (filtered[p]["values"][0] for p in ("passed", "rejected"))] == [
        unfiltered
    ] * 2
    assert lab.run(*many_rows(5)).outputs == lab.run(*many_rows(5), cached=False).outputs


def test_a_large_output_that_a_variant_leaves_alone_is_not_rendered_again(lab):
    first = lab.run(*many_rows(3))
    assert first.outputs["ports"]["ratio"]["values"]["parts"]
    lab.run(*many_rows(5))
    assert lab.rendered == ["gate.passed", "gate.rejected"]


def test_outputs_whose_blobs_are_gone_are_rendered_again(lab):
    first = lab.run(*many_rows(3))
    shutil.rmtree(lab.settings.home / "blobs")
    assert lab.run(*many_rows(3)).outputs == first.outputs
    assert "ratio.values" in lab.rendered
