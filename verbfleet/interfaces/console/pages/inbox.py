"""The jobs that wait for a person, answering them, and adopting what a review accepted."""

from fastapi import APIRouter, Response
from starlette.datastructures import FormData

from verbfleet.errors import Conflict, Forbidden, VerbfleetError
from verbfleet.interfaces.api.access import CallerService
from verbfleet.interfaces.api.problems import problem_of
from verbfleet.interfaces.console.pages.job import form_for, show_job
from verbfleet.interfaces.console.pages.review import REVIEW_AGAIN, proposal_at
from verbfleet.interfaces.console.sending import send_once
from verbfleet.interfaces.console.visit import Posted, PostedWithFiles, SignedIn, Visit, text_of
from verbfleet.schemas.canonical import parse_json
from verbfleet.schemas.job import Job, Meta

PAGE = 100

router = APIRouter()


@router.get("/inbox")
def inbox(visit: SignedIn, cursor: str = "") -> Response:
    found = visit.service.jobs(asking=True, limit=PAGE, cursor=cursor or None)
    reviews = [] if cursor else [visit.service.job(review.job_id) for review in visit.open_reviews]
    return visit.page(
        "inbox.html", jobs=found.jobs, reviews=reviews, older=found.next_cursor, subject=visit.subject
    )


@router.post("/jobs/{job_id}/answer")
def answer(visit: SignedIn, form: PostedWithFiles, job_id: str) -> Response:
    """A refused answer comes back as it was typed."""
    job = visit.service.job(job_id)
    typed = {name: text_of(form, name) for name in ("name", "notes", "answer", "source_code", "decision")}
    fields = None if "answer" in form else form_for(job)
    try:
        if job.question is None or text_of(form, "question_id") != job.question.id:
            raise Conflict("somebody else answered first; read the job as it stands now")
        if typed["decision"]:
            value = {"decision": typed["decision"], "notes": typed["notes"]}
        elif fields:
            value = fields.read(form, visit.service)
        else:
            value = parse_json(typed["answer"], "the answer")
            if typed["source_code"] and isinstance(value, dict):
                value.setdefault("source_code", typed["source_code"])
        _named_service(visit, form).answer(job.id, value, job.question.id)
    except VerbfleetError as error:
        problem = problem_of(error)
        return show_job(visit, job, form=fields, status=problem.status, refusal=problem.detail, typed=typed)
    return visit.go("jobs", job.id)


def _named_service(visit: Visit, form: FormData) -> CallerService:
    """A token names its holder. Where there are no tokens, people name themselves."""
    if visit.service.caller.name is not None:
        return visit.service
    if not (name := text_of(form, "name").strip()):
        raise Forbidden("give your name: the fleet records who answered")
    Meta.parse({"actor": name}, "the name")
    return visit.authenticator.service(visit.service.caller.model_copy(update={"name": name}))


@router.post("/jobs/{job_id}/adopt")
def adopt(visit: SignedIn, form: Posted, job_id: str) -> Response:
    """The form says which version its page showed as the live one, so that no other is replaced unseen."""
    job = visit.service.job(job_id)
    visit.service.caller.require("owner", "adopting a node")
    standing = visit.reviews.standing(proposal_at(visit, _proposal_pin(job)).contract(), job.result_pin)
    if standing.is_adoptable and standing.live and text_of(form, "replaces") != str(standing.live.seq):
        refusal = "the catalog's version has changed since you opened this page; see what this would replace"
        return show_job(visit, job, form=None, status=409, refusal=refusal)
    visit.service.adopt(job.result_pin or "")
    return visit.go("jobs", job.id)


@router.post("/jobs/{job_id}/review-again")
def review_again(visit: SignedIn, form: Posted, job_id: str) -> Response:
    job = visit.service.job(job_id)
    request = {"proposal": _proposal_pin(job)}
    return visit.go(
        "jobs",
        send_once(visit, job.id, REVIEW_AGAIN, "review-node", request, after=text_of(form, "after")).id,
    )


def _proposal_pin(job: Job) -> str:
    if job.verb != "review-node" or job.result is None:
        raise Conflict(f"job {job.id} is no review that has come to a decision")
    return str(job.result["subject_ref"])
