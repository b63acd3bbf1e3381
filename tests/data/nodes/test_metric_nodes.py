"""The nodes that take metrics and no rows, against plain models."""

import random
from collections import Counter

import pytest

from tests.data.nodes.model.cells import Fails, r6
from tests.support.node_calls import call
from verbfleet.data.records.rounding import DIGITS_LOST_NOTE
from verbfleet.data.steps import GateFailure, StepFailure
from verbfleet.schemas.canonical import canonical

SCORES = [0, 1, 0.0, 0.25, 0.5, 0.5 + 1e-10, 0.5 + 1e-8, 0.51, 0.75, 1 / 3, -2.5, 40]


def generated_metrics(r):
    metrics = {"f1": r.choice(SCORES), "sample_count": r.choice([0, 0, 1, 2, 7, 1000]), "other": r.random()}
    spoiled = r.choice(["f1", "sample_count"])
    if (luck := r.random()) < 0.05:
        del metrics[spoiled]
    elif luck < 0.1:
        metrics[spoiled] = None
    return metrics


def figure(metrics, key):
    if metrics.get(key) is None:
        raise Fails
    return metrics[key]


def shrinkage_model(a, b, prior_mean, prior_strength, min_margin):
    shrunk, notes = [], []
    for metrics in (a, b):
        raw, n = figure(metrics, "f1"), figure(metrics, "sample_count")
        evidence, divisor = n * raw + prior_strength * prior_mean, n + prior_strength
        exact = prior_mean if divisor == 0 else evidence / divisor
        shrunk.append(r6(exact))
        if abs(shrunk[-1]) < 0.001 and shrunk[-1] != pytest.approx(exact, rel=1e-9, abs=0):
            notes = [DIGITS_LOST_NOTE]
    gain = r6(shrunk[1] - shrunk[0])
    winner = 1 if b["sample_count"] and gain >= min_margin else 0
    selection = {
        "winner": ["candidate_a", "candidate_b"][winner],
        "metric_key": "f1",
        "raw_a": float(a["f1"]),
        "raw_b": float(b["f1"]),
        "shrunk_a": shrunk[0],
        "shrunk_b": shrunk[1],
        "shrunk_gain": gain,
        "min_margin": float(min_margin),
    }
    added = {"shrunk_score": shrunk[winner], "shrunk_gain_vs_a": gain, "promoted_challenger": winner}
    return {"notes": notes, "selection": selection, "winner_metrics": [a, b][winner] | added}


def test_selecting_agrees_with_its_model():
    r, seen = random.Random(1), Counter()
    for _ in range(1000):
        a, b = generated_metrics(r), generated_metrics(r)
        params = {
            "prior_mean": r.choice([0, 0.5, 0.9]),
            "prior_strength": r.choice([0, 0, 0.5, 8]),
            "min_margin": r.choice([0, 0.01, 0.25]),
        }
        try:
            expected = shrinkage_model(a, b, **params)
        except Fails:
            with pytest.raises(StepFailure):
                call("eval.shrinkage_select", a, b, **params)
            seen["fails"] += 1
            continue
        outputs = call("eval.shrinkage_select", a, b, **params)
        assert canonical(outputs) == canonical(expected), (a, b, params)
        seen[expected["selection"]["winner"]] += 1
    assert min(seen[outcome] for outcome in ("fails", "candidate_a", "candidate_b")) > 100


def assertion_model(metrics, metric_key, op, threshold, strict):
    if (value := metrics.get(metric_key, 0 if metric_key == "missing_count" else None)) is None:
        return "fails"
    lead = value - threshold
    holds = {"gt": lead > 0, "gte": lead >= 0, "lt": lead < 0, "lte": lead <= 0, "eq": abs(lead) <= 1e-9}
    if holds[op]:
        return "passes"
    return "blocks" if strict else "notes"


def test_asserting_agrees_with_its_model():
    r, seen = random.Random(2), Counter()
    for _ in range(2000):
        metrics = generated_metrics(r)
        params = {
            "metric_key": r.choice(["f1", "f1", "f1", "missing_count", "absent"]),
            "op": r.choice(["gt", "gte", "lt", "lte", "eq"]),
            "threshold": r.choice([0, 0.5, 1]),
            "strict": r.random() < 0.5,
        }
        try:
            outputs = call("validate.assert_metric", metrics, **params)
        except StepFailure as failure:
            outcome = "blocks" if isinstance(failure, GateFailure) else "fails"
        else:
            assert canonical(outputs["metrics"]) == canonical(metrics)
            outcome = "notes" if outputs["notes"] else "passes"
        assert outcome == assertion_model(metrics, **params), (metrics, params)
        seen[outcome] += 1
    assert min(seen[outcome] for outcome in ("fails", "blocks", "notes", "passes")) > 100
