"""Where editing begins: an empty recipe, a named one, a file, or the recipe of a job."""

import io
from typing import Any

from fastapi import APIRouter, Response
from starlette.datastructures import UploadFile

from verbfleet.errors import Conflict, Refusal
from verbfleet.interfaces.console.draft import Draft, Given
from verbfleet.interfaces.console.mending import GOAL, TITLE, openable
from verbfleet.interfaces.console.pages.editor import read_tables
from verbfleet.interfaces.console.trials import remember
from verbfleet.interfaces.console.visit import Posted, SignedIn, Visit, text_of
from verbfleet.schemas.canonical import JsonObject, compact, is_pin
from verbfleet.schemas.documents import parse_document
from verbfleet.schemas.recipe import Recipe
from verbfleet.verbs.common.arguments import read_inputs, read_recipe
from verbfleet.workflow.storage import JobStorage

INLINE_CHARACTERS = 4096
"""A draft is stored anew at each change, so a larger input is kept beside it."""

router = APIRouter()


@router.post("/recipes")
def start(visit: SignedIn, form: Posted) -> Response:
    upload = form.get("file")
    if isinstance(upload, UploadFile):
        if not upload.filename:
            raise Refusal("choose a recipe's file first")
        document = parse_document(upload.file.read(), upload.filename, visit.fleet.settings.max_request_bytes)
        if not isinstance(document, dict):
            raise Refusal(f"{upload.filename} must hold one object: a recipe")
        draft = draft_of(visit, document, None)
    elif recipe_value := text_of(form, "recipe"):
        draft = draft_of(visit, recipe_value, None)
    else:
        draft = Draft(recipe=Recipe(recipe_id="untitled", title=TITLE, goal=GOAL, steps=[]))
    return visit.go("editor", visit.service.put_noun(draft.to_json()))


@router.post("/jobs/{job_id}/edit")
def start_from_job(visit: SignedIn, _: Posted, job_id: str) -> Response:
    job = visit.service.job(job_id)
    request, result = visit.service.request(job.id) or {}, job.result or {}
    made = result.get("best_recipe_ref") or (job.result_pin if "recipe" in result else None)
    sent = job.details.get("recipe_ref") if job.verb == "run-recipe" and request.get("overrides") else None
    recipe_value = made or sent or request.get("recipe") or request.get("variant") or request.get("baseline")
    recipe_value = job.as_resolved(recipe_value)
    if not isinstance(recipe_value, str | dict):
        raise Conflict(f"job {job.id} has no recipe to edit")
    keys = ("variant_inputs", "inputs", "example_inputs")
    inputs = result.get("inputs_ref") or next(filter(None, map(request.get, keys)), None)
    draft = draft_of(visit, recipe_value, inputs)
    if inputs is not None:
        draft.original_inputs = draft.run_inputs(visit.catalog)
    if job.verb in ("run-recipe", "compile-recipe", "compare-runs"):
        remember(draft, visit.catalog, job)
    faults = [d for d in job.error.diagnostics if d.get("recipe") != "baseline"] if job.error else []
    at_fault = next((fault["step_id"] for fault in faults if "step_id" in fault), None)
    return visit.go("editor", visit.service.put_noun(draft.to_json()), step=at_fault)


def draft_of(visit: Visit, recipe_field: str | JsonObject, inputs_field: Any) -> Draft:
    """Both are read as a verb would read them, once the recipe has what it takes to be read."""
    service, fleet = visit.service, visit.fleet
    storage = JobStorage(service.scope, fleet.store, fleet.blobs, fleet.settings, fleet.verbs.recipes)
    notes: list[str] = []
    if isinstance(recipe_field, dict) or is_pin(recipe_field):
        recipe_field, notes = openable(storage.resolve(recipe_field, "recipe"))
    given = read_recipe(recipe_field, storage)
    inputs, _ = read_inputs(inputs_field, given, storage)
    draft = Draft(
        recipe=given.recipe,
        personal_data=inputs.contains_personal_data,
        original=service.put_noun(given.recipe.to_json()),
        notes=notes,
    )
    draft.samples = _inputs_of(visit, draft, given.sample_inputs or {}, "the sample")
    label = "the job's input" if inputs_field else "the sample"
    draft.inputs = _inputs_of(visit, draft, inputs.inputs, label)
    read_tables(visit, draft)
    return draft


def _inputs_of(visit: Visit, draft: Draft, values: JsonObject, label: str) -> dict[str, Given]:
    """Under the editor's names. A run keeps a table by `step.port`, once for each step that reads it."""
    found: dict[str, Given] = {}
    for name, port in draft.entries(visit.catalog).items():
        keys = [name, port.name, *([name.partition(".")[0]] if port.port_type == "file" else [])]
        if "." not in name:
            keys = [key for key in values if key.rpartition(".")[2].lower() == name]
        given = {key: values[key] for key in keys if key in values}
        if given and ("." in name or all(value == given[keys[0]] for value in given.values())):
            given = {name: next(iter(given.values()))}
        found |= {key: Given(value=_compact_input(visit, value), label=label) for key, value in given.items()}
    return found


def _compact_input(visit: Visit, value: Any) -> Any:
    if isinstance(value, str):
        if len(value) <= INLINE_CHARACTERS:
            return value
        return {"$blob": visit.service.upload(io.BytesIO(value.encode())), "format": "string"}
    if isinstance(value, dict) and value.keys() & {"$blob", "$blobs", "$source"}:
        return value
    # A noun's keys are sorted, which would reorder the columns of records.
    return {"$blob": visit.service.upload(io.BytesIO(compact(value))), "format": "value"}
