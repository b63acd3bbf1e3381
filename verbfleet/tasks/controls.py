"""`verbfleet.job`, `verbfleet.answer` and `verbfleet.cancel`, for callers that have only the broker."""

from typing import Any

from verbfleet.errors import Refusal
from verbfleet.jobs.fleet import Fleet
from verbfleet.jobs.intake import parse_meta
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import DEFAULT_SCOPE, Job

CONTROLS = {"job": ("job_id",), "answer": ("job_id", "answer"), "cancel": ("job_id",)}
"""Each one's arguments, by position or by name. All take `meta` too, and `answer` a `question_id`."""


def control(fleet: Fleet, name: str, args: list[Any], kwargs: JsonObject) -> Job:
    names = CONTROLS[name]
    given = dict(zip(names, args, strict=False)) | kwargs
    meta = parse_meta(given.pop("meta", None))
    question_id = given.pop("question_id", None) if name == "answer" else None
    if not isinstance(question_id, str | None):
        raise Refusal("question_id is text: the `id` of the job's `question`")
    if len(args) > len(names) or given.keys() != set(names) or not isinstance(given["job_id"], str):
        raise Refusal(f"verbfleet.{name} takes {' and '.join(names)}, and optionally meta")
    job_id = given["job_id"]
    # Whoever can write to the broker is trusted, so the id alone finds the job.
    found = None if meta.scope else fleet.store.jobs.get(job_id)
    service = fleet.service(found.scope if found else meta.scope or DEFAULT_SCOPE, meta.actor)
    if name == "answer":
        return service.answer(job_id, given["answer"], question_id)
    return service.cancel(job_id) if name == "cancel" else service.job(job_id)
