"""Every change of a job's state. Each is one transaction, and takes effect once however often it is tried.

A transaction that touches a parent and its children locks the parent first, so two cannot deadlock.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection

from verbfleet.schemas.canonical import JsonObject, compact
from verbfleet.schemas.job import Findings, Job, JobError, Progress, Question, State
from verbfleet.settings import Settings
from verbfleet.store.database import statements as sql
from verbfleet.store.database.connection import Database, Row
from verbfleet.store.database.jobs import NewJob, columns_of
from verbfleet.store.database.nouns import Nouns
from verbfleet.store.database.receipts import receipt_columns
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.updates import Claim, JobUpdates, JobVersion, Pause, QueuedJob
from verbfleet.store.database.workers import this_release


class Transitions:
    """Each method returns no updates when the job had moved on, and then has written nothing."""

    def __init__(self, database: Database, nouns: Nouns, settings: Settings) -> None:
        self._database = database
        self._nouns = nouns
        self._settings = settings

    def claim(self, job_id: str, worker: str) -> Claim | None:
        lease = self._settings.lease_seconds
        values = {"job_id": job_id, "worker": worker, "mine": this_release(), "due_in": lease}
        row = self._database.first(sql.CLAIM, values)
        split = len(sql.JOB_VERSION)
        return None if row is None else Claim(JobVersion(*row[:split]), *row[split:])

    def renew(self, version: JobVersion, progress: Progress | None) -> bool:
        values = self._fenced(version, due_in=self._settings.lease_seconds)
        return bool(
            self._database.run(sql.RENEW, values | {"progress": progress and progress.model_dump_json()})
        )

    def requeue(self, version: JobVersion, **columns: Any) -> JobUpdates:
        rows = self._database.run(sql.MOVE, self._fenced(version, state="queued", question=None, **columns))
        return JobUpdates(resumed=[QueuedJob(row.id, row.verb, row.queue) for row in rows])

    def answer(self, version: JobVersion, value: Any, actor: str | None) -> JobUpdates:
        return self.requeue(version, answer=compact({"value": value, "actor": actor}).decode())

    def crash(self, version: JobVersion, cause: str) -> JobUpdates:
        crashes = version.crashes + 1
        if crashes < self._settings.max_crashes:
            return self.requeue(version, crashes=crashes)
        message = f"the job crashed {crashes} times and is not tried again; the last time, {cause}"
        return self.fail(version, JobError(code="too_many_crashes", message=message))

    def fail(self, version: JobVersion, error: JobError) -> JobUpdates:
        return self._end(version, "failed", Findings(error=error), {}, None)

    def finish(
        self,
        version: JobVersion,
        findings: Findings,
        nouns: Mapping[str, bytes],
        envelope: JsonObject | None = None,
    ) -> JobUpdates:
        return self._end(version, "done", findings, nouns, envelope)

    def ask(self, version: JobVersion, pause: Pause, question: Question, answerers: JsonObject) -> JobUpdates:
        updates = JobUpdates()
        with self._database.transaction() as connection:
            row = self._pause(
                connection,
                version,
                pause,
                state="waiting",
                due_in=self._settings.question_ttl_seconds,
                question=question.model_dump_json(),
                answerers=compact(answerers).decode(),
            )
            if row is not None:
                updates.settle(row, Findings())
        return updates

    def spawn(self, claim: Claim, pause: Pause, children: Sequence[NewJob]) -> JobUpdates:
        shown = Progress(done=0, total=len(children), label="child jobs").model_dump_json()
        waiting: dict[str, Any] = {"state": "waiting", "due_in": None, "shown": shown}
        kept = claim.catalog_seq if claim.kept_catalog_seq is None else claim.kept_catalog_seq
        columns = (waiting if children else {"state": "queued"}) | {"kept_catalog_seq": kept}
        inherited = {
            "kept_catalog_seq": kept,
            "brokered": claim.brokered,
            "release": this_release(),
            "due_in": self._settings.grace_seconds,
        }
        with self._database.transaction() as connection:
            if self._pause(connection, claim.version, pause, open_children=len(children), **columns) is None:
                return JobUpdates()
            if not children:
                return JobUpdates(resumed=[QueuedJob(claim.version.job_id, claim.verb, claim.queue)])
            connection.execute(sql.INSERT_CHILD, [vars(child) | inherited for child in children])
        return JobUpdates(new=[QueuedJob(child.id, child.verb, child.queue) for child in children])

    def cancel(self, job: Job, error: JobError) -> JobUpdates:
        """End the job, whatever it is doing, and every open job below it."""
        updates, findings = JobUpdates(), Findings(error=error)
        values = columns_of(findings) | {"due_in": self._settings.grace_seconds}
        with self._database.transaction() as connection:
            self._lock_parent(connection, job.parent_id)
            level = connection.execute(sql.CANCEL.where(jobs.c.id == job.id), values).all()
            if level:
                self._count_child_ended(connection, job.parent_id, updates)
            while level:
                for row in level:
                    updates.settle(row, findings)
                below = jobs.c.parent_id.in_([row.id for row in level])
                level = connection.execute(sql.CANCEL.where(below), values).all()
        return updates

    def _end(
        self,
        version: JobVersion,
        state: State,
        findings: Findings,
        nouns: Mapping[str, bytes],
        envelope: JsonObject | None,
    ) -> JobUpdates:
        updates = JobUpdates()
        values = self._fenced(version, state=state, **columns_of(findings))
        with self._database.transaction() as connection:
            self._lock_parent(connection, version.parent_id)
            if row := connection.execute(sql.END, values).first():
                self._nouns.put_within(connection, version.scope, nouns)
                if findings.receipt:
                    receipt = receipt_columns(version.scope, version.job_id, findings.receipt, envelope)
                    connection.execute(sql.INSERT_RECEIPT, receipt)
                self._count_child_ended(connection, version.parent_id, updates)
                updates.settle(row, findings)
        return updates

    def _pause(self, connection: Connection, version: JobVersion, pause: Pause, **columns: Any) -> Row | None:
        saved = {
            "memory": compact(pause.memory).decode(),
            "spent_seconds": pause.spent_seconds,
            "answer": None,
            "findings": None,
        }
        row = connection.execute(sql.MOVE, self._fenced(version, **saved, **columns)).first()
        if row is not None:
            self._nouns.put_within(connection, version.scope, pause.nouns)
        return row

    def _lock_parent(self, connection: Connection, parent_id: str | None) -> None:
        if parent_id is not None:
            connection.execute(sql.LOCK, {"job_id": parent_id})

    def _count_child_ended(self, connection: Connection, parent_id: str | None, updates: JobUpdates) -> None:
        if parent_id is not None:
            rows = connection.execute(
                sql.CHILD_ENDED, {"job_id": parent_id, "due_in": self._settings.grace_seconds}
            )
            updates.resumed += [
                QueuedJob(row.id, row.verb, row.queue) for row in rows if row.state == "queued"
            ]

    def _fenced(self, version: JobVersion, **columns: Any) -> dict[str, Any]:
        due_in = self._settings.grace_seconds
        return {
            "job_id": version.job_id,
            "was": version.state,
            "fence": version.attempt,
            "due_in": due_in,
            **columns,
        }
