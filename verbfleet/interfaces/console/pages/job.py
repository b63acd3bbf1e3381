"""A job's page, and what can be done to any job."""

from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from fastapi import APIRouter, Response

from verbfleet.errors import NotFound
from verbfleet.interfaces.api.replies import download
from verbfleet.interfaces.client.client import RECIPE_FIELDS
from verbfleet.interfaces.console.forms import SchemaForm
from verbfleet.interfaces.console.pages.comparison import comparison_view
from verbfleet.interfaces.console.pages.fanout import batch_view, tuning_view
from verbfleet.interfaces.console.pages.review import proposal_view, review_view
from verbfleet.interfaces.console.pages.run import run_view
from verbfleet.interfaces.console.sending import last_sent, send_once
from verbfleet.interfaces.console.visit import Posted, SignedIn, Visit, text_of
from verbfleet.jobs.retries import latest_try
from verbfleet.schemas.job import Job

View = Callable[[Visit, Job], dict[str, Any] | None]
"""What a verb's own template needs, or None while the job has nothing to show there."""

VIEWS: dict[str, tuple[str, View]] = {
    "run": ("run.html", run_view),
    "comparison": ("comparison.html", comparison_view),
    "tuning": ("tuning.html", tuning_view),
    "batch": ("batch.html", batch_view),
    "proposal": ("review.html", proposal_view),
    "review": ("review.html", review_view),
}
"""By the `view` that a verb declares."""
PICTURES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".svg": "image/svg+xml",
}

router = APIRouter(prefix="/jobs/{job_id}")


@router.get("")
def job_page(visit: SignedIn, job_id: str, json: bool = False) -> Response:
    job = visit.service.job(job_id)
    return show_job(visit, job, form=None if json else form_for(job))


def form_for(job: Job) -> SchemaForm | None:
    """For the job's own question. A draft is a whole document, which people paste as JSON."""
    if job.question is None or job.child_questions or "last_draft" in job.question.context:
        return None
    return SchemaForm(job.question.answer_schema, job.question.context.get("last_answer"))


def show_job(
    visit: Visit,
    job: Job,
    *,
    form: SchemaForm | None,
    status: int = 200,
    refusal: str = "",
    typed: dict[str, str] | None = None,
) -> Response:
    """`refusal` says why the answer that was `typed`, or filled into the `form`, was not taken."""
    verb = visit.fleet.verbs.builtin.get(job.verb)
    template, view = VIEWS.get(verb.view if verb else "", ("job.html", lambda *_: None))
    own, asks = view(visit, job), job.question is not None and not job.child_questions
    if own is None:
        template = "question.html" if asks else "job.html"
    return visit.page(
        template,
        job=job,
        asks=asks,
        form=form,
        subject=visit.subject(job),
        meanings=verb.checks if verb else {},
        takes_a_recipe=bool(verb and verb.request.model_fields.keys() & RECIPE_FIELDS),
        has_children=bool(visit.service.jobs(parent_id=job.id, limit=1).jobs),
        timeline=job.entries and visit.service.entries(job.id, job.entries[0].position - 1),
        latest_try=latest_try(visit.fleet.store, job) if job.retryable else job,
        first_actor=job.retry_of and visit.fleet.store.jobs.first_actor(job.id),
        sent=[last_sent(visit, job.id, f"next {index}") for index in range(len(job.next))],
        not_sent_again="again" in visit.request.query_params,
        pictures=tuple(PICTURES),
        status=status,
        refusal=refusal,
        typed=typed or {},
        **(own or {}),
    )


@router.get("/files/{pin}")
def stored_file(visit: SignedIn, job_id: str, pin: str, name: str = "file") -> Response:
    media_type = PICTURES.get(PurePath(name).suffix.lower(), "application/octet-stream")
    response = download(visit.service.blob(pin), name[-100:], media_type)
    response.headers["Content-Security-Policy"] = "sandbox"  # An SVG may hold scripts.
    return response


@router.post("/cancel")
def cancel(visit: SignedIn, _: Posted, job_id: str) -> Response:
    return visit.go("jobs", visit.service.cancel(job_id).id)


@router.post("/retry")
def retry(visit: SignedIn, _: Posted, job_id: str) -> Response:
    job = visit.service.retry(job_id)
    return visit.go(
        "jobs", job.id, again="no" if any(w.code == "already_retried" for w in job.warnings) else None
    )


@router.post("/next/{index}")
def follow_up(visit: SignedIn, form: Posted, job_id: str, index: int) -> Response:
    job = visit.service.job(job_id)
    if not 0 <= index < len(job.next):
        raise NotFound(f"job {job.id} has no such suggestion")
    verb, request = job.next[index].verb, job.next[index].request
    return visit.go(
        "jobs", send_once(visit, job.id, f"next {index}", verb, request, after=text_of(form, "after")).id
    )
