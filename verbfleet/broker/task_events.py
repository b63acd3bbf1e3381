"""Celery's task events, as Flower reads them. They describe jobs and not messages, and hold no job's data."""

import json

from verbfleet.broker.publisher import TASK_PREFIX
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Job


def started(job_id: str, verb: str, scope: str, parent_id: str | None) -> list[JsonObject]:
    task = _task(job_id, job_id, verb, scope, parent_id)
    return [task | {"type": "task-received"}, task | {"type": "task-started"}]


def paused(job_id: str, state: str) -> JsonObject:
    """RETRY is Celery's one state from which a task may start again."""
    return {"type": "task-retried", "uuid": job_id, "job_id": job_id, "exception": state}


def ended(task_id: str, job: Job) -> JsonObject:
    code = job.error.code if job.error else None
    ending = {"state": job.state, "outcome": job.outcome, "code": code}
    event = _task(task_id, job.id, job.verb, job.scope, job.parent_id)
    event |= {"result": json.dumps(ending), "outcome": job.outcome, "exception": None}
    if job.succeeded:
        seconds = (
            (job.finished_at - job.started_at).total_seconds() if job.finished_at and job.started_at else 0
        )
        return event | {"type": "task-succeeded", "runtime": seconds}
    kind = "task-revoked" if job.state == "cancelled" else "task-failed"
    return event | {
        "type": kind,
        "exception": f"{job.outcome or job.state}: {code}",
        "expired": code == "expired",
    }


def _task(task_id: str, job_id: str, verb: str, scope: str, parent_id: str | None) -> JsonObject:
    named = {"job_id": job_id, "verb": verb, "scope": scope}
    shown = {"name": TASK_PREFIX + verb, "args": "[]", "kwargs": json.dumps(named)}
    return {"uuid": task_id, "parent_id": parent_id, **named, **shown}
