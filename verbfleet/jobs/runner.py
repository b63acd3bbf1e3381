"""Claim a job, call its verb, record how that ended. The same in a worker's slot and with no broker."""

import json
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from verbfleet.errors import Crashed, Interrupted, Refusal, Unavailable, VerbfleetError
from verbfleet.jobs.attempt import Attempt, StopSignal
from verbfleet.jobs.intake import blocked, unknown_verb
from verbfleet.jobs.logs import current_job, fields, whereabouts
from verbfleet.jobs.ticker import Ticker
from verbfleet.jobs.tracing import traced
from verbfleet.jobs.upgrades import handover
from verbfleet.jobs.verbs import Verbs
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Findings, JobError
from verbfleet.schemas.traceparent import current_traceparent
from verbfleet.settings import Settings
from verbfleet.store.database.jobs import JOB_ID
from verbfleet.store.database.updates import Claim, JobUpdates
from verbfleet.store.database.workers import this_release
from verbfleet.store.database.workflows.entries import StoredEntry
from verbfleet.store.store import Store
from verbfleet.workflow.context import Context
from verbfleet.workflow.perform import perform
from verbfleet.workflow.resources import WorkerResources
from verbfleet.workflow.storage import JobStorage
from verbfleet.workflow.verb import Done, Verb

MAX_SETBACKS = 12
"""With the default lease, a job fails once something it needs has been unavailable for about two minutes."""

MAX_SLOT_SLEEP_SECONDS = 1.0
"""A shorter timer is waited out in the slot: the sweep that wakes jobs comes only every few seconds."""

Change = Callable[[], JobUpdates]
T = TypeVar("T")

log = logging.getLogger(__name__)


