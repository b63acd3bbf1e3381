"""What one caller can do in one scope. Every interface calls this."""

import json
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol, Unpack

from verbfleet.errors import Conflict, NotFound, Refusal, Unavailable
from verbfleet.jobs import adoption, retries
from verbfleet.jobs.dispatch import Dispatcher
from verbfleet.jobs.events import JobEvents
from verbfleet.jobs.identity import Identity
from verbfleet.jobs.intake import Admission, JobIntake, Sender, new_job_id
from verbfleet.jobs.verbs import Verbs
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject, canonical
from verbfleet.schemas.connections import Connection, NewConnection
from verbfleet.schemas.contract import Contract
from verbfleet.schemas.job import (
    SHORT_ID,
    EntryWithValue,
    Erased,
    Job,
    JobError,
    JobFilter,
    JobPage,
    JobWarning,
    Question,
    Role,
)
from verbfleet.schemas.outputs import StoredOutputs
from verbfleet.schemas.packs import VerbInfo, WorkerPacks
from verbfleet.schemas.receipts import DigestKind, RecordedKey, SignedReceipt
from verbfleet.settings import Settings
from verbfleet.store.blobs.store import Blobs
from verbfleet.store.database.updates import JobUpdates, JobVersion, QueuedJob
from verbfleet.store.database.workflows.connections import Connections
from verbfleet.store.database.workflows.entries import entries_after
from verbfleet.store.store import Store
from verbfleet.workflow.answers import require_answerer, require_fitting
from verbfleet.workflow.titles import Titles

if TYPE_CHECKING:
    from verbfleet.engine.run.dataset_reader import DatasetReader
    from verbfleet.jobs.erasure import Eraser
    from verbfleet.jobs.pipelines.service import PipelineService
    from verbfleet.receipts.lookup import ReceiptLookup
    from verbfleet.workflow.resources import WorkerResources

MAX_PAGE = 1000
POLL_SECONDS = 0.5
"""A waiter is woken when its job settles. It also polls, to show progress and to cover a broker outage."""


def upload_limit(settings: Settings, dataset: bool) -> tuple[int, str]:
    """The largest upload, and how a refusal names that limit."""
    if dataset:
        return settings.max_dataset_bytes, "VERBFLEET_MAX_DATASET_BYTES"
    return settings.max_input_bytes, "VERBFLEET_MAX_INPUT_BYTES; one uploaded as a dataset may be larger"


