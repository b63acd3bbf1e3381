"""What one caller can do in one scope. Every interface calls this."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol

from verbfleet.errors import Conflict, NotFound, Refusal, Unavailable
from verbfleet.jobs import adoption
from verbfleet.jobs.answers import require_answerer, require_fitting
from verbfleet.jobs.dispatch import Dispatcher
from verbfleet.jobs.events import JobEvents
from verbfleet.jobs.identity import Identity
from verbfleet.jobs.intake import Admission, JobIntake, Sender, new_job_id, unknown_verb
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject, canonical, compact
from verbfleet.schemas.contract import Contract
from verbfleet.schemas.job import Job, JobError, JobPage, State
from verbfleet.schemas.receipts import DigestKind, RecordedKey, SignedReceipt
from verbfleet.settings import Settings
from verbfleet.store.blobs.store import Blobs
from verbfleet.store.database.updates import JobUpdates, JobVersion, QueuedJob
from verbfleet.store.store import Store

if TYPE_CHECKING:
    from verbfleet.receipts.lookup import ReceiptLookup
    from verbfleet.workflow.resources import WorkerResources

MAX_PAGE = 1000
POLL_SECONDS = 0.5
"""A waiter is woken when its job settles. It also polls, to show progress and to cover a broker outage."""


class ServiceDependencies(Protocol):
    settings: Settings
    store: Store
    blobs: Blobs
    identity: Identity
    intake: JobIntake
    events: JobEvents
    dispatcher: Dispatcher

    @property
    def verbs(self) -> Collection[str]: ...

    @property
    def resources(self) -> "WorkerResources": ...


class JobService:
    """A `client.transport.Transport`. It costs nothing to make one per request."""

    def __init__(self, fleet: ServiceDependencies, sender: Sender) -> None:
        self._fleet = fleet
        self._store = fleet.store
        self._sender = sender
        self._sent_elsewhere: set[str] = set()
        """Jobs whose `meta` named another scope. Their sender must still be able to follow them."""
        self.scope = sender.scope
        self.actor = sender.actor

    def submit(self, verb: str, request: JsonObject) -> Job:
        """Raises for an unknown verb or a misused idempotency key. Other bad requests become blocked jobs."""
        if verb not in self._fleet.verbs:
            raise unknown_verb(verb, self._fleet.verbs)
        self._fleet.dispatcher.before_accepting()
        return self._announce(self._fleet.intake.admit(new_job_id(), verb, request, self._sender))

    def job(self, job_id: str) -> Job:
        self._fleet.dispatcher.before_reading()
        job = self._store.jobs.get(job_id)
        if job is None or (job.scope != self.scope and job_id not in self._sent_elsewhere):
            raise NotFound(f"there is no job {clip(job_id, 80)!r} in scope {self.scope!r}")
        return job

    def wait(self, job_id: str, timeout: float | None, watch: Callable[[Job], None] | None = None) -> Job:
        """Rides out a database outage of up to two leases, as the job itself does."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        inbox: SimpleQueue[Job | None] = SimpleQueue()
        with self._fleet.events.listening(job_id, inbox.put):
            job, read_at = self.job(job_id), time.monotonic()
            while not job.settled and (left := deadline - time.monotonic()) > 0:
                self._fleet.dispatcher.while_waiting(job_id)
                if watch is not None:
                    watch(job)
                with suppress(Empty):
                    if (settled := inbox.get(timeout=min(left, POLL_SECONDS))) and settled.ended:
                        return settled
                try:
                    job, read_at = self.job(job_id), time.monotonic()
                except Unavailable:
                    if time.monotonic() > min(deadline, read_at + 2 * self._fleet.settings.lease_seconds):
                        raise
            return job

    def jobs(
        self,
        *,
        state: State | None = None,
        verb: str | None = None,
        parent_id: str | None = None,
        limit: int = 50,
        cursor: str | None = None,
        with_children: bool = True,
    ) -> JobPage:
        if not 1 <= limit <= MAX_PAGE:
            raise Refusal(f"a page holds from 1 to {MAX_PAGE} jobs, not {limit}")
        self._fleet.dispatcher.before_reading()
        return self._store.jobs.page(
            self.scope,
            state=state,
            verb=verb,
            parent_id=parent_id,
            limit=limit,
            cursor=cursor,
            with_children=with_children,
        )

    def request(self, job_id: str) -> Any:
        """As it was accepted, less its `meta`."""
        return self._store.jobs.request(self.job(job_id).id)

    def count_queued(self) -> int:
        return self._store.jobs.count_queued(self.scope)

    def answer(self, job_id: str, value: Any) -> Job:
        job = self.job(job_id)
        if job.question is None:
            doing = "waits for its children" if job.state == "waiting" else f"is {job.state}"
            raise Conflict(f"job {job.id} has no question to answer: it {doing}")
        require_answerer(self.actor, self._store.jobs.answerers(job.id))
        text = self._fleet.intake.encode(value, "the answer")
        require_fitting(value, job.question.answer_schema)
        self._fleet.intake.keep_named(job.scope, text)
        version = JobVersion(job.id, job.scope, job.parent_id, "waiting", job.attempt, crashes=0)
        updates = self._store.transitions.answer(version, value, self.actor)
        if not updates:
            raise Conflict(f"the question of job {job.id} was answered or withdrawn just now")
        self._fleet.dispatcher.announce(updates)
        return job.model_copy(update={"state": "queued", "question": None})

    def cancel(self, job_id: str) -> Job:
        """A job that has ended already is returned as it is."""
        message = f"cancelled by {self.actor}" if self.actor else "cancelled"
        updates = self._store.transitions.cancel(
            self.job(job_id), JobError(code="cancelled", message=message)
        )
        self._fleet.dispatcher.announce(updates)
        return updates.settled[0] if updates else self.job(job_id)

    def retry(self, job_id: str) -> Job:
        """A new job with the same request and actor, since an end is final. Asking twice gives one job."""
        job = self.job(job_id)
        if job.state not in ("failed", "cancelled"):
            found = (
                "was blocked, so its request must change" if job.outcome == "blocked" else f"is {job.state}"
            )
            raise Conflict(f"only a failed or cancelled job can be retried, and job {job.id} {found}")
        self._fleet.dispatcher.before_accepting()
        request = compact(self._store.jobs.request(job.id)).decode()
        key = f"retry\t{job.id}"  # No caller's key has a tab in it.
        new = Sender(job.scope, job.actor, job.queue).job(new_job_id(), job.verb, request, key)
        return self._announce(self._fleet.intake.accept(new))

    def put_noun(self, document: Any) -> str:
        body = self._fleet.intake.encode(document, "the document", canonical)
        return self._store.nouns.put(self.scope, body.encode())

    def noun(self, pin: str) -> bytes:
        body = self._store.nouns.get(self.scope, pin)
        if body is None:
            raise NotFound(f"there is no noun {clip(pin, 80)!r} in scope {self.scope!r}")
        return body

    def upload(self, stream: BinaryIO) -> str:
        self._fleet.dispatcher.before_accepting()
        self._fleet.identity.require_blobs()
        return self._fleet.blobs.put_stream(self.scope, stream, self._fleet.settings.max_input_bytes)

    def blob(self, pin: str) -> Iterator[bytes]:
        return self._fleet.blobs.stream(self.scope, pin)

    def nodes(self) -> list[Contract]:
        return list(self._fleet.resources.catalog(self.scope).values())

    def adopt(self, review_pin: str) -> Contract:
        return adoption.adopt(self._store, self.scope, self.actor, review_pin)

    def quarantine(self, node_id: str) -> Contract:
        return adoption.quarantine(self._store, self.scope, self.actor, node_id)

    def receipt(self, job_id: str) -> SignedReceipt:
        return self._receipts().of_job(self.job(job_id))

    def receipts(self, digest: str, *, by: DigestKind | None = None, limit: int = 50) -> list[SignedReceipt]:
        return self._receipts().find(self.scope, digest, by, limit)

    def public_keys(self) -> list[RecordedKey]:
        return self._receipts().public_keys()

    def _receipts(self) -> "ReceiptLookup":
        from verbfleet.receipts.lookup import ReceiptLookup  # Slow to import, and most callers need none.

        return ReceiptLookup(self._store)

    def _announce(self, admission: Admission) -> Job:
        job = admission.job
        if job.scope != self.scope:
            self._sent_elsewhere.add(job.id)
        if admission.is_new:
            updates = (
                JobUpdates(settled=[job])
                if job.ended
                else JobUpdates(new=[QueuedJob(job.id, job.verb, job.queue)])
            )
            self._fleet.dispatcher.announce(updates)
        return job
