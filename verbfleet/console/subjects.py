"""What a job is about, in a few words."""

import json
from contextlib import suppress

from verbfleet.client.transport import Transport
from verbfleet.errors import NotFound
from verbfleet.exports.wording import in_words
from verbfleet.schemas.job import Job

NOUN_KEYS = ("recipe_ref", "baseline_ref")


class Subjects:
    """Reads each noun once, since the jobs of one page are mostly about the same few."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._names: dict[str, str | None] = {}

    def of(self, job: Job) -> str:
        known = {**(job.question.context if job.question else {}), **job.details, **(job.result or {})}
        names = (self._name(pin) for key in NOUN_KEYS if isinstance(pin := known.get(key), str))
        said = (text for key in ("node_id", "goal", "need") if isinstance(text := known.get(key), str))
        return next(filter(None, names), None) or next(said, None) or in_words(job.verb.replace("-", " "))

    def _name(self, pin: str) -> str | None:
        if pin not in self._names:
            self._names[pin] = None
            with suppress(NotFound):
                noun = json.loads(self._transport.noun(pin))
                self._names[pin] = noun.get("title")
        return self._names[pin]
