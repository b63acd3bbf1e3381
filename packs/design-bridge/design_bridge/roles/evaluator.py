"""The Evaluator: three scores measured from the geometry and the picture, and whether to go on."""

from statistics import fmean

import numpy as np
from PIL import Image

from design_bridge.catalog import spoken
from design_bridge.colours import Array, lab, rgb
from design_bridge.documents.base import Document
from design_bridge.documents.layout import LayoutProblem, SceneGraph
from design_bridge.documents.requirement import PriorityWeights, Requirement, StylePreferences
from design_bridge.documents.steering import Evaluation, Scores
from design_bridge.images import decode
from design_bridge.layout.measures import faults, qualities
from design_bridge.roles.stylist import natural_colours, palette_of
from verbfleet import BlobRef, Flow

SAMPLE = 192, 128
BREACH = 0.6
"""What each broken rule multiplies the layout's score by."""
SHADE = np.array([0.3, 1, 1], np.float32)
"""Lightness counts for less in matching a palette, since shadows change it."""
BARE_ROOM = "#E6E4E0"
WEAK = 0.8
ADVICE = {
    "rules": "mend the broken rules",
    "windows": "move furniture away from the windows",
    "relations": "put each piece with the one that it belongs to",
    "space": "leave more floor around the main pieces",
    "daylight": "bring the desk nearer to a window",
    "zones": "gather each zone's furniture",
    "balance": "spread the furniture more evenly",
    "structure": "keep more of the photo's outlines",
    "palette": "bring the large surfaces nearer to the palette",
    "coverage": "show every colour of the palette",
    "variety": "add pattern and contrast",
    "change": "be bolder with colour",
}


class Progress(Document):
    earlier_scores: list[float]
    target: float
    max_rounds: int


def evaluate(
    flow: Flow,
    requirement: Requirement,
    render: BlobRef,
    photo: BlobRef | None,
    layout: tuple[LayoutProblem, SceneGraph] | None,
    progress: Progress,
) -> Evaluation:
    before = decode(flow.read(photo)) if photo else None
    return judge(requirement, decode(flow.read(render)), before, layout, progress)


def judge(
    requirement: Requirement,
    render: Image.Image,
    photo: Image.Image | None,
    layout: tuple[LayoutProblem, SceneGraph] | None,
    progress: Progress,
) -> Evaluation:
    pixels, before = _sampled(render), _sampled(photo) if photo else lab(rgb(BARE_ROOM))
    arranged, issues = _layout(*layout) if layout else ({"structure": _structure(pixels, before)}, [])
    style = _style(pixels.reshape(-1, 3), requirement.style_preferences)
    novelty = _novelty(pixels, before)
    scores = Scores(
        layout_rationality=round(
            arranged.get("rules", 1) * fmean([v for name, v in arranged.items() if name != "rules"] or [1]), 3
        ),
        style_consistency=round(0.75 * style["palette"] + 0.25 * style["coverage"], 3),
        novelty=round(fmean(novelty.values()), 3),
    )
    parts = dict(zip(Scores.model_fields, (arranged, style, novelty), strict=True))
    measures = {
        score: {name: round(value, 3) for name, value in part.items()} for score, part in parts.items()
    }
    weak = sorted((value, name) for part in measures.values() for name, value in part.items() if value < WEAK)
    total = weighted(scores, requirement.priority_weights)
    stop = _reason_to_stop(total, progress)
    advice = [ADVICE[name] for _, name in weak]
    return Evaluation(
        scores=scores,
        measures=measures,
        weighted_score=total,
        decision="stop" if stop else "continue",
        feedback=stop or f"{total:.2f} is short of the target of {progress.target:g}.",
        issues_found=issues + [f"{name} is low ({value:.2f})" for value, name in weak if name != "rules"],
        suggestions=advice,
    )


def weighted(scores: Scores, weights: PriorityWeights) -> float:
    return round(fmean([value for _, value in scores], [weight for _, weight in weights]), 6)


def _reason_to_stop(total: float, progress: Progress) -> str | None:
    if total >= progress.target:
        return f"{total:.2f} meets the target of {progress.target:g}."
    if progress.earlier_scores and total <= (best := max(progress.earlier_scores)):
        return f"{total:.3f} gains nothing on {best:.3f}."
    if len(progress.earlier_scores) + 1 >= progress.max_rounds:
        return f"{total:.2f}, in the last round allowed."
    return None


def _layout(problem: LayoutProblem, graph: SceneGraph) -> tuple[dict[str, float], list[str]]:
    pieces = graph.furniture_placements
    ids = {piece.id for piece in pieces}
    broken = [breach for breaches in faults(graph.room, pieces).values() for breach in breaches]
    broken += [
        f"{spoken(p.id)} is missing" for p in problem.pieces if p.origin != "suggested" and p.id not in ids
    ]
    relations = [each for each in problem.relations if {each.obj1, each.obj2} <= ids]
    return {"rules": BREACH ** len(broken)} | qualities(graph.room, pieces, relations, problem.zones), broken


def _sampled(image: Image.Image) -> Array:
    return lab(np.asarray(image.resize(SAMPLE, Image.Resampling.BOX), np.float32) / np.float32(255))


def _structure(pixels: Array, before: Array) -> float:
    """The cosine between the two pictures' edge strengths."""
    one, other = (np.hypot(*np.gradient(each[..., 0])).ravel() + 1e-3 for each in (pixels, before))
    return min(float(one @ other / np.linalg.norm(one) / np.linalg.norm(other)), 1)


def _style(pixels: Array, preferences: StylePreferences) -> dict[str, float]:
    palette = palette_of(preferences)
    wanted = lab(np.array([rgb(colour) for colour in (*palette, *natural_colours(preferences).values())]))
    distances = np.linalg.norm((pixels[:, None] - wanted) * SHADE, axis=2)
    shares = (distances[:, : len(palette)] < 10).mean(axis=0)
    return {
        "palette": float(np.exp(-((distances.min(axis=1) / 14) ** 2)).mean()),
        "coverage": float(np.minimum(shares / 0.03, 1).mean()),
    }


def _novelty(pixels: Array, before: Array) -> dict[str, float]:
    _, counts = np.unique(np.rint(pixels.reshape(-1, 3) / 10) @ [1, 100, 10_000], return_counts=True)
    shares = counts / counts.sum()
    return {
        "variety": min(float(abs(shares @ np.log2(shares))) / 5, 1),
        "change": min(float(np.linalg.norm(pixels - before, axis=2).mean()) / 30, 1),
    }
