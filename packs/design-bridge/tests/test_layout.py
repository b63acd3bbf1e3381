import os
import random
from collections import Counter

import pytest

from design_bridge.catalog import FURNITURE, ROOMS, ZONES
from design_bridge.documents.pictures import Region
from design_bridge.layout.paths import unreachable
from design_bridge.roles import director, planner
from design_bridge.roles.planner import plan_space
from verbfleet import Refusal

from .checker import faults, nonsense
from .samples import Seen, problem, requirement

WALLS = ["north_wall", "east_wall", "south_wall", "west_wall"]
COMMON = [
    "sofa",
    "bed",
    "single_bed",
    "wardrobe",
    "desk",
    "dining_table",
    "bookshelf",
    "tv_stand",
    "armchair",
]
ROOM_COUNT = int(os.environ.get("DESIGN_TEST_ROOMS", 16))


def laid_out(*arguments, **wishes):
    return plan_space(problem(requirement(*arguments, **wishes))).model_dump()


def where(graph):
    return {
        p["id"]: (p["position"]["x"], p["position"]["y"], p["rotation"])
        for p in graph["furniture_placements"]
    }


def standing(kind, x, y, rotation=0):
    return {"type": kind, "position": {"x": x, "y": y}, "rotation": rotation}


def random_requirement(chance):
    size = round(chance.uniform(2.4, 6), 2), round(chance.uniform(2.4, 5), 2)
    walls = chance.sample(WALLS, 4)
    doors = [
        {"position": wall, "offset": round(chance.uniform(0.5, 1.9), 2)}
        for wall in walls[: chance.choice([1, 1, 2])]
    ]
    pillar = {
        "type": "pillar",
        "position": {"x": round(size[0] * chance.uniform(0.5, 0.9), 2), "y": size[1] / 2},
    }
    return requirement(
        chance.choice([*ROOMS]),
        size,
        chance.choice(["new_design", "renovation"]),
        {"doors": doors, "windows": [{"position": wall} for wall in walls[chance.randint(2, 4) :]]},
        must_add=chance.sample(COMMON, chance.randint(1, 3))
        + chance.sample([*FURNITURE], chance.randint(0, 3)),
        immutable_regions=[pillar] if chance.random() < 0.3 else [],
        functional_zones=[{"zone": zone} for zone in chance.sample([*ZONES], chance.randint(0, 1))],
    )


def test_random_rooms_are_laid_out_soundly_or_refused_with_the_conflict():
    outcomes = Counter()
    for seed in range(ROOM_COUNT):
        wanted = random_requirement(random.Random(seed))
        try:
            graph = plan_space(problem(wanted, seed)).model_dump()
        except Refusal as refusal:
            assert refusal.code == "layout_impossible" and refusal.diagnostics[0]["demands"], seed
            outcomes["refused"] += 1
            continue
        assert faults(graph) == nonsense(graph) == [], seed
        assert all(graph["layout_constraints_met"].values()), seed
        assert Counter(p["type"] for p in graph["furniture_placements"]) >= Counter(
            wanted.layout_constraints.must_add
        )
        outcomes["laid out"] += 1
    print(dict(outcomes))
    assert outcomes["laid out"] >= 0.7 * ROOM_COUNT


@pytest.fixture(scope="module")
def bedroom():
    return plan_space(
        problem(requirement("bedroom", (4, 3.6), goal="renovation", must_add=["wardrobe", "bed"]))
    )


@pytest.mark.parametrize(
    ("bed", "wardrobe", "fault"),
    [
        ((2.5, 2.55, 0), (3.4, 0.3, 180), None),
        ((2.5, 2.55, 0), (3.4, 2.0, 180), "wardrobe_1 overlaps"),
        ((2.5, 2.55, 0), (3.5, 0.3, 180), "wardrobe_1 is outside"),
        ((2.5, 2.55, 0), (1.5, 0.3, 180), "wardrobe_1 blocks a door"),
        ((2.95, 0.8, 270), (2.0, 3.3, 0), "wardrobe_1 blocks a window"),
        ((2.0, 1.96, 0), (3.7, 3.0, 270), None),
        ((2.0, 1.05, 180), (3.7, 0.6, 270), None),
    ],
)
def test_the_checker_sees_each_kind_of_fault(bedroom, bed, wardrobe, fault):
    graph = bedroom.model_dump()
    pieces = {piece["type"]: piece for piece in graph["furniture_placements"]}
    graph["furniture_placements"] = [
        pieces[k] | standing(k, *at) for k, at in (("bed", bed), ("wardrobe", wardrobe))
    ]
    assert faults(graph) == ([fault] if fault else [])