class ServiceDependencies(Protocol):
    settings: Settings
    store: Store
    blobs: Blobs
    identity: Identity
    intake: JobIntake
    events: JobEvents
    dispatcher: Dispatcher
    verbs: Verbs

    @property
    def resources(self) -> "WorkerResources": ...

    def eraser(self) -> "Eraser": ...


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

    def submit(self, verb: str, request: JsonObject, *, catalog_seq: int | None = None) -> Job:
        """Raises for an unknown verb or a misused idempotency key. Other bad requests become blocked jobs."""
        self.require_verb(verb)
        self._fleet.dispatcher.before_accepting()
        sender = replace(self._sender, catalog_seq=catalog_seq)
        return self._announce(self._fleet.intake.admit(new_job_id(), verb, request, sender))

    def job(self, job_id: str) -> Job:
        self._fleet.dispatcher.before_reading()
        job = self._store.jobs.get(job_id) or self._store.jobs.with_short_id(self.scope, job_id)
        if job is None or (job.scope != self.scope and job_id not in self._sent_elsewhere):
            raise NotFound(f"there is no job {clip(job_id, 80)!r} in scope {self.scope!r}")
        return self._with_queue_warning(job)

    def wait(self, job_id: str, timeout: float | None, watch: Callable[[Job], None] | None = None) -> Job:
        """Rides out a database outage of up to two leases, as the job itself does."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        inbox: SimpleQueue[Job | None] = SimpleQueue()
        job_id = self.job(job_id).id if SHORT_ID.fullmatch(job_id) else job_id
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
        limit: int = 50,
        cursor: str | None = None,
        with_children: bool = True,
        asking: bool = False,
        **wanted: Unpack[JobFilter],
    ) -> JobPage:
        if not 1 <= limit <= MAX_PAGE:
            raise Refusal(f"a page holds from 1 to {MAX_PAGE} jobs, not {limit}")
        self._fleet.dispatcher.before_reading()
        if wanted.get("search"):
            self._store.jobs.give_titles(self.scope, Titles(self._store, self.scope).of)
        return self._store.jobs.page(
            self.scope, limit=limit, cursor=cursor, with_children=with_children, asking=asking, **wanted
        )

    def request(self, job_id: str) -> Any:
        """As it was accepted, less its `meta`."""
        return self._store.jobs.request(self.job(job_id).id)

    def count_queued(self) -> int:
        return self._store.jobs.count_queued(self.scope)

    def verbs(self) -> list[VerbInfo]:
        return self._fleet.verbs.all()

    def packs(self) -> list[WorkerPacks]:
        """What each worker that is alive has. With no broker, this process is the one worker."""
        if self._fleet.settings.broker_url is None:
            own = self._fleet.verbs.packs
            return [
                WorkerPacks(
                    worker="local", packs=[*map(self._fleet.resources.status_of, own.loaded), *own.broken]
                )
            ]
        return [WorkerPacks(worker=each.name, packs=list(each.packs)) for each in self._store.workers.alive()]

    def pack_recipes(self) -> dict[str, JsonObject]:
        return self._fleet.verbs.recipes()

    def require_verb(self, verb: str) -> None:
        self._fleet.verbs.require(verb)

    def entries(self, job_id: str, after: int = 0) -> list[EntryWithValue]:
        """A page of the job's journal, from the entry after this position."""
        return entries_after(self._store.database.run, self.job(job_id).id, after)

    def answer(self, job_id: str, value: Any, question_id: str | None = None) -> Job:
        """Answer a question of this job, or of a job below it. Returns this job either way."""
        job = self.job(job_id)
        question_id = question_id if question_id is not None else _only_question(job).id
        asker, position = self._asker(job, question_id)
        text = self._fleet.intake.encode(value, "the answer")
        if asker.question is not None and asker.question.id == question_id:
            self._require_role(asker.question.role, "answering this question")
            require_answerer(self.actor, self._store.jobs.answerers(asker.id))
            require_fitting(value, asker.question.answer_schema)
            self._fleet.intake.keep_named(job.scope, text)
            version = JobVersion(asker.id, asker.scope, asker.parent_id, "waiting", asker.attempt, crashes=0)
            if updates := self._store.transitions.answer(version, position, value, self.actor):
                self._fleet.dispatcher.announce(updates)
                if asker is not job:
                    return self.job(job_id)
                return job.model_copy(update={"state": "queued", "question": None, "wake_at": None})
        entry = self._store.journal.get(asker.id, position)
        if entry is None or entry.kind != "ask" or entry.value is None:
            raise Conflict(
                f"the question {question_id} is not open: it has expired, been withdrawn or never been asked"
            )
        if canonical(json.loads(entry.value)) != canonical(value):
            by = f" by {entry.actor}" if entry.actor else ""
            raise Conflict(f"the question {question_id} has been answered already{by}, and differently")
        return self.job(job_id)

    def cancel(self, job_id: str) -> Job:
        """A job that has ended already is returned as it is."""
        message = f"cancelled by {self.actor}" if self.actor else "cancelled"
        updates = self._store.transitions.cancel(
            self.job(job_id), JobError(code="cancelled", message=message)
        )
        self._fleet.dispatcher.announce(updates)
        return updates.settled[0] if updates else self.job(job_id)

    def retry(self, job_id: str) -> Job:
        """A new job with the same request, since an end is final. A workflow's inherits its journal.

        While the latest try is under way, or once it has done what it can, that one is given instead.
        """
        job = self.job(job_id)
        retries.require_retryable(job)
        latest = retries.latest_try(self._store, job)
        if not latest.retryable:
            message = f"job {job.id} was retried already, so nothing new was started"
            latest.warnings.append(JobWarning(code="already_retried", message=message))
            return latest
        self._fleet.dispatcher.before_accepting()
        return self._announce(self._fleet.intake.accept(retries.next_try(self._store, latest, self._sender)))

    def erase(self, job_id: str) -> Erased:
        return self._fleet.eraser().job(self.job(job_id))

    def erase_scope(self, scope: str) -> Erased:
        """The caller names its own scope, so that a token or a setting for another erases nothing."""
        if scope != self.scope:
            raise NotFound(f"this caller works in the scope {self.scope!r}, and can erase no other")
        return self._fleet.eraser().scope(scope)

    def connections(self) -> list[Connection]:
        return Connections(self._store.database, self.scope).all()

    def add_connection(self, new: NewConnection) -> Connection:
        from verbfleet.jobs.connections import add_connection

        self._require_role("owner", "adding a connection")
        return add_connection(self._store, self._fleet.settings, self._sender, new)

    def remove_connection(self, name: str) -> Connection:
        self._require_role("owner", "removing a connection")
        return Connections(self._store.database, self.scope).remove(name)

    def put_noun(self, document: Any) -> str:
        body = self._fleet.intake.encode(document, "the document", canonical)
        return self._store.nouns.put(self.scope, body.encode())

    def noun(self, pin: str) -> bytes:
        body = self._store.nouns.get(self.scope, pin)
        if body is None:
            raise NotFound(f"there is no noun {clip(pin, 80)!r} in scope {self.scope!r}")
        return body

    def upload(self, stream: BinaryIO, *, dataset: bool = False) -> str:
        self._fleet.dispatcher.before_accepting()
        self._fleet.identity.require_blobs()
        limit = upload_limit(self._fleet.settings, dataset)
        # A client remembers the files that it has sent, and does not send them again.
        return self._fleet.blobs.put_stream(self.scope, stream, *limit, likely_new=True)

    def keep_blob(self, pin: str) -> bool:
        """Whether the blob is stored. If so it counts as just uploaded."""
        return self._fleet.blobs.reuse(self.scope, pin)

    def blob(self, pin: str) -> Iterator[bytes]:
        return self._fleet.blobs.stream(self.scope, pin)

    def dataset_rows(self, job_id: str, name: str, offset: int, limit: int) -> list[JsonObject]:
        manifest = self._manifest(job_id, name)
        with self._dataset_reader() as reader:
            return reader.page(manifest, offset, limit)

    def save_dataset(self, job_id: str, name: str, file_format: str, path: Path) -> None:
        manifest = self._manifest(job_id, name)
        with self._dataset_reader() as reader:
            reader.export(manifest, file_format, path)

    def parse_queries(self, texts: Sequence[str]) -> dict[str, JsonObject]:
        from verbfleet.engine.run.queries import QueryParser

        with self._dataset_reader() as reader:
            return QueryParser(reader.context)(texts)

    def _manifest(self, job_id: str, name: str) -> JsonObject:
        pin = (self.job(job_id).result or {})["outputs_ref"]
        return dict(StoredOutputs.model_validate_json(self.noun(pin)).find(name).value)

    def _dataset_reader(self) -> "AbstractContextManager[DatasetReader]":
        from verbfleet.jobs.dataset_access import dataset_reader

        return dataset_reader(self._fleet.settings, self._fleet.blobs, self.scope)

    def nodes(self) -> list[Contract]:
        """Those that this process has, and those of the workers' packs."""
        of_workers = {node.node_id: node for node in self._fleet.verbs.registered_nodes()}
        own = self._fleet.resources.catalog(self.scope)
        return [*own.values(), *(node for node in of_workers.values() if node.node_id not in own)]

    def adopt(self, review_pin: str) -> Contract:
        return adoption.adopt(self._store, self.scope, self.actor, review_pin)

    def quarantine(self, node_id: str) -> Contract:
        return adoption.quarantine(self._store, self.scope, self.actor, node_id)

    @property
    def pipelines(self) -> "PipelineService":
        """Published recipes, drafts, schedules and webhooks."""
        from verbfleet.engine.compiler.catalog import Catalog
        from verbfleet.jobs.pipelines.service import PipelineService

        catalog = cache(lambda: Catalog(self.nodes(), parse_queries=self.parse_queries))
        return PipelineService(self._fleet, self._sender, self._require_role, catalog)

    def receipt(self, job_id: str) -> SignedReceipt:
        return self._receipts().of_job(self.job(job_id))

    def receipts(self, digest: str, *, by: DigestKind | None = None, limit: int = 50) -> list[SignedReceipt]:
        return self._receipts().find(self.scope, digest, by, limit)

    def public_keys(self) -> list[RecordedKey]:
        return self._receipts().public_keys()

    def _require_role(self, role: Role, doing: str) -> None:
        """Only the HTTP API has roles. Whoever can reach the database is trusted."""

    def _asker(self, job: Job, question_id: str) -> tuple[Job, int]:
        """The job that asked, which is `job` or one below it, and the question's place in its journal."""
        if parts := re.fullmatch(r"(.+):(0|[1-9][0-9]{0,8})", question_id):
            asker = above = job if parts[1] == job.id else self._store.jobs.get(parts[1])
            while above is not None and above.id != job.id:
                above = job if above.parent_id == job.id else self._store.jobs.get(above.parent_id or "")
            if asker is not None and above is not None:
                return asker, int(parts[2])
        raise Conflict(f"{clip(question_id, 250)!r} is no question of job {job.id}, or of a job below it")

    def _receipts(self) -> "ReceiptLookup":
        from verbfleet.receipts.lookup import ReceiptLookup  # Slow to import, and most callers need none.

        return ReceiptLookup(self._store)

    def _announce(self, admission: Admission) -> Job:
        job = admission.job
        if job.scope != self.scope:
            self._sent_elsewhere.add(job.id)
        if admission.is_new:
            updates = JobUpdates(settled=[job]) if job.ended else JobUpdates(new=[QueuedJob.of(job)])
            self._fleet.dispatcher.announce(updates)
        return self._with_queue_warning(job)

    def _with_queue_warning(self, job: Job) -> Job:
        with suppress(Unavailable):  # The job is accepted, whatever becomes of this.
            if job.state == "queued" and not self._fleet.dispatcher.is_served(job.queue):
                message = f"no live worker serves the queue {job.queue!r}; the job waits until one does"
                job.warnings.append(JobWarning(code="queue_unserved", message=message))
        return job


def _only_question(job: Job) -> Question:
    if len(job.child_questions) > 1:
        ids = clip(", ".join(question.id for question in job.child_questions), 500)
        raise Conflict(f"the children of job {job.id} ask several questions, so name one by its id: {ids}")
    if question := job.question or next(iter(job.child_questions), None):
        return question
    waits_for = "a timer" if job.wake_at else "its children"
    doing = f"waits for {waits_for}" if job.state == "waiting" else f"is {job.state}"
    raise Conflict(f"job {job.id} has no question to answer: it {doing}")
