"""Makes a broken recipe fit to be edited, so that no fault is out of the editor's reach."""

from typing import Any

from verbfleet.engine.compiler.diagnostics import closest
from verbfleet.engine.compiler.linking import link
from verbfleet.interfaces.console.draft import Catalog
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.recipe import Recipe, Step

TITLE, GOAL = "Untitled recipe", "Say what this recipe is for."
NO_NODE = "none"


def openable(document: Any) -> tuple[Any, list[str]]:
    """The document with what a recipe must have, and without what it may not; and what was changed."""
    if isinstance(document, dict) and isinstance(document.get("recipe"), dict):
        recipe, notes = openable(document["recipe"])
        return document | {"recipe": recipe}, notes
    if not isinstance(document, dict) or not isinstance(document.get("steps"), list):
        return document, []
    notes = []
    needs = {"recipe_id": "untitled", "title": TITLE, "goal": GOAL}
    recipe = _fitted(document, "the recipe", [*Recipe.model_fields, "$schema"], needs, notes)
    recipe["steps"] = list(recipe["steps"])
    for place, step in enumerate(recipe["steps"]):
        if isinstance(step, dict):
            needs = {"step_id": f"step_{place + 1}"} | ({} if "sql" in step else {"node_id": NO_NODE})
            known = [*Step.model_fields, "in", "sql"]
            recipe["steps"][place] = _fitted(step, f"step {place + 1}", known, needs, notes)
    return recipe, notes


def _fitted(
    found: JsonObject, what: str, known: list[str], needs: JsonObject, notes: list[str]
) -> JsonObject:
    kept = {key: value for key, value in found.items() if key in known}
    for key in [key for key in found if key not in known]:
        if meant := closest(key, [name for name in known if name not in kept]):
            kept[meant] = found[key]
        fate = f"was read as {meant!r}" if meant else "was left out"
        notes.append(f"{what} had the unknown key {clip(key, 60)!r}, which {fate}")
    for key, stand_in in needs.items():
        if kept.get(key) in (None, ""):
            kept[key] = stand_in
            notes.append(f"{what} had no {key}, and has {stand_in!r} for now")
    return kept


def without_loose_ends(recipe: Recipe, catalog: Catalog) -> Recipe:
    """Without the edges, inputs and outputs that name what is not there, or that feed a port twice."""
    linked, step_ids = link(recipe, catalog), {step.step_id for step in recipe.steps}

    def exists(name: str, side: str) -> bool:
        step_id, _, port = name.partition(".")
        if (contract := linked.contracts.get(step_id)) is None or step_id in linked.unread:
            return step_id in step_ids
        return any(own.name == port for own in getattr(contract, side))

    edges = {
        end: edge
        for edge in recipe.edges
        if exists(end := f"{edge.dst_step}.{edge.dst_port}", "inputs")
        and exists(f"{edge.src_step}.{edge.src_port}", "outputs")
    }
    kept = {
        "edges": list(edges.values()),
        "external_inputs": [n for n in recipe.external_inputs if exists(n, "inputs") and n not in edges],
        "outputs": [name for name in recipe.outputs or () if exists(name, "outputs")] or None,
    }
    return recipe.model_copy(update=kept)
