"""The Recipes page, and a published recipe with its versions and runs."""

import json
from itertools import pairwise
from typing import Any

from fastapi import APIRouter, Response

from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.interfaces.console.pages.opening import draft_of
from verbfleet.interfaces.console.visit import Posted, SignedIn, Visit
from verbfleet.jobs.pipelines.apply import difference
from verbfleet.schemas.published import not_found

SHOWN_CHANGES = 20

router = APIRouter()


@router.get("/recipes")
def recipes_page(visit: SignedIn) -> Response:
    library = visit.service.pipelines.library
    return visit.page(
        "recipes.html",
        published=[(each, library.runs(each.name, 1)) for each in library.recipes()],
        scheduled=library.schedules_by_recipe(),
        drafts=library.drafts(),
        bundled=[document["recipe"] for document in bundled_recipes().values()],
    )


@router.get("/published/{name}")
def published_page(visit: SignedIn, name: str, draft: str | None = None) -> Response:
    """`draft` is what it was published from just now, whose inputs a schedule can take over."""
    pipelines = visit.service.pipelines
    versions = pipelines.library.versions(name)
    newest = [pipelines.library.recipe(each.reference) for each in versions[: SHOWN_CHANGES + 1]]
    shown = next((each for each in versions if each.live), versions[0])
    return visit.page(
        "published.html",
        shown=pipelines.library.recipe(shown.reference),
        versions=versions,
        changes={new.version: difference(old.document, new.document) for new, old in pairwise(newest)},
        runs=pipelines.library.runs(name, 10),
        schedules=list(map(pipelines.schedules.get, pipelines.library.schedules_by_recipe().get(name, ()))),
        draft=draft,
    )


@router.post("/published/{reference}/open")
def open_published(visit: SignedIn, _: Posted, reference: str) -> Response:
    found = visit.service.pipelines.library.recipe(reference)
    draft = draft_of(visit, found.reference, latest_inputs(visit, found.name))
    return visit.go("editor", visit.service.put_noun(draft.to_json()))


@router.post("/drafts/{name}/open")
def open_draft(visit: SignedIn, _: Posted, name: str) -> Response:
    """One that the editor did not save is a plain recipe."""
    pins = {each.name: each.pin for each in visit.service.pipelines.library.drafts()}
    if name not in pins:
        raise not_found("draft", name, pins)
    if json.loads(visit.service.noun(pins[name])).get("saved_as") == name:
        return visit.go("editor", pins[name])
    draft = draft_of(visit, pins[name], None).model_copy(update={"saved_as": name})
    return visit.go("editor", visit.service.put_noun(draft.to_json()))


@router.post("/published/{reference}/rollback")
def roll_back(visit: SignedIn, _: Posted, reference: str) -> Response:
    return visit.go("published", visit.service.pipelines.library.rollback(reference).name)


@router.post("/published/{name}/unpublish")
def unpublish(visit: SignedIn, _: Posted, name: str) -> Response:
    return visit.go("published", visit.service.pipelines.library.unpublish(name).name)


@router.post("/drafts/{name}/remove")
def remove_draft(visit: SignedIn, _: Posted, name: str) -> Response:
    visit.service.pipelines.library.remove_draft(name)
    return visit.go("recipes")


def latest_inputs(visit: Visit, name: str) -> Any:
    """Those of the recipe's latest run, as its request gave them."""
    runs = (job for job in visit.service.pipelines.library.runs(name) if job.verb == "run-recipe")
    return next((visit.service.request(job.id).get("inputs") for job in runs), None)
