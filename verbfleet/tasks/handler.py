"""What a pool process does with a message: accept it if need be, then claim and run its job."""

import json
from datetime import UTC, datetime
from typing import Any

from verbfleet.broker.publisher import TASK_PREFIX, Publisher
from verbfleet.errors import NotFound, Refusal, TooLarge
from verbfleet.jobs.fleet import Fleet
from verbfleet.jobs.intake import Admission, Sender, blocked
from verbfleet.jobs.runner import Runner, summary
from verbfleet.schemas.canonical import MAX_DEPTH, JsonObject
from verbfleet.schemas.job import Job, JobError
from verbfleet.store.database.jobs import JOB_ID
from verbfleet.store.database.updates import JobUpdates, QueuedJob
from verbfleet.store.database.workers import this_release
from verbfleet.tasks.controls import CONTROLS, control

Summary = dict[str, str | None]
"""A task's return value. It goes to Flower, and not to the caller."""


class Requeue(Exception):
    """The message must go back to its queue."""


class MessageHandler:
    def __init__(self, fleet: Fleet, publisher: Publisher, runner: Runner) -> None:
        self._fleet = fleet
        self._jobs = fleet.store.jobs
        self._publisher = publisher
        self._runner = runner

    def handle(self, task_id: str, task: str, queue: str, body: str | None, *, revoked: bool) -> Summary:
        """`body` is None in the fleet's own messages, whose jobs were accepted before they were sent."""
        name = task.removeprefix(TASK_PREFIX)
        if body is None:
            return self._cancel(task_id) if revoked else self._run(task_id)
        if name in CONTROLS:
            return self._control(task_id, name, body)
        sender = Sender(queue=queue)
        if not JOB_ID.fullmatch(task_id):
            return self._reply(task_id, _invalid_id(task_id, name, sender))
        job, is_new = self._admit(task_id, name, body, sender)
        if job.ended:
            return self._reply(task_id, job)
        if job.id != task_id:
            return self._follow(task_id, job)
        if revoked:
            return self._cancel(job.id)
        if job.queue == sender.queue and self._runner.can_meet(job.needs):
            return self._run(job.id)
        if is_new:
            self._fleet.dispatcher.announce(JobUpdates(new=[QueuedJob.of(job)]))
        return {"state": job.state}

    def _admit(self, task_id: str, verb: str, body: str, sender: Sender) -> Admission:
        try:
            try:
                self._fleet.verbs.require(verb)
            except NotFound:
                self._leave_to_newer_workers(sender.queue)
                raise
            args, request = self._parse(body)
            if args:
                raise Refusal("send the request as the task's kwargs, with no args")
            return self._fleet.intake.admit(task_id, verb, request, sender)
        except Refusal as refusal:
            name = verb if JOB_ID.fullmatch(verb) else "unknown"
            return self._fleet.intake.refuse(task_id, name, refusal, sender)

    def _leave_to_newer_workers(self, queue: str) -> None:
        workers = self._fleet.store.workers.alive()
        if any(worker.release > this_release() and queue in worker.queues for worker in workers):
            raise Requeue

    def _run(self, job_id: str) -> Summary:
        if self._runner.stop.requested:
            raise Requeue
        if (updates := self._runner.run(job_id)) is not None:
            return summary(job_id, updates)
        job = self._jobs.get(job_id)
        if job is not None and job.state == "queued" and self._runner.can_meet(job.needs):
            raise Requeue  # It is for a newer worker.
        return {"state": job.state if job else "not in this fleet's database"}

    def _cancel(self, job_id: str) -> Summary:
        job = self._jobs.get(job_id)
        return {"state": self._fleet.service(job.scope).cancel(job_id).state} if job else {}

    def _follow(self, task_id: str, job: Job) -> Summary:
        """An idempotency key led to an earlier job, which this caller awaits under another id."""
        if self._jobs.add_alias(job.id, task_id):
            return {"state": job.state}
        return self._reply(task_id, self._jobs.get(job.id) or job)

    def _control(self, task_id: str, name: str, body: str) -> Summary:
        try:
            job = control(self._fleet, name, *self._parse(body))
        except Refusal as refusal:
            self._publisher.post(results={task_id: json.dumps({"error": JobError.of(refusal).to_json()})})
            return {"code": refusal.code}
        return self._reply(task_id, job)

    def _reply(self, task_id: str, job: Job) -> Summary:
        self._publisher.post(results={task_id: job.model_dump_json(by_alias=True)})
        return summary(job.id, JobUpdates(settled=[job]))

    def _parse(self, body: str) -> tuple[list[Any], JsonObject]:
        self._fleet.intake.require_size(len(body), "the message")
        try:
            parts = json.loads(body)
        except RecursionError:
            raise TooLarge(f"the request is nested more than {MAX_DEPTH} levels deep") from None
        except ValueError:
            raise Refusal(
                "the message is not JSON, which is the only serializer that workers accept"
            ) from None
        match parts:
            case [list() as args, dict() as kwargs, *_]:
                return args, kwargs
        raise Refusal("the message must be [args, kwargs, options], as in version 2 of Celery's protocol")


def _invalid_id(task_id: str, verb: str, sender: Sender) -> Job:
    """A blocked job that is not stored, since its id cannot be a key."""
    refusal = Refusal("a task id becomes the job's id: use up to 200 letters, digits and _ . : @ = + -")
    now = datetime.now(UTC)
    job = {"id": task_id, "verb": verb, "scope": sender.scope, "created_at": now, "finished_at": now}
    return Job.model_validate({**dict(blocked(refusal)), **job, "state": "done"})
