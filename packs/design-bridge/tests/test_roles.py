import numpy as np
import pytest
from PIL import Image

from design_bridge import catalog
from design_bridge.documents.layout import SceneGraph
from design_bridge.documents.requirement import PriorityWeights
from design_bridge.documents.steering import Evaluation, Scores
from design_bridge.labels import ADE20K, mask_of
from design_bridge.preview.furniture import BUILDERS
from design_bridge.preview.perspective import Studio
from design_bridge.preview.props import Look
from design_bridge.preview.scene import Scene
from design_bridge.preview.solids import Pen
from design_bridge.roles import director, evaluator, planner
from design_bridge.roles.stylist import design_style
from design_bridge.wish import spot_terms

from .samples import Seen, problem, requirement

ALL = ["inpaint", "layout", "style"]
FIRST_ROUND = evaluator.Progress(earlier_scores=[], target=1, max_rounds=3)


@pytest.mark.parametrize(
    ("hints", "scope", "photo", "allowed", "mode"),
    [
        ("adjuster layout", 0.9, None, ALL, "inpaint"),
        ("layout style", 0.29, "photo", ALL, "inpaint"),
        ("layout style", 0.3, "photo", ALL, "layout_and_style"),
        ("", 0.2, None, ALL, "style_only"),
        ("layout", 0.1, None, ALL, "layout_only"),
        ("style", 0.9, None, ALL, "style_only"),
        ("", 0.6, None, ALL, "layout_and_style"),
        ("", 0.59, None, ALL, "style_only"),
        ("adjuster", 0.8, "photo", ["layout", "style"], "layout_and_style"),
        ("layout style", 0.8, None, ["style"], "style_only"),
        ("style", 0.8, None, ["layout"], "layout_only"),
        ("layout", 0.8, "photo", ["inpaint"], "inpaint"),
    ],
)
def test_the_mode_follows_hints_scope_and_what_is_allowed(hints, scope, photo, allowed, mode):
    top = {f"hint_{hint}": True for hint in hints.split()}
    wanted = requirement(top=top | {"edit_scope": {"scope_value": scope, "allowed_operations": allowed}})
    assert director.direct(wanted, Seen(photo), None).generation_mode == mode


def after(wanted, *values):
    """The plan that follows a first round with these scores."""
    scores = dict(zip(Scores.model_fields, values, strict=True))
    measures = [{"space": 1, "balance": values[0]}, {"palette": values[1]}, {"variety": values[2]}]
    parts = dict(zip(scores, measures, strict=True))
    evaluation = Evaluation(
        scores=scores, measures=parts, weighted_score=0.5, decision="continue", feedback=""
    )
    return director.direct(wanted, Seen(), (director.direct(wanted, Seen(), None), evaluation))


def test_a_later_round_goes_to_the_modes_role_whose_score_costs_most():
    assert after(requirement(), 0.7, 0.9, 0.6).improve == {"layout": ["balance"]}
    assert after(requirement(), 0.9, 0.6, 0.6).improve == {"style": ["palette"]}
    assert after(requirement(), 0.9, 0.9, 0.3).improve == {"style": ["variety"]}
    plan = after(requirement(top={"hint_style": True}), 0.1, 0.9, 0.9)
    assert (plan.round, plan.generation_mode, plan.assigned_agents) == (2, "style_only", ["style"])


@pytest.fixture(scope="module")
def room():
    palette = {"style_preferences": {"primary_style": "nordic", "color_palette": ["#F4F3EF", "#55795A"]}}
    wanted = requirement(goal="renovation", must_keep=["sofa"], must_add=["bookshelf", "desk"], top=palette)
    stated = problem(wanted)
    return wanted, stated, planner.plan_space(stated)


def studio(graph, preferences, improve=()):
    style = design_style(preferences, list(improve), {})
    return Studio(Scene(graph, Look(style.color_guidance.surfaces, style.finishes)), 120)


@pytest.fixture(scope="module")
def picture(room):
    return studio(room[2], room[0].style_preferences).perspective()


def judged(room, picture, graph=None, progress=FIRST_ROUND):
    return evaluator.judge(room[0], picture, None, (room[1], graph or room[2]), progress)


def test_blocking_a_window_lowers_the_layout_score_alone(room, picture):
    graph = room[2].model_dump()
    moved = {"position": {"x": 2.3, "y": 3.65}, "rotation": 0}
    kept = [p for p in graph["furniture_placements"] if p["type"] == "bookshelf" or p["position"]["y"] < 2.6]
    with_it = [p | moved if p["type"] == "bookshelf" else p for p in kept]
    good, bad = (
        judged(
            room,
            picture,
            SceneGraph.model_validate(graph | {"furniture_placements": pieces, "spatial_relations": []}),
        )
        for pieces in (kept, with_it)
    )
    assert bad.scores.layout_rationality < 0.7 * good.scores.layout_rationality
    assert "bookshelf 1 blocks window 1" in set(bad.issues_found) - set(good.issues_found)
    assert (bad.scores.style_consistency, bad.scores.novelty) == (
        good.scores.style_consistency,
        good.scores.novelty,
    )


