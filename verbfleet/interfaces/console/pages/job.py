"""A job's page, and what can be done to any job."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Response

from verbfleet.errors import NotFound
from verbfleet.interfaces.console.pages.comparison import comparison_view
from verbfleet.interfaces.console.pages.fanout import batch_view, tuning_view
from verbfleet.interfaces.console.pages.review import proposal_view, review_view
from verbfleet.interfaces.console.pages.run import run_view
from verbfleet.interfaces.console.visit import Posted, SignedIn, Visit
from verbfleet.schemas.job import Job

View = Callable[[Visit, Job], dict[str, Any] | None]
"""What a verb's own template needs, or None while the job has nothing to show there."""

VIEWS: dict[str, tuple[str, View]] = {
    "run-recipe": ("run.html", run_view),
    "compare-runs": ("comparison.html", comparison_view),
    "tune-recipe": ("tuning.html", tuning_view),
    "run-batch": ("batch.html", batch_view),
    "propose-node": ("review.html", proposal_view),
    "review-node": ("review.html", review_view),
}

router = APIRouter(prefix="/jobs/{job_id}")


@router.get("")
def job_page(visit: SignedIn, job_id: str) -> Response:
    return show_job(visit, visit.service.job(job_id))


def show_job(
    visit: Visit, job: Job, *, status: int = 200, refusal: str = "", typed: dict[str, str] | None = None
) -> Response:
    """`refusal` says why the answer that was `typed` was not taken."""
    template, view = VIEWS.get(job.verb, ("job.html", lambda *_: None))
    own = view(visit, job)
    if own is None:
        template = "question.html" if job.question else "job.html"
    verb = visit.fleet.verbs.builtin.get(job.verb)
    return visit.page(
        template,
        job=job,
        subject=visit.subject(job),
        meanings=verb.checks if verb else {},
        has_children=bool(visit.service.jobs(parent_id=job.id, limit=1).jobs),
        status=status,
        refusal=refusal,
        typed=typed or {},
        **(own or {}),
    )


@router.post("/cancel")
def cancel(visit: SignedIn, _: Posted, job_id: str) -> Response:
    return visit.go("jobs", visit.service.cancel(job_id).id)


@router.post("/retry")
def retry(visit: SignedIn, _: Posted, job_id: str) -> Response:
    return visit.go("jobs", visit.service.retry(job_id).id)


@router.post("/next/{index}")
def follow_up(visit: SignedIn, _: Posted, job_id: str, index: int) -> Response:
    suggestions = visit.service.job(job_id).next
    if not 0 <= index < len(suggestions):
        raise NotFound(f"job {job_id} has no such suggestion")
    return visit.go("jobs", visit.service.submit(suggestions[index].verb, suggestions[index].request).id)
