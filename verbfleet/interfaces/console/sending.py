"""Jobs that a button on another job's page starts. However often it is pressed, it starts one."""

from verbfleet.interfaces.console.visit import Visit, button_key
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Job


def last_sent(visit: Visit, job_id: str, button: str) -> Job | None:
    found: Job | None = None
    while later := visit.fleet.store.jobs.with_key(
        visit.service.scope, button_key(job_id, button, found.id if found else None)
    ):
        found = later
    return found


def send_once(
    visit: Visit,
    job_id: str,
    button: str,
    verb: str,
    request: JsonObject,
    *,
    after: str | None,
    catalog_seq: int | None = None,
) -> Job:
    """`after` is the last job of this button that the sender knows of, and wants another in spite of."""
    meta = request.get("meta", {}) | {"idempotency_key": button_key(job_id, button, after)}
    return visit.service.submit(verb, request | {"meta": meta}, catalog_seq=catalog_seq)
