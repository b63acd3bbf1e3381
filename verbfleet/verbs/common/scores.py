"""A run's metrics, and the score that weights make of them."""

import math
from collections.abc import Mapping

from verbfleet.engine.compiler.diagnostics import closest
from verbfleet.errors import Refusal
from verbfleet.schemas.base import clip
from verbfleet.schemas.job import Job

SIGNIFICANT_DIGITS = 12
"""Scores are rounded to this many digits, so that sums which differ by float error are ties."""

Metrics = dict[str, int | float]


def named_metrics(child: Job) -> Metrics:
    """The numbers on every `metrics` port, by `step.port.metric`, even one that a later step consumes."""
    return {
        f"{port}.{name}": value
        for port, metrics in child.details.get("metrics", {}).items()
        for name, value in sorted(metrics.items())
        if type(value) in (int, float)
    }


def resolve_weights(weights: Mapping[str, float], available: Metrics) -> dict[str, float]:
    """Weights by full name. The step, the port or both may be left out where one metric fits the rest."""
    resolved: dict[str, float] = {}
    for name, weight in weights.items():
        matches = [name] if name in available else [full for full in available if name in _short_names(full)]
        if len(matches) != 1:
            raise _unmatched(name, matches, available)
        if matches[0] in resolved:
            raise Refusal(f"weights: {matches[0]} is named twice")
        resolved[matches[0]] = weight
    return resolved


def score_of(metrics: Metrics, weights: Mapping[str, float]) -> float:
    if absent := [name for name in weights if name not in metrics]:
        raise Refusal(f"the run gave no number for {', '.join(absent)}", code="metric_not_found")
    try:
        score = math.fsum(weight * metrics[name] for name, weight in weights.items())
    except (OverflowError, ValueError):
        score = math.inf
    if not math.isfinite(score):
        raise Refusal("the score is too large for a number; use smaller weights", code="score_overflow")
    return float(f"{score:.{SIGNIFICANT_DIGITS}g}") + 0.0


def _short_names(full: str) -> tuple[str, ...]:
    step_id, port, metric = full.split(".", 2)
    return f"{step_id}.{metric}", f"{port}.{metric}", metric


def _unmatched(name: str, matches: list[str], available: Metrics) -> Refusal:
    options = matches or list(available)
    if matches:
        message = f"weights: {clip(name, 130)!r} is ambiguous; name it {' or '.join(matches)}"
    else:
        meant = closest(clip(name, 200), (_short_names(full)[0] for full in available))
        hint = f" (did you mean {meant!r}?)" if meant else ""
        message = f"weights: the baseline has no metric {clip(name, 130)!r}{hint}; it has {_listed(options)}"
    diagnostic = {"code": "metric_not_found", "message": message, "options": options}
    return Refusal(message, code="metric_not_found", diagnostics=[diagnostic])


def _listed(names: list[str]) -> str:
    ports: dict[str, list[str]] = {}
    for full in names:
        step_id, port, metric = full.split(".", 2)
        ports.setdefault(f"{step_id}.{port}", []).append(metric)
    return clip("; ".join(f"{port}.{{{', '.join(held)}}}" for port, held in ports.items()) or "none", 4000)
