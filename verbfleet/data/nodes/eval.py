"""Judging scores against labels, and one candidate against another."""

from typing import Any

import polars as pl

from verbfleet.data.nodes.declare import SelfTest, node
from verbfleet.data.ports import Outputs, metric_value
from verbfleet.data.records.columns import counted, quoted
from verbfleet.data.records.precision import rate_of
from verbfleet.data.records.rounding import LARGEST_SQUARABLE, r6, require_at_most, share_of
from verbfleet.data.records.series import count_true, is_present
from verbfleet.data.records.sums import exact_sum
from verbfleet.data.records.values import Records
from verbfleet.data.records.views import as_numbers, stats_with_missing
from verbfleet.data.steps import note
from verbfleet.schemas.contract import Param, Port

LABELLED_INPUTS = [Port("rows", "records", "Rows with a score and a label.")]
LABELLED_PARAMS = [
    Param(
        "score_field", "str", "The column of scores; higher means positive.", "risk_score", format="column"
    ),
    Param("label_field", "str", "The column of true labels, 1 or 0.", "label", format="column"),
]


def scores_and_truths(rows: Records, score_field: str, label_field: str) -> tuple[pl.Series, pl.Series]:
    """Of the rows that have both: the score, and whether the label is positive."""
    scores, labels = as_numbers(rows, score_field), as_numbers(rows, label_field)
    both = is_present(scores) & is_present(labels)
    labels = labels.filter(both)
    if odd := count_true((labels != 0.0) & (labels != 1.0)):
        note(f"{quoted(label_field)} is neither 0 nor 1 in {counted(odd, 'row')}. 1 or more is positive.")
    return scores.filter(both), labels >= 1.0


@node(
    "eval.binary_metrics",
    inputs=LABELLED_INPUTS,
    outputs=[
        Port(
            "eval_metrics",
            "metrics",
            "`sample_count`, `precision`, `recall`, `f1`, `accuracy`, `brier_score`, "
            "and `missing_count` if above zero.",
        )
    ],
    params=[
        *LABELLED_PARAMS,
        Param(
            "threshold", "float", "The lowest score that predicts a positive.", 0.5, min_value=0, max_value=1
        ),
    ],
    tests=[
        SelfTest(
            "counts a hit and a false alarm, and skips a row with no label",
            {"rows": [{"p": 0.9, "label": 1}, {"p": 0.5, "label": 0}, {"p": 0.1, "label": None}]},
            {
                "eval_metrics": {
                    "sample_count": 2,
                    "precision": 0.5,
                    "recall": 1.0,
                    "f1": 0.666667,
                    "accuracy": 0.5,
                    "brier_score": 0.13,
                    "missing_count": 1,
                }
            },
            {"score_field": "p"},
        )
    ],
)
def binary_metrics(rows: Records, *, score_field: str, label_field: str, threshold: float) -> Outputs:
    """Measure scores against labels at one threshold: precision, recall, F1, accuracy and Brier score.

    A label of at least 1 is positive. Rows that miss the score or the label are skipped. A ratio with nothing
    to divide by is 0.0. Scores outside 0 to 1, and labels other than 0 and 1, earn a note.
    """
    scores, truths = scores_and_truths(rows, score_field, label_field)
    if odd := count_true((scores < 0.0) | (scores > 1.0)):
        note(f"{quoted(score_field)} is outside 0 to 1 in {counted(odd, 'row')}, which skews brier_score.")
        require_at_most(as_numbers(rows, score_field), LARGEST_SQUARABLE, "square")
    predictions = scores >= threshold
    hits = count_true(predictions & truths)
    precision, recall = (hits / count_true(side) if hits else 0.0 for side in (predictions, truths))
    errors = scores - truths.cast(pl.Float64)
    metrics = {
        "sample_count": len(scores),
        "precision": r6(precision),
        "recall": r6(recall),
        "f1": share_of(2 * precision * recall, precision + recall),
        "accuracy": share_of(count_true(predictions == truths), len(scores)),
        "brier_score": share_of(exact_sum(errors * errors), len(scores)),
    }
    return {"eval_metrics": stats_with_missing(metrics, rows.height - len(scores))}