def test_leaving_the_palette_lowers_the_style_score_and_not_the_layouts(room, picture):
    other = room[0].style_preferences.model_copy(update={"color_palette": ["#DDB0AC", "#6F5585", "#A8352E"]})
    good, bad = judged(room, picture).scores, judged(room, studio(room[2], other).perspective()).scores
    assert bad.style_consistency < good.style_consistency - 0.2
    assert bad.layout_rationality == good.layout_rationality


def test_a_blank_picture_or_the_photo_itself_is_no_novelty(room, picture):
    assert judged(room, Image.new("RGB", (120, 80), "#E6E4E0")).scores.novelty < 0.01
    same = evaluator.judge(room[0], picture, picture, None, FIRST_ROUND).measures
    assert (same["novelty"]["change"], same["layout_rationality"]["structure"]) == (0, 1)
    flipped = evaluator.judge(room[0], picture.rotate(180), picture, None, FIRST_ROUND)
    assert flipped.scores.layout_rationality < 0.7


def test_the_weighted_score_is_the_mean_under_the_weights():
    scores = Scores(layout_rationality=0.8, style_consistency=0.7, novelty=0.6)
    for unit in (0.1, 2):
        weights = PriorityWeights(layout_rationality=5 * unit, style_consistency=3 * unit, novelty=2 * unit)
        assert evaluator.weighted(scores, weights) == 0.73


@pytest.mark.parametrize(
    ("earlier", "target", "rounds", "words"),
    [
        ([], 0.1, 3, "meets the target"),
        ([0.99], 1, 3, "gains nothing"),
        ([0.1], 1, 2, "last round"),
        ([0.1], 1, 3, None),
    ],
)
def test_when_the_loop_stops(room, picture, earlier, target, rounds, words):
    progress = evaluator.Progress(earlier_scores=earlier, target=target, max_rounds=rounds)
    evaluation = judged(room, picture, progress=progress)
    assert (
        evaluation.decision == ("stop" if words else "continue")
        and (words or "short of") in evaluation.feedback
    )


@pytest.mark.parametrize(("score", "measure"), [("style_consistency", "palette"), ("novelty", "change")])
def test_the_stylist_raises_the_measure_that_it_is_asked_to(room, picture, score, measure):
    revised = studio(room[2], room[0].style_preferences, [measure]).perspective()
    assert judged(room, revised).measures[score][measure] > judged(room, picture).measures[score][measure]


def test_the_planner_raises_the_measure_that_it_is_asked_to(room, picture):
    stated = planner.state_problem(room[0], Seen(), after(room[0], 0.5, 1, 1), room[2], 0)
    before, revised = (judged(room, picture, graph) for graph in (room[2], planner.plan_space(stated)))
    assert (
        revised.measures["layout_rationality"]["balance"] > before.measures["layout_rationality"]["balance"]
    )


def test_the_maps_agree_with_the_picture(room, picture):
    maps = studio(room[2], room[0].style_preferences).maps()
    sofa, wall = (mask_of(maps.segmentation, maps.labels[label]) for label in ("sofa", "wall"))
    red, green, blue = np.median(np.asarray(picture)[sofa], axis=0)
    assert green > red + 10 and green > blue + 10 and sofa.mean() > 0.02
    depth = np.asarray(maps.depth)
    assert depth[-1].mean() > np.median(depth[wall]) and (depth.min(), depth.max()) == (0, 255)


def test_every_piece_in_every_style_is_drawn_within_its_footprint():
    assert len(catalog.STYLES) >= 12
    looks = {
        (s.finishes.legs, s.finishes.rounded): Look(s.surfaces, s.finishes) for s in catalog.STYLES.values()
    }
    for name, entry in catalog.FURNITURE.items():
        assert entry.label in ADE20K and {*entry.hosts, *entry.brings} <= catalog.FURNITURE.keys()
        half = np.array(entry.size[:2]) / 200
        for look in looks.values():
            BUILDERS[entry.shape](Pen(solids := []), look, *half, entry.size[2] / 100)
            assert all((abs(solid.centre[:2]) <= half).all() for solid in solids), name


@pytest.mark.parametrize(
    ("wish", "room", "style", "wishes", "unread"),
    [
        ("A Nordic living room with a desk", "living_room", "nordic", {"must_add": ["desk"]}, []),
        (
            "Mid-century bedroom: keep the bed, no TV, add two armchairs and a piano",
            "bedroom",
            "mid_century",
            {"must_keep": ["bed"], "must_remove": ["tv_stand"], "must_add": ["armchair"] * 2},
            ["piano"],
        ),
        (
            "北歐風格的客廳 保留沙發 加兩張書桌 不要地毯",
            "living_room",
            "nordic",
            {"must_keep": ["sofa"], "must_remove": ["rug"], "must_add": ["desk"] * 2},
            [],
        ),
    ],
)
def test_the_reading_that_is_offered_for_a_wish(wish, room, style, wishes, unread):
    draft, left_out = spot_terms(wish, has_photo=False)
    assert (draft["meta"]["room_type"], draft["style_preferences"]["primary_style"]) == (room, style)
    assert (draft["layout_constraints"], left_out) == (wishes, unread)
