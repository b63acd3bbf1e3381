"""A retry is a new job with an ended one's request. Each job has at most one, so tries form a line."""

from dataclasses import replace

from verbfleet.errors import Conflict
from verbfleet.jobs.intake import Sender, new_job_id
from verbfleet.schemas.canonical import compact
from verbfleet.schemas.job import Job
from verbfleet.store.database.jobs import NewJob
from verbfleet.store.store import Store


def latest_try(store: Store, job: Job) -> Job:
    """The job itself, if nobody has retried it."""
    while later := store.jobs.with_key(job.scope, _key(job)):
        job = later
    return job


def require_retryable(job: Job) -> None:
    if not job.retryable:
        found = "was blocked, so its request must change" if job.outcome == "blocked" else f"is {job.state}"
        raise Conflict(f"only a failed or cancelled job can be retried, and job {job.id} {found}")


def next_try(store: Store, job: Job, sender: Sender) -> NewJob:
    request = compact(store.jobs.request(job.id)).decode()
    sender = replace(sender, scope=job.scope, queue=job.queue, priority=job.priority, labels=job.labels)
    new = sender.job(new_job_id(), job.verb, request, _key(job))
    return replace(new, retry_of=job.id, title=job.title, first_actor=store.jobs.first_actor(job.id))


def _key(job: Job) -> str:
    return f"retry\t{job.id}"  # No caller's key has a tab in it.
