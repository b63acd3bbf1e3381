"""What a job is about, in a few words."""

import json
from contextlib import suppress
from typing import Any

from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.errors import NotFound
from verbfleet.interfaces.exports.wording import in_words
from verbfleet.jobs.service import JobService
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import is_pin
from verbfleet.schemas.job import Job

NAMING_KEYS = ("title", "node_id", "recipe", "baseline", "proposal", "draft", "goal", "need")
"""Where a request, or a document in it, says what it is about."""
MAX_REMEMBERED = 10_000


class Subjects:
    """Caches job titles: a request never changes, may be large, and its list refreshes often."""

    def __init__(self) -> None:
        self._known: dict[str, str] = {}

    def of(self, job: Job, service: JobService) -> str:
        if (subject := self._known.get(job.id)) is None:
            if len(self._known) >= MAX_REMEMBERED:
                self._known.clear()
            named = _name_in(service.request(job.id), service) or in_words(
                job.verb.rpartition(".")[2].replace("-", " ")
            )
            subject = self._known[job.id] = clip(named, 200)
        return subject


def _name_in(value: Any, service: JobService, depth: int = 6) -> str | None:
    if depth == 0:
        return None
    if isinstance(value, dict):
        return next(filter(None, (_name_in(value.get(key), service, depth - 1) for key in NAMING_KEYS)), None)
    if not isinstance(value, str):
        return None
    if is_pin(value):
        with suppress(NotFound):
            return _name_in(json.loads(service.noun(value)), service, depth - 1)
        return None
    return str(bundled_recipes()[value]["recipe"]["title"]) if value in bundled_recipes() else value.strip()
