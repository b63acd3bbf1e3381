"""Accepting requests: each becomes exactly one job."""

import json
import re
import uuid
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, NamedTuple

from verbfleet.errors import Conflict, Forbidden, NotFound, Refusal, TooLarge, Unavailable
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import PIN, canonical, compact, require_json
from verbfleet.schemas.job import DEFAULT_QUEUE, DEFAULT_SCOPE, Findings, Job, JobError, Meta
from verbfleet.schemas.traceparent import current_traceparent, valid_traceparent
from verbfleet.settings import Settings
from verbfleet.store.blobs.store import Blobs
from verbfleet.store.database.job_filters import labels_text
from verbfleet.store.database.jobs import NewJob
from verbfleet.store.store import Store
from verbfleet.workflow.titles import Titles, as_title

_NAMED_PIN = re.compile(rf'("\$blob":)?"({PIN.pattern})"')
# A queue is a Redis key, and these are Celery's own.
_RESERVED_QUEUE = re.compile(r"unacked(_index|_mutex)?|celery-task-meta-.*")


@dataclass(frozen=True)
class Sender:
    scope: str = DEFAULT_SCOPE
    actor: str | None = None
    queue: str = DEFAULT_QUEUE
    trusted: bool = True
    """Whether a request's `meta` may name another scope and actor."""
    allowed_queues: Collection[str] | None = None
    priority: int = 0
    labels: Mapping[str, str] | None = None
    traceparent: str | None = None
    not_before: float | None = None
    expires_at: float | None = None
    title: str | None = None
    catalog_seq: int | None = None
    """The change to the scope's catalog as of which the job compiles. Unset, the latest."""

    def with_meta(self, meta: Meta) -> "Sender":
        sender = replace(
            self,
            queue=require_queue(meta.queue) if meta.queue else self.queue,
            priority=self.priority if meta.priority is None else meta.priority,
            labels=meta.labels,
            title=as_title(meta.title or "") or self.title,
        )
        if not self.trusted:
            return sender
        return replace(sender, scope=meta.scope or self.scope, actor=meta.actor or self.actor)

    def require_allowed(self, queue: object) -> None:
        if isinstance(queue, str) and self.allowed_queues is not None and queue not in self.allowed_queues:
            allowed = ", ".join(self.allowed_queues)
            raise Forbidden(f"this token may not use the queue {clip(queue, 80)!r}; it may use {allowed}")

    def job(self, job_id: str, verb: str, request: str, key: str | None = None) -> NewJob:
        return NewJob(
            *(job_id, self.scope, verb, self.queue, request, self.actor, key),
            priority=self.priority,
            labels=labels_text(self.labels) if self.labels else None,
            traceparent=valid_traceparent(self.traceparent) or current_traceparent(),
            wake_at=self.not_before,
            expires_at=self.expires_at,
            title=self.title,
            kept_catalog_seq=self.catalog_seq,
        )


class Admission(NamedTuple):
    job: Job
    is_new: bool


class JobIntake:
    def __init__(self, store: Store, blobs: Blobs, settings: Settings) -> None:
        self._store = store
        self._blobs = blobs
        self._max_bytes = settings.max_request_bytes

    def admit(self, job_id: str, verb: str, request: Any, sender: Sender) -> Admission:
        """A bad request becomes a blocked job. Only the misuse of an idempotency key raises."""
        try:
            if not isinstance(request, dict):
                raise Refusal("a request must be a JSON object")
            meta = parse_meta(request.get("meta"))
            sender = sender.with_meta(meta)
            body = self.encode(
                {name: value for name, value in request.items() if name != "meta"}, "the request"
            )
        except Refusal as refusal:
            return self.refuse(job_id, verb, refusal, sender)
        sender = self._titled(sender, verb, request)
        return self.accept(sender.job(job_id, verb, body, meta.idempotency_key))

    def accept(self, new: NewJob) -> Admission:
        self.keep_named(new.scope, new.request)
        if job := self._store.jobs.accept(new):
            return Admission(job, True)
        return Admission(self._store.jobs.get(new.id) or self._with_same_key(new), False)

    def refuse(self, job_id: str, verb: str, refusal: Refusal, sender: Sender) -> Admission:
        sender = replace(self._titled(sender, verb, {}), not_before=None, expires_at=None)
        if job := self._store.jobs.refuse(sender.job(job_id, verb, "{}"), blocked(refusal)):
            return Admission(job, True)
        return Admission(_require_job(self._store.jobs.get(job_id)), False)

    def encode(self, value: Any, what: str, form: Callable[[Any], bytes] = compact) -> str:
        """A value as JSON text, if it is within the limits."""
        try:
            body = form(value)
        except (TypeError, ValueError, RecursionError) as error:
            if "Circular" not in str(error):
                require_json(value, what)
            raise Refusal(f"{what} cannot be written as JSON: {error}") from None
        self.require_size(len(body), what)
        require_json(value, what)
        return body.decode()

    def require_size(self, size: int, what: str) -> None:
        if size > self._max_bytes:
            raise TooLarge(
                f"{what} has {size:,} bytes, and the limit is {self._max_bytes:,} "
                "(VERBFLEET_MAX_REQUEST_BYTES); upload large inputs as blobs"
            )

    def keep_named(self, scope: str, document: str) -> None:
        """Mark the nouns and blobs that a document names as used, so that `gc` keeps them."""
        named = set(_NAMED_PIN.findall(document)) if '"sha256:' in document else set()
        self._store.nouns.touch(scope, sorted(pin for is_blob, pin in named if not is_blob))
        for is_blob, pin in named:
            if is_blob:
                self._blobs.touch(scope, pin)

    def _titled(self, sender: Sender, verb: str, request: Any) -> Sender:
        return replace(sender, title=sender.title or Titles(self._store, sender.scope).of(verb, request))

    def _with_same_key(self, new: NewJob) -> Job:
        job = _require_job(self._store.jobs.with_key(new.scope, new.idempotency_key or ""))
        first = self._store.jobs.request(job.id)
        if job.verb != new.verb or canonical(first) != canonical(json.loads(new.request)):
            raise Conflict(f"that idempotency key belongs to job {job.id}, whose request is a different one")
        return job


def new_job_id() -> str:
    return str(uuid.uuid4())


def parse_meta(value: Any) -> Meta:
    return Meta() if value is None else Meta.parse(value, "meta")


def require_queue(name: str) -> str:
    if _RESERVED_QUEUE.fullmatch(name):
        raise Refusal(f"Celery keeps the name {name!r} for itself; call the queue something else")
    return name


def blocked(refusal: Refusal) -> Findings:
    return Findings(outcome="blocked", error=JobError.of(refusal))


def unknown_verb(name: str, verbs: Collection[str]) -> NotFound:
    name = clip(name, 80)
    close = get_close_matches(name, verbs, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"there are {', '.join(verbs)}"
    return NotFound(f"there is no verb {name!r}; {hint}", code="verb_not_found")


def _require_job(job: Job | None) -> Job:
    if job is None:
        raise Unavailable("the job that this request repeats was removed just now; send it again")
    return job
