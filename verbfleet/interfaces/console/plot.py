"""A tuning's ranking as a plot of score against rank. Places are percentages, so it fits any width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from verbfleet.schemas.canonical import JsonObject

TICKS = 4


@dataclass(frozen=True)
class Plot:
    points: list[tuple[float, float, JsonObject]]
    ticks: list[tuple[float, str]]
    baseline: float | None


def plot_ranking(ranking: Sequence[JsonObject]) -> Plot | None:
    scored = [entry for entry in ranking if entry["score"] is not None]
    if not scored:
        return None
    scores: list[float] = [entry["score"] for entry in scored]
    least, most = min(scores), max(scores)
    span = most / TICKS - least / TICKS
    step = _round_step(span if span > abs(most) * 1e-9 else abs(most) / TICKS or 1)
    first, last = math.floor(least / step), math.ceil(most / step)
    last = max(last, first + 1)

    def height(score: float) -> float:
        return float(round(100 - 100 * (score / step - first) / (last - first), 2))

    points = [
        (round(100 * (index + 0.5) / len(scored), 2), height(entry["score"]), entry)
        for index, entry in enumerate(scored)
    ]
    return Plot(
        points,
        ticks=[(height(tick * step), f"{tick * step:.10g}") for tick in range(first, last + 1)],
        baseline=next((y for _, y, entry in points if entry["baseline"]), None),
    )


def _round_step(rough: float) -> float:
    power = 10.0 ** math.floor(math.log10(rough))
    return next((power * factor for factor in (1, 2, 5) if power * factor >= rough), power * 10)
