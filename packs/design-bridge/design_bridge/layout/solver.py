"""Finds a layout, or the demands that rule one out.

The search has one thread and is bounded by work done, not by the clock, so it is repeatable.
"""

from collections.abc import Collection, Sequence

from ortools.sat.python import cp_model

from design_bridge.catalog import listed, rules_for, spoken
from design_bridge.documents.layout import LayoutProblem, Piece, Placement
from design_bridge.layout.model import LayoutModel
from design_bridge.layout.paths import unreachable
from design_bridge.layout.preferences import Preferences
from verbfleet import Refusal

# In CP-SAT's deterministic seconds.
EFFORT_TO_IMPROVE = 0.15
EFFORT_TO_ARRANGE = 0.4
EFFORT_TO_DECIDE = 3.0
EFFORT_TO_EXPLAIN = 0.05


def solve(problem: LayoutProblem) -> list[Placement]:
    """The main pieces are placed together. Suggested accessories then go where there is space, one by one."""
    extras = [p for p in problem.pieces if p.origin == "suggested" and rules_for(p.type).accessory]
    main = [piece for piece in problem.pieces if piece not in extras]
    placed = _arrange(problem, main, [])
    if placed is None:
        extras = [piece for piece in problem.pieces if piece.origin == "suggested"]
        needed = [piece for piece in problem.pieces if piece not in extras]
        placed = (_arrange(problem, needed, []) if needed != main else None) or _any_layout(problem, needed)
    hosts = {relation.obj1: relation.obj2 for relation in problem.relations}
    for piece in extras:
        orphan = piece.id in hosts and hosts[piece.id] not in {each.id for each in placed}
        if not orphan or rules_for(piece.type).alone:
            placed = _arrange(problem, [piece], placed) or placed
    return placed


def _arrange(
    problem: LayoutProblem, pieces: Sequence[Piece], fixed: Sequence[Placement]
) -> list[Placement] | None:
    """The best layout found with a fixed effort. A path joins the model only once a layout has lacked it."""
    model = LayoutModel(problem, pieces, fixed)
    model.cp.add_bool_and(model.demands.values())
    Preferences(model)
    effort = EFFORT_TO_ARRANGE / (5 if fixed else 1)
    while effort > 0:
        solver = _solver(problem, EFFORT_TO_IMPROVE)
        if solver.solve(model.cp) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
            break
        placed = model.placements(solver)
        if not (cut_off := unreachable(problem.room, placed)):
            return placed
        for goal in cut_off[:2]:
            model.require_path(goal)
        model.cp.add_bool_and(model.demands.values())
        effort -= solver.deterministic_time
    return None


def _any_layout(problem: LayoutProblem, pieces: Sequence[Piece]) -> list[Placement]:
    model = LayoutModel(problem, pieces)
    size = f"the room of {problem.room.size.width:g} by {problem.room.size.depth:g} m"
    while True:
        solver = _solver(problem, EFFORT_TO_DECIDE)
        status = solver.solve(_with(model, model.demands))
        if status == cp_model.INFEASIBLE:
            conflict = _conflict(model)
            wanted = listed(list(dict.fromkeys(spoken(piece.type) for piece in pieces))) or "doors"
            raise Refusal(
                f"no layout of the {wanted} fits {size}. "
                f"These demands cannot all be met: {'; '.join(conflict)}",
                code="layout_impossible",
                diagnostics=[{"code": "layout_impossible", "demands": conflict}],
            )
        if status == cp_model.UNKNOWN:
            message = f"{size} is so full that the search neither found a layout nor ruled one out"
            raise Refusal(f"{message}; ask for fewer pieces", code="layout_not_found")
        placed = model.placements(solver)
        if not (cut_off := unreachable(problem.room, placed)):
            return placed
        model.require_path(cut_off[0])


def _conflict(model: LayoutModel) -> list[str]:
    """Drops each demand without which there is still no layout. Those that remain conflict."""
    needed = list(model.demands)
    for demand in reversed(model.demands):
        rest = [each for each in needed if each != demand]
        if _solver(model.problem, EFFORT_TO_EXPLAIN).solve(_with(model, rest)) == cp_model.INFEASIBLE:
            needed = rest
    return needed


def _with(model: LayoutModel, demands: Collection[str]) -> cp_model.CpModel:
    copy = model.cp.clone()
    for words, wanted in model.demands.items():
        copy.add(copy.get_bool_var_from_proto_index(wanted.index) == (words in demands))
    return copy


def _solver(problem: LayoutProblem, effort: float) -> cp_model.CpSolver:
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    solver.parameters.random_seed = problem.seed
    solver.parameters.max_deterministic_time = effort
    solver.parameters.linearization_level = 0
    solver.parameters.cp_model_probing_level = 0
    solver.parameters.max_presolve_iterations = 1
    solver.parameters.symmetry_level = 0
    solver.parameters.absolute_gap_limit = 5
    solver.parameters.catch_sigint_signal = False
    return solver
