import json
from functools import partial

import pytest

from tests.support.commands import commands_in
from tests.support.recipes import AB, TRIAGE, bundled, samples
from verbfleet.engine.compiler.catalog import builtin_catalog
from verbfleet.engine.compiler.plan import compile_recipe
from verbfleet.errors import Refusal
from verbfleet.interfaces.cli.candidates import candidates_field, weights_field
from verbfleet.schemas.canonical import sha256
from verbfleet.schemas.recipe import Recipe


@pytest.fixture
def cli(client, tmp_path, monkeypatch, capsys):
    """In the standing client's home, where the installed code has been verified already."""
    return partial(commands_in(tmp_path, monkeypatch, capsys), home=client._settings.home)


def candidates(*tries):
    return candidates_field(compile_recipe(Recipe.read(bundled(AB)), builtin_catalog()), tries)


def test_batch_runs_each_file_writes_a_folder_per_case_and_exits_1_for_a_bad_one(cli, tmp_path):
    inputs = samples(TRIAGE)
    events = inputs.pop("ingest_events.raw_csv")
    (tmp_path / "shared.json").write_text(json.dumps(inputs))
    for name, text in {
        "east/day.csv": events,
        "east/.hidden": "",
        "west/day.csv": events,
        "[bad].csv": "a\n1\n",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    done = cli("batch", TRIAGE, "east", "west/day.csv", "[bad].csv", "--inputs=shared.json", "--out=out")
    assert (
        done.returncode == 1 and "2 of 3 cases succeeded" in done.stdout and "[bad].csv: step" in done.stdout
    )
    cases = json.loads((tmp_path / "out/manifest.json").read_text())["cases"]
    assert [(case["name"], case["folder"]) for case in cases] == [
        ("east/day.csv", "1-day.csv"),
        ("west/day.csv", "2-day.csv"),
        ("[bad].csv", None),
    ]
    assert sha256((tmp_path / "out/2-day.csv/outputs.json").read_bytes()) == cases[1]["output_sha256"]

    unclear = cli("batch", TRIAGE, "east")
    assert unclear.returncode == 2 and "ingest_events.raw_csv, ingest_owners.raw_csv" in unclear.stderr


def test_tune_shows_rounds_and_ranking_and_writes_the_best_recipe(cli, tmp_path):
    tries = ["--try=score_arm_b.bias=-3:-2:0.5", "--try=eval_arm_b.threshold=0.5,7"]
    done = cli("tune", AB, *tries, "--minimize=eval_arm_b.brier_score", "--best=best.json")
    assert done.returncode == 0
    for words in (
        "stop: every variant has been tried",
        "must be at most 1",
        "against the baseline's -0.013508",
    ):
        assert words in done.stdout
    steps = {step["step_id"]: step for step in json.loads((tmp_path / "best.json").read_text())["steps"]}
    assert (
        f"best   eval_arm_b.threshold=0.5 score_arm_b.bias={steps['score_arm_b']['params']['bias']}"
        in done.stdout
    )


def test_values_are_split_only_where_a_comma_cannot_be_part_of_one():
    assert candidates(
        "eval_arm_b.threshold=0.1:0.3:0.1, .9",
        "decision_report.max_rows=5:12:5",
        "dedupe_rows.keep=first,last",
        "ingest_labeled.strip_values=true,false",
        "ingest_labeled.delimiter=,",
        "score_arm_b.weights_csv=9,0.008",
        "score_arm_b.weights_csv=3.0",
        "score_arm_b.feature_fields=error_rate,latency_ms",
    ) == {
        "eval_arm_b.threshold": [0.1, 0.2, 0.3, 0.9],
        "decision_report.max_rows": [5, 10],
        "dedupe_rows.keep": ["first", "last"],
        "ingest_labeled.strip_values": [True, False],
        "ingest_labeled.delimiter": [","],
        "score_arm_b.weights_csv": ["9,0.008", "3.0"],
        "score_arm_b.feature_fields": [["error_rate", "latency_ms"]],
    }


@pytest.mark.parametrize("text", ["", "low", "1:2", "2:1:1", "1:2:0", "0:1:1e-9", "nan", "1e999", "1,,2"])
def test_what_is_no_number_or_range_is_a_usage_error(text):
    with pytest.raises(Refusal, match="neither a number nor"):
        candidates(f"score_arm_b.bias={text}")


def test_minimising_is_a_negative_weight():
    assert weights_field(["a.f1=2"], ["a.brier_score"]) == {"a.f1": 2, "a.brier_score": -1}
    for maximize, minimize in (([], []), (["a=-1"], []), (["a=nan"], []), (["a"], ["a"])):
        with pytest.raises(Refusal) as raised:
            weights_field(maximize, minimize)
        assert raised.value.code == "usage"
