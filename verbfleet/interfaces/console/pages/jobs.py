"""The list of jobs, under the fleet's status."""

from typing import Literal, get_args

from fastapi import APIRouter, Response

from verbfleet.interfaces.console.visit import SignedIn
from verbfleet.schemas.job import State

PAGE = 30

router = APIRouter()


@router.get("/")
def job_list(
    visit: SignedIn, state: State | Literal[""] = "", verb: str = "", parent: str = "", cursor: str = ""
) -> Response:
    service = visit.service
    found = service.jobs(
        state=state or None,
        verb=verb or None,
        parent_id=parent or None,
        limit=PAGE,
        cursor=cursor or None,
        with_children=bool(state or verb or parent),  # One batch would bury every other job.
    )
    steps = [step.status for job in found.jobs for step in job.steps if step.status in ("run", "reused")]
    return visit.page(
        "jobs.html",
        found=found,
        subject=visit.subject,
        filters={"state": state, "verb": verb, "parent": parent},
        cursor=cursor,
        states=get_args(State),
        verbs=sorted([*visit.fleet.verbs.builtin, *visit.fleet.verbs.of_packs()]),
        workers=visit.fleet.store.workers.alive() if visit.fleet.settings.broker_url else None,
        queued=service.count_queued(),
        reuse=(steps.count("reused"), len(steps)),
    )
