"""What a pool process does with a message: accept a caller's request, or run the queue's next job."""

import json
import logging
from datetime import UTC, datetime

from verbfleet.broker import task_events
from verbfleet.broker.publisher import Publisher
from verbfleet.errors import NotFound, Refusal
from verbfleet.jobs.brokered import BrokerDispatcher
from verbfleet.jobs.fleet import Fleet
from verbfleet.jobs.intake import Admission, Sender, blocked
from verbfleet.jobs.logs import fields
from verbfleet.jobs.runner import Runner, summary
from verbfleet.schemas.job import Job, JobError
from verbfleet.store.database.jobs import JOB_ID
from verbfleet.store.database.updates import JobUpdates, QueuedJob
from verbfleet.store.database.workers import this_release
from verbfleet.tasks.controls import CONTROLS, control
from verbfleet.tasks.message import Message

log = logging.getLogger(__name__)


class Requeue(Exception):
    """The message must go back to its queue."""


class MessageHandler:
    def __init__(self, fleet: Fleet, publisher: Publisher, runner: Runner) -> None:
        assert isinstance(fleet.dispatcher, BrokerDispatcher)
        self._fleet = fleet
        self._store = fleet.store
        self._dispatcher = fleet.dispatcher
        self._publisher = publisher
        self._runner = runner
        self._last_scope = ""

    def handle(self, message: Message) -> None:
        if message.body is None:
            if message.revoked:
                revoke(self._fleet, message.task_id)
            self._run_next(message.route)
        elif message.name in CONTROLS:
            self._control(message)
        elif not JOB_ID.fullmatch(message.task_id):
            self._reply_with_callbacks(message, _invalid_id(message))
        else:
            self._accept(message)

    def _run_next(self, route: str) -> None:
        if self._runner.stop.requested:
            raise Requeue
        queue, _, needs = route.partition(":")
        transitions, name = self._store.transitions, self._runner.name
        claim = transitions.claim_next(queue, needs, name, self._last_scope)
        if claim is None and transitions.has_startable(queue, needs):
            # Either another slot was taking the scope's last job just then, or the job is for a newer worker.
            claim = transitions.claim_next(queue, needs, name, self._last_scope)
            if claim is None:
                raise Requeue
        if claim is None:
            return
        job_id, scope, parent_id = claim.version[:3]
        self._last_scope = scope
        self._dispatcher.send_events(task_events.started(job_id, claim.verb, scope, parent_id))
        state = summary(job_id, self._runner.run_claimed(claim))["state"]
        if state in ("queued", "waiting"):
            self._dispatcher.send_events([task_events.paused(job_id, state)])
        if self._fleet.settings.max_running_jobs:
            # Messages that arrived while the scope was at its limit started nothing, and are gone.
            self._dispatcher.announce(JobUpdates(resumed=self._store.overdue.oldest_queued(scope)))

    def _accept(self, message: Message) -> None:
        """The job is only queued. Running it here would put it ahead of other scopes' jobs."""
        task_id = message.task_id
        job, is_new = self._admit(message)
        callbacks = message.callbacks()
        owed = callbacks and self._store.callbacks.add(job.id, task_id, callbacks)
        if job.id != task_id and not job.ended:  # An idempotency key led to an earlier job.
            self._store.jobs.add_alias(job.id, task_id)
        elif message.revoked:
            revoke(self._fleet, task_id)
        if owed or message.revoked or job.id != task_id:
            job = self._store.jobs.get(job.id) or job
        if job.ended:
            self._reply(task_id, job)
            self._dispatcher.send_events([task_events.ended(task_id, job)])
            if owed:
                self._dispatcher.send_owed_callbacks(job)
            return
        if job.state == "queued" and job.id == task_id:
            self._dispatcher.announce(JobUpdates(new=[QueuedJob.of(job)]))
        if is_new and job.queue != message.route and not self._dispatcher.is_served(job.queue):
            log.warning("no worker serves the job's queue", extra=fields(job_id=job.id, queue=job.queue))

    def _admit(self, message: Message) -> Admission:
        intake, verb = self._fleet.intake, message.name
        try:
            try:
                self._fleet.verbs.require(verb)
            except NotFound:
                self._leave_to_newer_workers(message.route)
                raise
            intake.require_size(len(message.body or ""), "the message")
            return intake.admit(message.task_id, verb, message.request(), message.sender())
        except Refusal as refusal:
            name = verb if JOB_ID.fullmatch(verb) else "unknown"
            return intake.refuse(message.task_id, name, refusal, message.refused_sender())

    def _leave_to_newer_workers(self, queue: str) -> None:
        workers = self._store.workers.alive()
        if any(worker.release > this_release() and queue in worker.queues for worker in workers):
            raise Requeue

    def _control(self, message: Message) -> None:
        try:
            self._fleet.intake.require_size(len(message.body or ""), "the message")
            job = control(self._fleet, message.name, *message.arguments())
        except Refusal as refusal:
            reply = {"error": JobError.of(refusal).to_json()}
            self._publisher.post(results={message.task_id: json.dumps(reply)}, about=message.job_named())
            if callbacks := message.callbacks():
                self._dispatcher.send_callbacks(message.task_id, callbacks, reply)
        else:
            self._reply_with_callbacks(message, job)

    def _reply_with_callbacks(self, message: Message, job: Job) -> None:
        """For a task that has no row of its own."""
        self._reply(message.task_id, job)
        if callbacks := message.callbacks():
            self._dispatcher.send_callbacks(message.task_id, callbacks, job.to_json())

    def _reply(self, task_id: str, job: Job) -> None:
        self._publisher.post(results={task_id: job.model_dump_json(by_alias=True)}, about=job.id)


def revoke(fleet: Fleet, task_id: str) -> None:
    if job := fleet.store.jobs.get(task_id):
        fleet.dispatcher.announce(
            fleet.store.transitions.cancel(job, JobError(code="cancelled", message="revoked"))
        )


def _invalid_id(message: Message) -> Job:
    """A blocked job that is not stored, since its id cannot be a key."""
    refusal = Refusal("a task id becomes the job's id: use up to 200 letters, digits and _ . : @ = + -")
    now = datetime.now(UTC)
    job = {"id": message.task_id, "verb": message.name, "scope": Sender().scope, "state": "done"}
    return Job.model_validate({**dict(blocked(refusal)), **job, "created_at": now, "finished_at": now})
