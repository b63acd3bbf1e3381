import json

import pytest

from tests.support.bundles import adopt, exported, made_elsewhere, members_of
from tests.support.recipes import AB, recipe, step
from verbfleet.errors import Refusal
from verbfleet.interfaces.client.replay import replay_bundle
from verbfleet.sandbox.confine import CONFINED
from verbfleet.sandbox.process import SandboxProcess
from verbfleet.schemas.canonical import canonical


@pytest.fixture(autouse=True)
def strangers_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "stranger").mkdir()
    monkeypatch.chdir(folder)
    yield
    assert list(folder.iterdir()) == []


@pytest.fixture(scope="module")
def with_adopted_code(standing_client, tmp_path_factory):
    client = standing_client
    client.enter_fresh_scope()
    adopt(client._transport, "return {'result': inputs['text'][::-1]}")
    job = client.run(recipe(step("own", "text.custom")), {"text": "abc"})
    return exported(client, job, tmp_path_factory.mktemp("bundle"))[0]


def test_a_cached_run_on_records_with_large_outputs_replays_the_same(client, tmp_path):
    rows = [{"z": n, "case_id": f"c{n}", "a": n / 7} for n in range(9000)]
    document = recipe(step("once", "clean.dedupe_by_key", key_field="case_id"))
    client.run(document, {"rows": rows})
    job = client.run(document, {"rows": rows})
    assert job.receipt.executed_steps == [] and job.outputs_omitted
    path, keys = exported(client, job, tmp_path)
    replay = replay_bundle(path, [keys])
    assert (replay.same, replay.signature_checked, replay.engine_differences) == (True, True, [])
    assert replay.output_sha256 == job.receipt.output_sha256


def test_other_outputs_and_another_engine_are_both_reported(client, tmp_path):
    job = client.run(AB)
    path, _ = exported(client, job, tmp_path)
    outputs = json.loads(members_of(path)["outputs.json"])
    outputs["decision_report"]["report_md"] += "!"
    older = {
        "engine": job.receipt.engine | {"polars": "1.0.0"},
        "nodes": job.receipt.nodes | {"eval.binary_metrics": "0" * 64},
    }
    made_elsewhere(path, {"outputs.json": canonical(outputs)}, **older)
    replay = replay_bundle(path)
    assert (replay.same, replay.signature_checked) == (False, False)
    assert replay.changed_outputs == ["decision_report.report_md"]
    assert [(d.what, d.recorded, d.replayed) for d in replay.engine_differences] == [
        ("polars", "1.0.0", job.receipt.engine["polars"]),
        ("eval.binary_metrics", "0" * 64, job.receipt.nodes["eval.binary_metrics"]),
    ]


def test_a_node_that_this_release_lacks_is_named(client, tmp_path):
    job = client.run(AB)
    path, _ = exported(client, job, tmp_path)
    newer = members_of(path)["recipe.json"].replace(b"agg.group_summary", b"agg.from_the_future")
    made_elsewhere(path, {"recipe.json": newer}, nodes=job.receipt.nodes | {"agg.from_the_future": "1" * 64})
    replay = replay_bundle(path)
    assert not replay.same and replay.error.code == "node_not_found"
    assert [(d.what, d.replayed) for d in replay.engine_differences] == [("agg.from_the_future", None)]


def test_adopted_code_replays_confined_from_the_bundle_alone(with_adopted_code):
    replay = replay_bundle(with_adopted_code)
    assert (replay.same, replay.sandbox, replay.engine_differences) == (True, CONFINED, [])


def test_adopted_code_is_never_replayed_unconfined_whatever_the_settings(with_adopted_code, monkeypatch):
    monkeypatch.setenv("VERBFLEET_ALLOW_UNCONFINED_CODE", "true")
    monkeypatch.setattr(SandboxProcess, "level", "process")
    monkeypatch.setattr(SandboxProcess, "ask", lambda *_: pytest.fail("the sandbox was given work"))
    replay = replay_bundle(with_adopted_code)
    assert not replay.same and replay.error.code == "sandbox_unavailable"
    assert "ALLOW_UNCONFINED" not in replay.error.message


def test_a_replay_is_bounded_in_time(with_adopted_code, monkeypatch):
    monkeypatch.setenv("VERBFLEET_MAX_ELAPSED_SECONDS", "0.001")
    assert replay_bundle(with_adopted_code).error.code == "time_limit_exceeded"


def test_a_changed_bundle_is_not_run(with_adopted_code, tmp_path):
    (path := tmp_path / "changed.tar").write_bytes(
        with_adopted_code.read_bytes().replace(b"[::-1]", b"[::+1]")
    )
    with pytest.raises(Refusal, match=r"nodes\.json was changed"):
        replay_bundle(path)
