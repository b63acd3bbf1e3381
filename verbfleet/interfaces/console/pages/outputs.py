"""A run's outputs, a page at a time, and its downloads."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response

from verbfleet.errors import NotFound
from verbfleet.interfaces.api.replies import download, written_by
from verbfleet.interfaces.api.routes.outputs import Form, download_output
from verbfleet.interfaces.client.outputs import Outputs
from verbfleet.interfaces.client.receipts import export_bundle
from verbfleet.interfaces.console.past_runs import PastRun
from verbfleet.interfaces.console.previews import preview
from verbfleet.interfaces.console.profiles import profile_of
from verbfleet.interfaces.console.sending import last_sent, send_once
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
    source, step_id = visit.service.job(job_id), name.partition(".")[0]
    run = PastRun.of(visit, source)
    if run is None or step_id not in run.record.steps:
        raise NotFound(f"job {source.id} has no output {clip(name, 160)!r}")
    job = last_sent(visit, source.id, button := f"preview {step_id}")
    if job is None or (job.ended and not job.succeeded):
        request, after = run.request_up_to(step_id), job.id if job else None
        job = send_once(
            visit, source.id, button, "run-recipe", request, after=after, catalog_seq=run.catalog_seq
        )
    job = visit.service.wait(job.id, PATIENCE_SECONDS)
    return visit.go("jobs", job.id, "outputs", name) if job.succeeded else visit.go("jobs", job.id)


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
