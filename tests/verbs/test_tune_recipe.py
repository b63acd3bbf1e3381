import itertools

import pytest

from tests.support.recipes import AB, bundled, recipe, samples, step
from verbfleet.engine.compiler.catalog import builtin_catalog
from verbfleet.engine.compiler.plan import compile_recipe
from verbfleet.errors import Crashed, Refusal
from verbfleet.schemas.recipe import Recipe
from verbfleet.store.database.transitions import Transitions
from verbfleet.verbs.common.grid import Grid
from verbfleet.verbs.common.scores import score_of

BRIER = "eval_arm_b.eval_metrics.brier_score"
BIAS = "score_arm_b.bias"


def tune(client, **request):
    usual = {"baseline": AB, "candidates": {BIAS: [-3, -2.6, -1]}, "weights": {"eval_arm_b.brier_score": -1}}
    return client.perform("tune-recipe", **usual | request)


def decisions(job):
    return [(each["variants"], each["decision"], each["reason"]) for each in job.result["rounds"]]


def grid_of(candidates):
    return Grid(compile_recipe(Recipe.read(bundled(AB)), builtin_catalog()), candidates)


def test_the_ranking_is_that_of_running_each_variant_alone(client):
    candidates = {BIAS: [-2.5, -2.2, -1], "score_arm_b.weights_csv": ["9.0,0.008", "11.5,0.012"]}
    job = tune(client, candidates=candidates, weights={"eval_arm_b.f1": 2, BRIER: -10}, round_size=3)
    tuning, alone = job.result, []
    for bias, weights in itertools.product(*candidates.values()):
        # With the steps after it gone, the challenger's metrics are a terminal output.
        cut = bundled(AB, score_arm_b={"bias": bias, "weights_csv": weights})
        metrics = client.run(cut | {"steps": cut["steps"][:9]}, samples(AB)).outputs["eval_arm_b"][
            "eval_metrics"
        ]
        alone.append((round(2 * metrics["f1"] - 10 * metrics["brier_score"], 9), bias, weights))
    assert [(v["score"], *v["params"].values()) for v in tuning["ranking"]] == sorted(alone, reverse=True)
    assert [v["rank"] for v in tuning["ranking"]] == [1, 2, 3, 4, 5, 6]
    assert (job.outcome, tuning["improved"], tuning["grid_size"]) == ("tuning_complete", True, 6)
    assert (tuning["baseline_score"], tuning["best_score"]) == (1.86492, max(alone)[0])
    assert decisions(job) == [
        (1, "continue", "the baseline is scored; 5 of 6 variants untried"),
        (3, "continue", "a better score; 2 of 6 variants untried"),
        (2, "stop", "every variant has been tried"),
    ]

    best = client.run(tuning["best_recipe_ref"], tuning["inputs_ref"])
    assert best.receipt.output_sha256 == client.job(tuning["ranking"][0]["job_id"]).receipt.output_sha256
    (follow_up,) = job.next
    assert client.perform(follow_up.verb, **follow_up.request).outcome == "comparison_ready"


def test_a_variant_that_does_not_compile_or_run_is_ranked_last_with_its_reason(client):
    candidates = {"eval_arm_b.threshold": [7, 0.5], "eval_arm_b.score_field": ["absent", "risk_score"]}
    job = tune(client, candidates=candidates)
    baseline, *failed = job.result["ranking"]
    assert baseline["baseline"] and not job.result["improved"] and job.next == []
    assert [(*v["params"].values(), v["score"], v["error"]["code"]) for v in failed] == [
        ("absent", 0.5, None, "step_failed"),
        ("risk_score", 7.0, None, "parameter_constraint_failed"),
        ("absent", 7.0, None, "parameter_constraint_failed"),
    ]
    assert [w.code for w in job.warnings] == ["variants_failed"]


def test_ties_go_to_fewer_changes_then_to_earlier_candidates_however_the_rounds_fall(client):
    candidates = {"decision_report.title": ["b", "a"], "decision_report.max_rows": [20, 15]}
    for round_size in (1, 4):
        ranking = tune(client, candidates=candidates, round_size=round_size).result["ranking"]
        assert ranking[0]["baseline"]
        assert [tuple(v["params"].values()) for v in ranking[1:]] == [
            (15, "b"),
            (15, "a"),
            (20, "b"),
            (20, "a"),
        ]


@pytest.mark.parametrize(
    ("bound", "ran", "reason"),
    [
        ({"max_rounds": 2}, 2, "max_rounds is 2"),
        ({"patience": 2}, 3, "patience ran out: no gain since round 1"),
        ({"target": -0.012}, 1, "the score reached the target of -0.012"),
        ({"target": -1}, 0, "the score reached the target of -1.0"),
    ],
)
def test_each_bound_stops_the_rounds_and_says_so(client, bound, ran, reason):
    job = tune(client, candidates={BIAS: [-2.6, 0, 1, 2, 3]}, round_size=1, **bound)
    assert [decision for _, decision, _ in decisions(job)] == ["continue"] * ran + ["stop"]
    assert decisions(job)[-1][2] == reason and len(client.jobs(parent_id=job.id)) == ran + 1
    assert job.warnings[-1].message == f"{5 - ran} of 5 variants were not tried: {reason}"


