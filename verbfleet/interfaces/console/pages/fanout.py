"""Jobs that run many others: a tuning's ranking, and a batch's cases."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

from verbfleet.interfaces.console.plot import plot_ranking
from verbfleet.interfaces.console.visit import Visit
from verbfleet.schemas.job import Job
from verbfleet.store.database.jobs import job_of
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.verbs.run_batch import named_cases

CASES_PER_PAGE = 100
TONES = {
    "failed": "bad",
    "running": "busy",
    "waiting": "busy",
    "queued": "plain",
    "done": "good",
    "cancelled": "plain",
    "not started": "plain",
}
"""By a case's state, in the order of the list: first what needs a look."""


@dataclass
class Case:
    name: str
    job_id: str | None
    state: str
    message: str = ""


def tuning_view(_: Visit, job: Job) -> dict[str, Any] | None:
    return job.result and {"tuning": job.result, "plot": plot_ranking(job.result["ranking"])}


def batch_view(visit: Visit, job: Job) -> dict[str, Any] | None:
    order = list(TONES)
    cases = sorted(
        _of_manifest(job) if job.result else _so_far(visit, job), key=lambda c: order.index(c.state)
    )
    if not cases:
        return None
    pages, asked = math.ceil(len(cases) / CASES_PER_PAGE), visit.request.query_params.get("page", "")[:9]
    page = min(max(int(asked), 1), pages) if asked.isdecimal() else 1
    shown = cases[(page - 1) * CASES_PER_PAGE : page * CASES_PER_PAGE]
    unexplained = {
        case.job_id: case for case in shown if case.job_id and case.state == "failed" and not case.message
    }
    for child in map(job_of, filter(None, visit.fleet.store.jobs.rows(list(unexplained)))):
        unexplained[child.id].message = child.error.message if child.error else ""
    counts = Counter(case.state for case in cases)
    return {"cases": shown, "counts": counts, "tones": TONES, "page": page, "pages": pages}


def _of_manifest(job: Job) -> list[Case]:
    return [
        Case(case["name"], case["job_id"], "failed", case["error"]["message"])
        if case["error"]
        else Case(case["name"], case["job_id"], "done")
        for case in (job.result or {})["cases"]
    ]


def _so_far(visit: Visit, job: Job) -> list[Case]:
    """The journal has each case's id from the start, and its job exists once its turn has come."""
    store = visit.fleet.store
    listed = (entry.value for entry in visit.service.entries(job.id) if entry.kind == "map")
    if not (ids := next(listed, None) or store.jobs.child_ids(job.id)):
        return []
    names = named_cases(visit.service.request(job.id)["cases"])
    rows = store.jobs.rows(ids, jobs.c.id, jobs.c.state, jobs.c.outcome)
    return [
        Case(name, row.id, "failed" if row.outcome == "blocked" else row.state)
        if row
        else Case(name, None, "not started")
        for name, row in zip(names, rows, strict=False)
    ]
