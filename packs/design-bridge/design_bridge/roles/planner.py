"""The Space Planner: states the layout as a problem, then solves it."""

from collections import Counter

from design_bridge.catalog import DECOR, FURNITURE, listed, spoken
from design_bridge.documents.layout import LayoutProblem, Piece, Placement, Pose, Relation, SceneGraph
from design_bridge.documents.pictures import Vision
from design_bridge.documents.requirement import Requirement
from design_bridge.documents.steering import AGENTS, TaskPlan
from design_bridge.layout.geometry import WALL_BEHIND, floor, footprint
from design_bridge.layout.inventory import Inventory
from design_bridge.layout.measures import faults
from design_bridge.layout.relations import holds
from design_bridge.layout.room import room_of


def state_problem(
    requirement: Requirement, vision: Vision, plan: TaskPlan, last: SceneGraph | None, seed: int
) -> LayoutProblem:
    """It holds nothing of the style, so its solution is shared by every style."""
    room, wishes = room_of(requirement), requirement.layout_constraints
    may_move = "layout" in AGENTS[plan.generation_mode] or not requirement.space_info.existing_furniture
    seen = [each.type for each in vision.scene_objects if vision.photo and each.type in FURNITURE]
    inventory = Inventory(requirement, room, seen, may_move)
    earlier = last.furniture_placements if last else []
    return LayoutProblem(
        room=room,
        pieces=inventory.pieces,
        relations=inventory.relations,
        existing=inventory.existing,
        may_move=may_move,
        zones=wishes.functional_zones,
        decor=[name for name in DECOR if name not in wishes.must_remove],
        emphasis=plan.improve.get("layout", []),
        differ_from={each.id: Pose(position=each.position, rotation=each.rotation) for each in earlier},
        seed=seed,
    )


def plan_space(problem: LayoutProblem) -> SceneGraph:
    if problem.may_move:
        from design_bridge.layout.solver import (
            solve,
        )  # OR-Tools is slow to import, and a cache hit needs none.

        placed = solve(problem)
    else:
        placed = [Placement(**dict(piece), **dict(problem.existing[piece.id])) for piece in problem.pieces]
    by_id = {piece.id: piece for piece in placed}
    relations = [
        each
        for each in problem.relations
        if {each.obj1, each.obj2} <= by_id.keys() and holds(each.type, by_id[each.obj1], by_id[each.obj2])
    ]
    met = {rule: not breaches for rule, breaches in faults(problem.room, placed).items()}
    met["required_pieces"] = all(p.id in by_id for p in problem.pieces if p.origin != "suggested")
    return SceneGraph(
        room=problem.room,
        furniture_placements=placed,
        spatial_relations=relations,
        decor=problem.decor,
        layout_prompt=_in_words(problem, placed, relations),
        layout_constraints_met=met,
    )


def _in_words(problem: LayoutProblem, placed: list[Placement], relations: list[Relation]) -> str:
    names: dict[str, Piece] = {piece.id: piece for piece in placed}
    places = {
        r.obj1: f"{'facing' if r.type == 'faces' else spoken(r.type)} the {spoken(names[r.obj2].type)}"
        for r in relations
    }
    phrases: Counter[tuple[str, str]] = Counter()
    for piece in placed:
        by_wall = footprint(piece).grown(5).within(floor(problem.room)) != footprint(piece).grown(5)
        alone = f"on the {spoken(WALL_BEHIND[piece.rotation])}" if by_wall else "in the open"
        phrases[spoken(piece.type), places.get(piece.id, alone)] += 1
    parts = [f"{kind} {place}" if n == 1 else f"{kind} ({n}) {place}" for (kind, place), n in phrases.items()]
    return f"{spoken(problem.room.type)} with {listed(parts) or 'no furniture'}"