@node(
    "eval.shrinkage_select",
    inputs=[
        Port("candidate_a", "metrics", "The baseline's metrics."),
        Port("candidate_b", "metrics", "The challenger's metrics."),
    ],
    outputs=[
        Port("selection", "json", "The `winner`, with the raw and shrunk figures behind the choice."),
        Port(
            "winner_metrics",
            "metrics",
            "The winner's metrics, with `shrunk_score`, `shrunk_gain_vs_a` and `promoted_challenger`.",
        ),
    ],
    params=[
        Param("metric_key", "str", "The metric to compare; higher is better.", "f1"),
        Param("count_key", "str", "The metric that counts the samples.", "sample_count", advanced=True),
        Param("prior_mean", "float", "The value to expect without evidence.", 0.5, min_value=0, max_value=1),
        Param(
            "prior_strength", "float", "How many samples the prior is worth.", 8, min_value=0, max_value=1000
        ),
        Param("min_margin", "float", "The least gain that lets B win.", 0.01, min_value=0, max_value=0.5),
    ],
    tests=[
        SelfTest(
            "distrusts a perfect score on two samples",
            {"candidate_a": {"f1": 0.75, "sample_count": 32}, "candidate_b": {"f1": 1, "sample_count": 2}},
            {
                "selection": {
                    "winner": "candidate_a",
                    "metric_key": "f1",
                    "raw_a": 0.75,
                    "raw_b": 1.0,
                    "shrunk_a": 0.7,
                    "shrunk_b": 0.6,
                    "shrunk_gain": -0.1,
                    "min_margin": 0.01,
                },
                "winner_metrics": {
                    "f1": 0.75,
                    "sample_count": 32,
                    "shrunk_score": 0.7,
                    "shrunk_gain_vs_a": -0.1,
                    "promoted_challenger": 0,
                },
            },
        )
    ],
)
def shrinkage_select(
    candidate_a: dict[str, Any],
    candidate_b: dict[str, Any],
    *,
    metric_key: str,
    count_key: str,
    prior_mean: float,
    prior_strength: float,
    min_margin: float,
) -> Outputs:
    """Choose between a baseline and a challenger, discounting a metric that rests on few samples.

    Each metric is shrunk to (samples * raw + prior_strength * prior_mean) / (samples + prior_strength). B
    wins if it has samples and its shrunk value leads by at least `min_margin`. A metric that is absent fails
    the step.
    """

    def weigh(metrics: dict[str, Any], port: str) -> tuple[float, float, float]:
        raw, count = (float(metric_value(metrics, key, port)) for key in (metric_key, count_key))
        weight = count + prior_strength
        return raw, count, r6((count * raw + prior_strength * prior_mean) / weight if weight else prior_mean)

    raw_a, _, shrunk_a = weigh(candidate_a, "candidate_a")
    raw_b, count_b, shrunk_b = weigh(candidate_b, "candidate_b")
    gain = r6(shrunk_b - shrunk_a, noise=1e-9)
    promoted = gain >= min_margin and count_b > 0
    selection = {
        "winner": "candidate_b" if promoted else "candidate_a",
        "metric_key": metric_key,
        "raw_a": raw_a,
        "raw_b": raw_b,
        "shrunk_a": shrunk_a,
        "shrunk_b": shrunk_b,
        "shrunk_gain": gain,
        "min_margin": min_margin,
    }
    winner_metrics = {
        **(candidate_b if promoted else candidate_a),
        "shrunk_score": shrunk_b if promoted else shrunk_a,
        "shrunk_gain_vs_a": gain,
        "promoted_challenger": int(promoted),
    }
    return {"selection": selection, "winner_metrics": winner_metrics}


@node(
    "eval.ranking_metrics",
    inputs=LABELLED_INPUTS,
    outputs=[
        Port(
            "eval_metrics",
            "metrics",
            "`sample_count`, `positive_count`, `roc_auc`, `average_precision`, "
            "and `missing_count` if above zero.",
        )
    ],
    params=LABELLED_PARAMS,
    tests=[
        SelfTest(
            "counts a tie as half",
            {
                "rows": [
                    {"p": 9, "label": 1},
                    {"p": 5, "label": 1},
                    {"p": 5, "label": 0},
                    {"p": 1, "label": 0},
                ]
            },
            {
                "eval_metrics": {
                    "sample_count": 4,
                    "positive_count": 2,
                    "roc_auc": 0.875,
                    "average_precision": 0.833333,
                }
            },
            {"score_field": "p"},
        )
    ],
)
def ranking_metrics(rows: Records, *, score_field: str, label_field: str) -> Outputs:
    """Measure how well scores rank positives above negatives: ROC AUC and average precision.

    `roc_auc` is the share of positive-negative pairs in the right order, a tie counting half.
    `average_precision` is the precision at each distinct score, weighted by the recall gained there, with no
    interpolation. A label of at least 1 is positive, and rows that miss the score or the label are skipped. A
    figure that lacks a class it needs is 0.0, with a note.
    """
    scores, truths = scores_and_truths(rows, score_field, label_field)
    positives, negatives = count_true(truths), count_true(~truths)
    if not (positives and negatives):
        note(f"There is no {'negative' if positives else 'positive'} label, so roc_auc is given as 0.0.")
    by_score = pl.DataFrame({"score": scores, "truth": truths}).group_by("score")
    levels = by_score.agg(pl.col("truth").sum(), pl.len()).sort("score", descending=True)
    hits, sizes = levels["truth"].cast(pl.Int64), levels["len"].cast(pl.Int64)
    hits_so_far = hits.cum_sum()
    doubled_wins = int(((sizes - hits) * (hits_so_far * 2 - hits)).sum())
    metrics = {
        "sample_count": len(scores),
        "positive_count": positives,
        "roc_auc": rate_of(doubled_wins, 2 * positives * negatives),
        "average_precision": rate_of(exact_sum(hits * (hits_so_far / sizes.cum_sum())), positives),
    }
    return {"eval_metrics": stats_with_missing(metrics, rows.height - len(scores))}