def test_no_tuning_runs_more_than_the_cap(client, monkeypatch):
    monkeypatch.setattr("verbfleet.verbs.tune_recipe.MAX_VARIANTS", 2)
    assert decisions(tune(client))[-1] == (2, "stop", "a tuning runs at most 2 variants")


def test_a_parent_that_dies_between_rounds_spawns_each_round_once(client, monkeypatch):
    undisturbed, spawn, dies = tune(client, round_size=2), Transitions.pause, itertools.cycle([True, False])

    def dying(*arguments):
        if next(dies):
            raise Crashed("killed")
        return spawn(*arguments)

    monkeypatch.setattr(Transitions, "pause", dying)
    job = tune(client, round_size=2)
    assert job.attempt == undisturbed.attempt + 3 and len(client.jobs(parent_id=job.id)) == 4
    assert job.result["rounds"] == undisturbed.result["rounds"]


def test_personal_data_is_tuned_without_the_shared_cache(client):
    job = tune(client, inputs={"inputs": samples(AB), "synthetic": False, "contains_personal_data": True})
    assert job.result["improved"]
    assert [child.receipt.memo_hits for child in client.jobs(parent_id=job.id)] == [[]] * 4


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("eval_arm_b.brier", "did you mean 'eval_arm_b.brier_score'?"),
        ("auc", "eval_arm_b.eval_metrics.{accuracy, brier_score, f1, precision, recall, sample_count}"),
        ("eval_metrics.f1", "name it eval_arm_a.eval_metrics.f1 or eval_arm_b.eval_metrics.f1"),
    ],
)
def test_a_wrong_metric_is_refused_before_any_variant_with_those_that_there_are(client, name, words):
    job = tune(client, weights={name: 1})
    assert (job.outcome, job.error.code) == ("blocked", "metric_not_found") and words in job.error.message
    assert "eval_arm_b.eval_metrics.f1" in job.error.diagnostics[0]["options"]
    assert len(client.jobs(parent_id=job.id)) == 1


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"candidates": {"score_arm_b.bais": [1]}}, "Did you mean 'score_arm_b.bias'?"),
        ({"candidates": {"bias": [1]}}, "write it as step.param"),
        ({"candidates": {BIAS: []}}, "at least 1 item"),
        ({"candidates": {"decision_report.title": ["x" * 2001]}}, "longer than 2,000 bytes"),
        ({"weights": {BRIER: 0}}, "all are 0"),
        ({"weights": {BRIER: "high"}}, "valid number"),
        ({"inputs": {"csv": ""}}, "no input 'csv'"),
        (
            {"baseline": recipe(step("t", "format.markdown_report")), "candidates": {"t.max_rows": [1]}},
            "no step of the baseline has metrics, or a dataset of one row",
        ),
    ],
)
def test_a_fault_that_needs_no_run_is_refused_before_any(client, request_, words):
    job = tune(client, **request_)
    assert job.outcome == "blocked" and words in job.error.message
    assert client.jobs(parent_id=job.id) == []


def test_a_baseline_that_fails_blocks_the_tuning(client):
    job = tune(client, inputs={"raw_csv": "a,b\n1,2\n"})
    assert job.error.code == "step_failed" and job.error.message.startswith("baseline: step 'dedupe_rows'")


def test_the_grid_gives_each_variant_once_and_the_nearest_first():
    grid = grid_of({BIAS: [0, -2.2, 0.0, 1, 2], "eval_arm_b.threshold": [0.1, 0.2], "score_arm_a.bias": [5]})
    points = list(grid.around(grid.start))
    assert grid.size == len(set(points)) == len(points) == 8 and not grid.holds_baseline
    assert points[:5] == [(0, 0, 1), (1, 0, 1), (0, 0, 0), (0, 0, 2), (0, 0, 3)]


def test_a_vast_grid_is_never_written_out():
    names = [
        BIAS,
        "score_arm_a.bias",
        "eval_arm_a.threshold",
        "eval_arm_b.threshold",
        "select_winner.prior_mean",
    ]
    grid = grid_of({name: [n / 1000 for n in range(1000)] for name in names})
    assert grid.size == 10**15 and len(set(itertools.islice(grid.around(grid.start), 250))) == 250


def test_scores_that_differ_by_rounding_error_tie_and_those_that_cannot_be_had_are_refused():
    assert score_of({"a": 0.1, "b": 0.2}, {"a": 1, "b": 1}) == score_of({"a": 0.3}, {"a": 1})
    with pytest.raises(Refusal, match="no number for b"):
        score_of({"a": 1}, {"a": 1, "b": 1})
    for metrics in ({"a": 1e308, "b": 1e308}, {"a": 10**400, "b": 0}):
        with pytest.raises(Refusal, match="too large"):
            score_of(metrics, {"a": 10.0, "b": -10.0})
