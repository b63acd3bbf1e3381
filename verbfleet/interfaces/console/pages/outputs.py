"""A run's outputs, a page at a time, and its downloads."""

import json
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response

from verbfleet.engine.compiler.graph import ancestors, step_parents
from verbfleet.errors import NotFound
from verbfleet.interfaces.api.replies import download, written_by
from verbfleet.interfaces.api.routes.outputs import Form, download_output
from verbfleet.interfaces.client.outputs import Outputs
from verbfleet.interfaces.client.receipts import export_bundle
from verbfleet.interfaces.console.previews import preview
from verbfleet.interfaces.console.profiles import profile_of
from verbfleet.interfaces.console.visit import Posted, SignedIn
from verbfleet.interfaces.exports.formats import FORMATS
from verbfleet.interfaces.exports.run import RunRecord
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject

PAGE_ROWS = 100
PATIENCE_SECONDS = 5

router = APIRouter(prefix="/jobs/{job_id}")


@router.get("/outputs/{name}")
def output_page(visit: SignedIn, job_id: str, name: str, page: int = 1) -> Response:
    job = visit.service.job(job_id)
    found = preview(visit.service, Outputs(job, visit.service), name, page, PAGE_ROWS)
    about: JsonObject = {"job": job, "subject": visit.subject(job), "name": name, "stored": found.stored}
    return visit.page("output.html", preview=found, **about)


@router.get("/outputs/{name}/columns")
def columns_page(visit: SignedIn, job_id: str, name: str) -> Response:
    job = visit.service.job(job_id)
    if (stored := Outputs(job, visit.service).port(name)).port_type != "dataset":
        raise NotFound(f"only a dataset has a profile of its columns, and this is {stored.port_type}")
    about: JsonObject = {"job": job, "subject": visit.subject(job), "name": name, "stored": stored}
    return visit.page("columns.html", preview=None, profile=profile_of(visit, stored.value), **about)


@router.post("/outputs/{name}")
def inner_output(visit: SignedIn, _: Posted, job_id: str, name: str) -> Response:
    """Show an inner output. Only terminal ones are kept, so this runs the recipe up to that step."""
    run, step_id = RunRecord(visit.service.job(job_id), visit.service), name.partition(".")[0]
    if step_id not in run.steps or run.job.result is None:
        raise NotFound(f"job {job_id} has no output {clip(name, 160)!r}")
    inputs = json.loads(visit.service.noun(run.job.result["inputs_ref"]))
    job = visit.service.submit("run-recipe", _up_to(run, step_id, inputs))
    job = visit.service.wait(job.id, PATIENCE_SECONDS)
    return visit.go("jobs", job.id, "outputs", name) if job.succeeded else visit.go("jobs", job.id)


def _up_to(run: RunRecord, step_id: str, inputs: JsonObject) -> JsonObject:
    recipe = run.written
    kept = {step_id, *ancestors(step_parents(run.recipe), step_id)}
    shorter = {
        "outputs": None,
        "title": f"{clip(recipe.title, 120)}, up to {step_id}",
        "steps": [step for step in recipe.steps if step.step_id in kept],
        "edges": [edge for edge in recipe.edges if edge.dst_step in kept],
        "external_inputs": [name for name in recipe.external_inputs if name.partition(".")[0] in kept],
    }
    values = {name: value for name, value in inputs["inputs"].items() if name.partition(".")[0] in kept}
    return {"recipe": recipe.model_copy(update=shorter).to_json(), "inputs": inputs | {"inputs": values}}


@router.get("/outputs/{name}/download")
def one_output(visit: SignedIn, job_id: str, name: str, form: Annotated[Form, Query()]) -> Response:
    return download_output(name, Outputs(visit.service.job(job_id), visit.service), form)


@router.get("/download/{what}")
def whole_run(visit: SignedIn, job_id: str, what: str) -> Response:
    service = visit.service
    job = service.job(job_id)
    if what == "outputs":
        return download(Outputs(job, service).json(), "outputs.json", "application/json")
    if what in FORMATS:
        chosen = FORMATS[what]
        text = chosen.render(RunRecord(job, service))
        return download(iter([text.encode()]), f"{what}-{job.id}.{chosen.suffix}", chosen.media_type)
    if what == "receipt":
        chunks = written_by(partial(export_bundle, service, job.id))
        return download(chunks, f"receipt-{job.id}.tar", "application/x-tar")
    if what == "job":
        text = job.model_dump_json(indent=2)
        return download(iter([text.encode()]), f"job-{job.id}.json", "application/json")
    raise NotFound(f"a job has no download {clip(what, 80)!r}")
