"""Runs a pack's verbs in a test: with no servers, with scripted answers, and without waiting for timers.

def test_a_refund():
    job = testing.run(pack, "refund", {"order": 7}, answers={"approve": True}, crash=True)
    assert job.result["refunded"] == 12.5
"""

import tempfile
import time
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel
from sqlalchemy import select

from verbfleet.errors import Crashed, Misconfigured
from verbfleet.interfaces.client.client import Client
from verbfleet.jobs.attempt import StopSignal
from verbfleet.jobs.fleet import Fleet
from verbfleet.jobs.packs import InstalledPacks
from verbfleet.schemas.job import Job, Question
from verbfleet.settings import load_settings
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.updates import JobUpdates, JobVersion
from verbfleet.store.database.workflows.entries import StoredEntry
from verbfleet.store.database.workflows.journal import Journal
from verbfleet.workflow.pack import Pack

__all__ = ["Harness", "run"]

ANSWERER = "answerer"
_SERVERS = ("url", "broker_url", "cache_url", "database_url", "blob_url", "model_url", "signing_key")


def run(
    pack: Pack,
    verb: str,
    request: BaseModel | Mapping[str, Any] | None = None,
    *,
    answers: Mapping[str, Any] | None = None,
    crash: bool = False,
    repeat_steps: bool = False,
) -> Job:
    """`Harness.perform` on a fleet of its own. `verb` may leave out the pack's name."""
    with Harness(pack, crash=crash, repeat_steps=repeat_steps) as harness:
        return harness.perform(verb if "." in verb else f"{pack.name}.{verb}", request, answers=answers)


class Harness(Client):
    """A client of a private fleet with these packs. Jobs run on the caller's thread, during `wait`.

    With `crash`, each job crashes after every entry of its journal, and is resumed. With `repeat_steps`, it
    also crashes between each step's work and its entry, so that every step runs twice, as it may in life.
    Other keyword arguments are settings. No server that the environment names is used.
    """

    def __init__(
        self,
        *packs: Pack,
        crash: bool = False,
        repeat_steps: bool = False,
        actor: str | None = "tester",
        **settings: Any,
    ) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="verbfleet-test-")
        private = {**dict.fromkeys(_SERVERS), "home": self._folder.name}
        if crash or repeat_steps:
            private["max_crashes"] = 10**9
        self._settings = load_settings(**private | settings)
        self._fleet = fleet = Fleet(self._settings, packs=InstalledPacks(packs))
        fleet.dispatcher = _NoDispatcher()
        self._journal = fleet.store.journal = _TestJournal(fleet, crash, repeat_steps)
        self._runner = fleet.runner("harness", StopSignal())
        self._runner.max_slot_sleep_seconds = 0
        self._transport = fleet.service(self._settings.scope, actor)
        fleet.identity.require_blobs()
        for name, nodes in fleet.resources.pack_nodes.items():
            if nodes.error:
                self.close()
                raise Misconfigured(f"the nodes of the pack {name} did not load: {nodes.error}")

    def close(self) -> None:
        self._runner.close()
        self._fleet.close()
        self._folder.cleanup()

    def perform(
        self,
        verb: str,
        request: BaseModel | Mapping[str, Any] | None = None,
        *,
        answers: Mapping[str, Any] | None = None,
    ) -> Job:
        """Submit, and go on until the job ends or asks what `answers` does not cover.

        `answers` has, by a question's name: its answer, a list of answers to give in turn (so wrap an answer
        that is a list in another), or a function from the `Question` to the answer. It serves children's
        questions too. A question with a timeout and no answer times out.
        """
        script = {
            name: list(given) if isinstance(given, list) else given for name, given in (answers or {}).items()
        }
        job = self.wait(self.submit(verb, request))
        while job.question:
            questions = job.child_questions or [job.question]
            if not (
                [each for each in questions if self._answer_from(script, each)]
                or self._skip_time(asking=True)
            ):
                break
            job = self.wait(job.id)
        return job

    def wait(
        self, job: Job | str, *, timeout: float | None = None, watch: Callable[[Job], None] | None = None
    ) -> Job:
        """Run all that is queued, and skip every sleep, until the job ends or asks."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        queued = select(jobs.c.id).where(jobs.c.state == "queued").order_by(jobs.c.seq)
        while time.monotonic() <= deadline:
            ran = [self._runner.run(row.id) for row in self._fleet.store.database.run(queued)]
            if any(updates is not None for updates in ran):
                continue
            found = self.job(job)
            if (
                found.ended
                or (found.question and not found.child_questions)
                or not self._skip_time(asking=False)
            ):
                if not found.settled:
                    raise TimeoutError(f"job {found.id} is {found.state}, and nothing here can move it on")
                return found
        raise TimeoutError(f"the job has not ended after {timeout} seconds")

    def _answer_from(self, script: dict[str, Any], question: Question) -> bool:
        if question.name not in script or script[question.name] == []:
            return False
        given = script[question.name]
        if isinstance(given, list):
            given = given.pop(0)
        elif callable(given):
            given = given(question)
        elif "last_answer" in question.context:  # The one answer was refused, and would be again.
            return False
        document = given.model_dump(mode="json", by_alias=True) if isinstance(given, BaseModel) else given
        self._fleet.service(self._settings.scope, ANSWERER).answer(question.job_id, document, question.id)
        return True

    def _skip_time(self, *, asking: bool) -> bool:
        """Wake the job whose timer is next. Unless `asking`, questions' timeouts are left alone."""
        store = self._fleet.store
        timers = select(jobs).where(jobs.c.wake_at.is_not(None), asking or jobs.c.question.is_(None))  # type: ignore[arg-type]
        if (row := store.database.first(timers.order_by(jobs.c.wake_at).limit(1))) is None:
            return False
        self._journal.skipped_seconds += max(row.wake_at - self._journal.clock(), 0) + 0.001
        store.transitions.requeue(JobVersion(row.id, row.scope, row.parent_id, "waiting", row.attempt, 0))
        return True


class _TestJournal(Journal):
    def __init__(self, fleet: Fleet, crash: bool, repeat_steps: bool) -> None:
        super().__init__(fleet.store.database, fleet.store.nouns)
        self.skipped_seconds = 0.0
        self._crash = crash
        self._repeat_steps = repeat_steps
        self._repeated: set[tuple[str, int]] = set()

    def clock(self) -> float:
        return super().clock() + self.skipped_seconds

    def write(self, version: JobVersion, entry: StoredEntry, *more: Any) -> bool:
        if (
            self._repeat_steps
            and entry.kind == "step"
            and (version.job_id, entry.position) not in self._repeated
        ):
            self._repeated.add((version.job_id, entry.position))
            raise Crashed("the test crashed it before an entry")
        written = super().write(version, entry, *more)
        if self._crash:
            raise Crashed("the test crashed it after an entry")
        return written


class _NoDispatcher:
    """`Harness.wait` finds the queued jobs in the database."""

    def before_accepting(self) -> None: ...

    def before_reading(self) -> None: ...

    def while_waiting(self, job_id: str) -> None: ...

    def is_served(self, queue: str) -> bool:
        return True

    def forget(self, task_ids: list[str]) -> None:
        """There is no broker."""

    def announce(self, updates: JobUpdates) -> None: ...

    def redeliver(self) -> None: ...

    def close(self) -> None: ...
