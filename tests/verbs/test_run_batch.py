import json
import re

import pytest

from tests.support.recipes import AB, bundled, samples
from tests.support.reference import ROOT
from verbfleet.schemas.batch import MAX_CASES

CSV = samples(AB)["raw_csv"]


def test_each_case_has_its_receipt_or_its_reason_and_a_bad_one_spoils_no_other(client, tmp_path):
    (file := tmp_path / "fewer.csv").write_text(CSV.rsplit("c12", 1)[0])
    cases = {
        "sample": {"raw_csv": CSV},
        "no such column": {"raw_csv": CSV.replace("latency_ms", "delay")},
        "no such port": {"csv": CSV},
        "no such blob": {"raw_csv": {"$blob": f"sha256:{'0' * 64}"}},
        "not inputs": 7,
        "null": None,
        "a file": {"raw_csv": file},
    }
    job = client.perform("run-batch", recipe=AB, cases=cases)
    manifest = job.result
    assert job.outcome == "batch_complete" and [w.message for w in job.warnings] == ["5 of 7 cases failed"]
    assert (manifest["total"], manifest["succeeded"], manifest["failed"]) == (7, 2, 5)
    assert [(case["name"], case["error"] and case["error"]["code"]) for case in manifest["cases"]] == [
        ("sample", None),
        ("no such column", "step_failed"),
        ("no such port", "execution_input_invalid"),
        ("no such blob", "execution_input_invalid"),
        ("not inputs", "request_invalid"),
        ("null", "execution_input_invalid"),
        ("a file", None),
    ]
    assert "latency_ms" in manifest["cases"][1]["error"]["message"]
    for case in (manifest["cases"][0], manifest["cases"][-1]):
        alone = client.run(AB, cases[case["name"]])
        signed = client._transport.receipt(case["job_id"])
        assert case["output_sha256"] == alone.receipt.output_sha256
        assert (signed.receipt_sha256, signed.signature) == (case["receipt_sha256"], "valid")
        assert client.job(case["job_id"]).parent_id == job.id


def test_a_list_is_named_by_place_and_options_reach_every_case(client):
    job = client.perform(
        "run-batch", recipe=AB, cases=[samples(AB)] * 2, use_cache=False, verify_equivalence=False
    )
    assert [case["name"] for case in job.result["cases"]] == ["1", "2"] and not job.warnings
    for child in client.jobs(parent_id=job.id):
        assert (child.receipt.memo_hits, child.receipt.proof) == ([], "skipped")


def test_a_long_reason_is_cut_in_the_manifest_and_whole_on_its_job(client):
    job = client.perform(
        "run-batch", recipe=AB, cases=[{"raw_csv": {"$blob": 1, "a" * 200: 1, "b" * 200: 1}}]
    )
    (case,) = job.result["cases"]
    message = case["error"]["message"]
    assert len(message) == 400 and client.job(case["job_id"]).error.message.startswith(message[:-1])


def test_the_requests_in_the_docs_work(client):
    page = (ROOT / "docs/guides/batches-and-tuning.md").read_text()
    batch, tuning = map(json.loads, re.findall(r"```json\n(.*?)```", page, re.DOTALL))
    assert [case["error"] is None for case in client.perform("run-batch", **batch).result["cases"]] == [
        True,
        False,
    ]
    assert client.perform("tune-recipe", **tuning).result["improved"]


@pytest.mark.parametrize(
    ("request_", "code", "words"),
    [
        ({"cases": {}}, "request_invalid", "at least one case"),
        ({"cases": [{}] * (MAX_CASES + 1)}, "too_large", "5,001 cases, and a batch takes 5,000"),
        ({"cases": {"x" * 201: {}}}, "request_invalid", "from 1 to 200 characters"),
        ({"cases": "all"}, "request_invalid", "cases"),
        ({"recipe": bundled(AB, score_arm_b={"bias": "low"})}, "parameter_constraint_failed", "bias"),
    ],
)
def test_a_fault_of_the_whole_batch_blocks_it_before_any_child(client, request_, code, words):
    job = client.perform("run-batch", **{"recipe": AB, "cases": [samples(AB)], **request_})
    assert (job.outcome, job.error.code) == ("blocked", code) and words in job.error.message
    assert client.jobs(parent_id=job.id) == []