@pytest.mark.parametrize(("gap", "cut_off"), [(0.6, []), (0.58, ["wardrobe_1"])])
def test_a_path_needs_sixty_centimetres_by_both_the_pack_and_the_checker(bedroom, gap, cut_off):
    graph = bedroom.model_dump()
    pieces = {piece["type"]: piece for piece in graph["furniture_placements"]}
    barrier = {"size": {"width": 1.0, "depth": 3.6 - gap}} | standing("bed", 2, (3.6 - gap) / 2)
    graph["furniture_placements"] = [
        pieces["bed"] | barrier,
        pieces["wardrobe"] | standing("wardrobe", 3.7, 0.6, 270),
    ]
    changed = type(bedroom).model_validate(graph | {"spatial_relations": []})
    assert unreachable(changed.room, changed.furniture_placements) == cut_off
    assert faults(graph) == [f"{name} is unreachable" for name in cut_off]


def test_only_the_demands_that_conflict_are_named():
    with pytest.raises(Refusal) as refusal:
        laid_out("bedroom", (2.2, 2.2), must_add=["bed", "plant"], space={"windows": []})
    assert refusal.value.diagnostics[0]["demands"] == [
        "the bed (1.6 by 2.1 m) is inside the room",
        "door 1 can swing",
    ]


def test_a_renovation_moves_only_what_must_move_and_as_little_as_it_can():
    existing = [
        standing("sofa", 2.0, 3.35),
        standing("bookshelf", 1.3, 0.15, 180),
        standing("dresser", 4.37, 2, 270),
    ]
    space = {"existing_furniture": existing}
    graph = laid_out(goal="renovation", space=space, must_add=["desk"], must_remove=["dresser"])
    places = where(graph)
    assert places["sofa_1"] == (2.0, 3.35, 0)
    assert places["bookshelf_1"] == (1.37, 0.15, 180)  # Just clear of the door, which ends at 0.97 m.
    assert places.keys() == {"sofa_1", "bookshelf_1", "desk_1", "desk_chair_1"}
    assert faults(graph) == []


def test_style_alone_moves_nothing_and_says_what_is_wrong_as_it_stands():
    space = {"existing_furniture": [standing("wardrobe", 0.6, 0.3, 180)]}
    graph = laid_out(goal="renovation", space=space, must_add=["desk"], top={"hint_style": True})
    assert where(graph) == {"wardrobe_1": (0.6, 0.3, 180)}
    assert graph["layout_constraints_met"]["doors_swing"] is False


def test_a_zone_brings_and_gathers_its_furniture():
    def spread(zones):
        places = where(
            laid_out("study", (6, 5), "renovation", must_add=["desk", "bookshelf"], functional_zones=zones)
        )
        return sum(abs(a - b) for a, b in zip(places["desk_1"][:2], places["bookshelf_1"][:2], strict=True))

    assert spread([{"zone": "work_area", "priority": "high"}]) < 2 < spread([])
    assert "desk_1" in where(
        laid_out(goal="renovation", must_keep=["sofa"], functional_zones=[{"zone": "work_area"}])
    )


def test_a_renovation_keeps_what_the_photo_shows():
    wanted = requirement(goal="renovation", must_remove=["chair"])
    seen = Seen("photo", [Region(type=kind, bbox=(0, 0, 9, 9)) for kind in ("sofa", "chair", "cat")])
    stated = planner.state_problem(wanted, seen, director.direct(wanted, seen, None), None, 0)
    assert [piece.type for piece in stated.pieces if piece.origin == "kept"] == ["sofa"]
