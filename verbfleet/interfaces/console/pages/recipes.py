"""Where editing begins: an empty recipe, a bundled one, a file, or the recipe of a job."""

import io
from typing import Any

from fastapi import APIRouter, Response
from starlette.datastructures import UploadFile

from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.errors import Conflict, Refusal
from verbfleet.interfaces.console.draft import Draft, Given
from verbfleet.interfaces.console.visit import Posted, SignedIn, Visit, text_of
from verbfleet.schemas.canonical import JsonObject, compact
from verbfleet.schemas.documents import parse_document
from verbfleet.schemas.recipe import Recipe
from verbfleet.verbs.common.arguments import read_inputs, read_recipe
from verbfleet.workflow.storage import JobStorage

INLINE_CHARACTERS = 4096
"""A draft is stored anew at each change, so a larger input is kept beside it."""

router = APIRouter()


@router.get("/recipes")
def start_page(visit: SignedIn) -> Response:
    return visit.page("recipes.html", bundled=[document["recipe"] for document in bundled_recipes().values()])


@router.post("/recipes")
def start(visit: SignedIn, form: Posted) -> Response:
    upload = form.get("file")
    if isinstance(upload, UploadFile):
        if not upload.filename:
            raise Refusal("choose a recipe's file first")
        document = parse_document(upload.file.read(), upload.filename, visit.fleet.settings.max_request_bytes)
        if not isinstance(document, dict):
            raise Refusal(f"{upload.filename} must hold one object: a recipe")
        draft = _draft_of(visit, document, None)
    elif recipe_value := text_of(form, "recipe"):
        draft = _draft_of(visit, recipe_value, None)
    else:
        goal = "Say what this recipe is for."
        draft = Draft(recipe=Recipe(recipe_id="untitled", title="Untitled recipe", goal=goal, steps=[]))
    return visit.go("editor", visit.service.put_noun(draft.to_json()))


@router.post("/jobs/{job_id}/edit")
def start_from_job(visit: SignedIn, _: Posted, job_id: str) -> Response:
    job = visit.service.job(job_id)
    request, result = visit.service.request(job.id) or {}, job.result or {}
    made = result.get("best_recipe_ref") or (job.result_pin if "recipe" in result else None)
    recipe_value = made or request.get("recipe") or request.get("variant") or request.get("baseline")
    if not isinstance(recipe_value, str | dict):
        raise Conflict(f"job {job.id} has no recipe to edit")
    inputs = result.get("inputs_ref") or request.get("inputs") or request.get("example_inputs")
    pin = visit.service.put_noun(_draft_of(visit, recipe_value, inputs).to_json())
    at_fault = (
        next((d["step_id"] for d in job.error.diagnostics if "step_id" in d), None) if job.error else None
    )
    return visit.go("editor", pin, step=at_fault, job=job.error and job.id)


def _draft_of(visit: Visit, recipe_field: str | JsonObject, inputs_field: Any) -> Draft:
    """Both are read as a verb would read them."""
    service = visit.service
    fleet = visit.fleet
    storage = JobStorage(service.scope, fleet.store, fleet.blobs, fleet.settings, fleet.verbs.recipes)
    given = read_recipe(recipe_field, storage)
    inputs, _ = read_inputs(inputs_field, given, storage)
    draft = Draft(
        recipe=given.recipe,
        personal_data=inputs.contains_personal_data,
        original=service.put_noun(given.recipe.to_json()),
    )
    label = "the sample" if inputs_field is None else "as in the job"
    for name, port in draft.entries(visit.catalog).items():
        for key in {name, port.name} & inputs.inputs.keys():
            draft.inputs[name] = Given(value=_compact_input(visit, inputs.inputs[key]), label=label)
    return draft


def _compact_input(visit: Visit, value: Any) -> Any:
    if isinstance(value, str):
        if len(value) <= INLINE_CHARACTERS:
            return value
        return {"$blob": visit.service.upload(io.BytesIO(value.encode())), "format": "string"}
    if isinstance(value, dict) and "$blob" in value:
        return value
    # A noun's keys are sorted, which would reorder the columns of records.
    return {"$blob": visit.service.upload(io.BytesIO(compact(value))), "format": "value"}