class Runner:
    """Runs one job at a time. One long-lived thread renews each lease, so a short job starts no thread."""

    def __init__(
        self,
        name: str,
        *,
        settings: Settings,
        store: Store,
        verbs: Verbs,
        resources: WorkerResources,
        announce: Callable[[JobUpdates], None],
        stop: StopSignal,
    ) -> None:
        self.stop = stop
        self.max_slot_sleep_seconds = MAX_SLOT_SLEEP_SECONDS
        self.name = name
        self._settings = settings
        self._store = store
        self._transitions = store.transitions
        self._verbs = verbs
        self._resources = resources
        self._announce = announce
        # With no broker the caller is in this process, and gets the error at once.
        self._waits_out_outages = settings.broker_url is not None
        self._attempt: Attempt | None = None
        self._tick = min(1, settings.lease_seconds / 5)
        self._lease_thread = Ticker("lease", self._tick, self._renew_lease)

    def run(self, job_id: str) -> JobUpdates | None:
        """None if the job was not there to be claimed."""
        claim = self._transitions.claim(job_id, self.name, self._verbs.packs.provides)
        return None if claim is None else self.run_claimed(claim)

    def run_claimed(self, claim: Claim) -> JobUpdates:
        job_id, verb = claim.version.job_id, self._verbs.get(claim.verb)
        bound = self._settings.max_elapsed_seconds or (verb.max_elapsed_seconds if verb else 1)
        request = json.loads(claim.request)
        about = {"job_id": job_id, "scope": claim.version.scope, "recipe": _recipe_name(request)}
        token = current_job.set(about)
        try:
            with traced(claim.verb, claim.traceparent, about | {"attempt": claim.version.attempt}) as trace:
                # Its children's spans go under this one.
                claim = replace(claim, traceparent=current_traceparent() or claim.traceparent)
                attempt = self._attempt = Attempt(claim, bound, self.stop, trace)
                log.info("job started", extra=fields(verb=claim.verb, attempt=claim.version.attempt))
                updates = self._run_to_commit(attempt, verb, request)
                self._announce(updates)
                trace.end(ending := summary(job_id, updates))
            if ending["state"] == "superseded":
                with suppress(Unavailable):
                    self._transitions.mark_stopped(job_id)
            log.info(
                "attempt ended", extra=fields(verb=claim.verb, **ending, seconds=round(attempt.seconds, 3))
            )
            return updates
        finally:
            self._attempt = None
            current_job.reset(token)

    def can_meet(self, needs: str | None) -> bool:
        return needs is None or needs in self._verbs.packs.provides

    def interrupt(self, job_id: str) -> None:
        if (attempt := self._attempt) and attempt.claim.version.job_id == job_id:
            attempt.lost = True

    def close(self) -> None:
        self._lease_thread.close()

    def _run_to_commit(self, attempt: Attempt, verb: Verb[Any] | None, request: JsonObject) -> JobUpdates:
        try:
            return self._commit(self._perform(attempt, verb, request), self._settings.lease_seconds * 2)
        except Exception as error:
            return self._commit(self._recovery(attempt, error), float("inf"))

    def _perform(self, attempt: Attempt, verb: Verb[Any] | None, request: JsonObject) -> Change:
        claim, version = attempt.claim, attempt.claim.version
        if verb is None:
            return self._without_its_verb(claim)
        storage = JobStorage(
            version.scope,
            self._store,
            self._resources.blobs,
            self._settings,
            self._verbs.recipes,
            version.job_id,
        )
        context = Context(
            resources=self._resources,
            store=self._store,
            claim=claim,
            verb=verb,
            worker=self.name,
            storage=storage,
            pulse=attempt.pulse,
            report=attempt.report,
            write_entry=partial(self._write_entry, attempt, verb, storage),
            require_verb=self._verbs.require,
            max_slot_sleep_seconds=self.max_slot_sleep_seconds,
        )
        try:
            ending = perform(verb, request, context)
        finally:
            attempt.performing = False
        if isinstance(ending, Done):
            attempt.trace.add_run_steps(ending.findings.steps)
            # During an upgrade, a pack's other version may know a field that this one refuses.
            unread = (
                ending.findings.error
                and ending.findings.error.code == Refusal.code
                and not attempt.wrote_entry
            )
            if unread and (change := self._to_another_version(claim)):
                return change
            if (
                self._waits_out_outages
                and ending.findings.outcome == "blocked"
                and attempt.overtime_seconds < 0
                and (columns := handover(self._store, claim, ending.findings, self._resources.node_ids))
            ):
                return partial(self._transitions.requeue, version, **columns)
            return partial(
                self._transitions.finish, version, ending.findings, storage.new_nouns, ending.envelope
            )
        pause = replace(ending, columns=_progress_made(verb, claim)) if ending.entry else ending
        return partial(self._transitions.pause, claim, pause, attempt.spent_seconds, storage.new_nouns)

    def _without_its_verb(self, claim: Claim) -> Change:
        if claim.journaled:
            message = f"{claim.needs} no longer has the verb {claim.verb}. Restore it, and retry the job"
            return partial(
                self._transitions.fail, claim.version, JobError(code="workflow_changed", message=message)
            )
        refusal = blocked(unknown_verb(claim.verb, self._verbs.runnable))
        return self._to_another_version(claim) or partial(
            self._transitions.finish, claim.version, refusal, {}
        )

    def _to_another_version(self, claim: Claim) -> Change | None:
        """Once only, for a pack's job that has not begun."""
        if claim.needs and "@" not in claim.needs and (needs := self._verbs.other_version(claim.verb)):
            return partial(self._transitions.requeue, claim.version, needs=needs)
        return None

    def _write_entry(
        self, attempt: Attempt, verb: Verb[Any], storage: JobStorage, entry: StoredEntry, seconds: float
    ) -> None:
        columns = {} if attempt.wrote_entry else _progress_made(verb, attempt.claim)
        write = partial(
            self._store.journal.write, attempt.claim.version, entry, seconds, storage.new_nouns, columns
        )
        if not self._commit(write, self._settings.lease_seconds * 2):
            raise Interrupted("the job was taken from this process")
        attempt.trace.add_entry(entry.name, entry.kind, entry.state, seconds)
        attempt.wrote_entry, storage.new_nouns = True, {}

    def _recovery(self, attempt: Attempt, error: Exception) -> Change:
        version = attempt.claim.version
        if attempt.wrote_entry:
            version = version._replace(crashes=0)
        if isinstance(error, Interrupted):
            return partial(self._transitions.requeue, version)
        # Only the error's code and place are logged: its text may quote the job's data.
        code = error.code if isinstance(error, VerbfleetError) else "internal_error"
        log.warning("an attempt failed: %s", code, extra=fields(**whereabouts(error)))
        if isinstance(error, Crashed):
            return partial(self._transitions.crash, version, error.message, attempt.progress)
        if not isinstance(error, VerbfleetError):
            message = clip(f"verbfleet has a bug at {whereabouts(error)['frames'][-1]}: {error!r}", 2000)
            return partial(self._transitions.fail, version, JobError(code=code, message=message))
        setbacks = 1 if attempt.wrote_entry else attempt.claim.setbacks + 1
        if isinstance(error, Unavailable) and self._waits_out_outages and setbacks < MAX_SETBACKS:
            seconds = self._settings.lease_seconds * min(1, 2**setbacks / 32)
            cause = Findings(error=JobError.of(error)).model_dump_json()
            return partial(self._transitions.postpone, version, seconds, setbacks=setbacks, findings=cause)
        return partial(self._transitions.fail, version, JobError.of(error))

    def _commit(self, change: Callable[[], T], retry_seconds: float) -> T:
        deadline = time.monotonic() + retry_seconds
        while True:
            try:
                return change()
            except Unavailable:
                if not self._waits_out_outages or self.stop.due or time.monotonic() > deadline:
                    raise
                self._sleep(self._tick / 2)

    def _sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not self.stop.due:
            time.sleep(0.05)

    def _renew_lease(self) -> None:
        attempt = self._attempt
        if attempt is None or attempt.lost or attempt.seconds < self._tick / 2:
            return
        version = attempt.claim.version
        if attempt.performing and attempt.overtime_seconds > self._settings.lease_seconds:
            # The verb is stuck between two calls of `pulse`, so end the job for it.
            self._announce(self._transitions.finish(version, blocked(attempt.out_of_time()), {}))
        if not self._transitions.renew(version, attempt.progress):
            attempt.lost = True


def summary(job_id: str, updates: JobUpdates) -> dict[str, str | None]:
    """What became of an attempt, in words that are safe in a log or an event."""
    for job in updates.settled:
        if job.id == job_id:
            code = job.error.code if job.error else None
            return {"state": job.state, "outcome": job.outcome, "code": code}
    return {
        "state": "waiting" if updates.new or updates.asleep else "queued" if updates.resumed else "superseded"
    }


def _recipe_name(request: JsonObject) -> str | None:
    """Its id, or the name or pin that the request gave in its place."""
    recipe = request.get("recipe", request.get("baseline"))
    while isinstance(recipe, dict):
        recipe = recipe.get("recipe_id", recipe.get("recipe"))
    return recipe if isinstance(recipe, str) and JOB_ID.fullmatch(recipe) else None


def _progress_made(verb: Verb[Any], claim: Claim) -> dict[str, Any]:
    """What an entry changes in its job's row: crashes count afresh, and the job stays with this code."""
    return {
        "journaled": True,
        "crashes": 0,
        "setbacks": 0,
        "needs": verb.needs or claim.needs,
        "release": this_release(),
    }
