"""The Design Director: rules that choose the mode, and whose turn it is."""

from design_bridge.catalog import spoken
from design_bridge.documents.pictures import Vision
from design_bridge.documents.requirement import Requirement
from design_bridge.documents.steering import AGENTS, Agent, Evaluation, Mode, TaskPlan
from design_bridge.roles.analyzer import SMALL_EDIT

LARGE_EDIT = 0.6
SCORES: dict[Agent, tuple[str, ...]] = {
    "layout": ("layout_rationality",),
    "style": ("style_consistency", "novelty"),
    "adjuster": ("style_consistency", "novelty"),
}
"""Those that each role can raise."""


def direct(requirement: Requirement, vision: Vision, last: tuple[TaskPlan, Evaluation] | None) -> TaskPlan:
    if last:
        return _next_round(requirement, *last)
    mode, reason = _mode(requirement, vision.photo is not None)
    wishes, weights = requirement.layout_constraints, dict(requirement.priority_weights)
    fixed = [region.id or region.type for region in wishes.immutable_regions]
    return TaskPlan(
        round=1,
        assigned_agents=AGENTS[mode],
        generation_mode=mode,
        constraints_summary={
            "must_keep": wishes.must_keep,
            "must_add": wishes.must_add,
            "must_remove": wishes.must_remove,
            "immutable_regions": fixed,
            "functional_zones": [zone.zone for zone in wishes.functional_zones],
        },
        priority_order=sorted(weights, key=lambda name: -weights[name]),
        routing_decision=reason,
    )


def _mode(requirement: Requirement, has_photo: bool) -> tuple[Mode, str]:
    scope, allowed = requirement.edit_scope.scope_value, requirement.edit_scope.allowed_operations
    retouch = requirement.hint_adjuster or (has_photo and scope < SMALL_EDIT)
    if retouch and "inpaint" in allowed:
        why = "The requirement hints at it" if requirement.hint_adjuster else f"The scope is only {scope:g}"
        return "inpaint", f"{why}, so the picture is retouched."
    hints = {"layout": requirement.hint_layout, "style": requirement.hint_style}
    if wanted := [operation for operation, hinted in hints.items() if hinted]:
        reason = f"The requirement hints at {' and '.join(wanted)}"
    else:
        wanted = ["layout", "style"] if scope >= LARGE_EDIT else ["style"]
        reason = f"A scope of {scope:g} calls for {' and '.join(wanted)}"
    if barred := [each for each in [*(["inpaint"] if retouch else []), *wanted] if each not in allowed]:
        reason += f"; not allowed: {', '.join(barred)}"
    chosen = [each for each in wanted if each in allowed] or [each for each in hints if each in allowed]
    modes: dict[tuple[str, ...], Mode] = {
        ("layout", "style"): "layout_and_style",
        ("layout",): "layout_only",
        ("style",): "style_only",
        (): "inpaint",
    }
    return modes[tuple(chosen)], f"{reason}."


def _next_round(requirement: Requirement, plan: TaskPlan, evaluation: Evaluation) -> TaskPlan:
    """The weakest score is the one whose shortfall from 1 costs the weighted score most."""
    weights, scores = dict(requirement.priority_weights), dict(evaluation.scores)
    options = [(agent, score) for agent in AGENTS[plan.generation_mode] for score in SCORES[agent]]
    agent, score = max(options, key=lambda option: weights[option[1]] * (1 - scores[option[1]]))
    measures = evaluation.measures[score]
    measure = min(measures, key=lambda name: measures[name])
    return TaskPlan.model_validate(
        dict(plan)
        | {
            "round": plan.round + 1,
            "assigned_agents": [agent],
            "improve": plan.improve | {agent: [*plan.improve.get(agent, []), measure]},
            "routing_decision": (
                f"{spoken(score).capitalize()} ({scores[score]:.2f}) cost the most, "
                f"so the {agent} role works on its {measure} ({measures[measure]:.2f})."
            ),
        }
    )
