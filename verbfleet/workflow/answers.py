"""Who may answer a job's question, and with what."""

from itertools import islice
from typing import Any

from verbfleet.errors import Forbidden, Refusal
from verbfleet.schemas.base import MAX_DIAGNOSTICS, clip
from verbfleet.schemas.canonical import JsonObject


def require_answerer(actor: str | None, answerers: JsonObject) -> None:
    if actor is None and answerers["needs_actor"]:
        raise Forbidden("this question needs an answer from somebody with a name; give one with --as")
    if actor in answerers["barred"]:
        raise Forbidden(f"{actor!r} may not answer this question; somebody else must")


def require_fitting(value: Any, schema: JsonObject, what: str = "the answer") -> None:
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    errors = islice(Draft202012Validator(schema).iter_errors(value), MAX_DIAGNOSTICS)
    closest = (best_match([error]) or error for error in errors)
    faults = [f"{clip(error.json_path, 200)}: {clip(error.message, 300)}" for error in closest]
    if faults:
        raise Refusal(
            f"{what} does not fit its schema: {'; '.join(faults)}",
            code="answer_invalid",
            diagnostics=[{"code": "answer_invalid", "message": fault} for fault in faults],
        )
