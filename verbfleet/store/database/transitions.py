"""Every change of a job's state. Each is one transaction, and takes effect once however often it is tried.

A transaction that touches a parent and its children locks the parent first, so two cannot deadlock.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, delete, func, insert, select, update

from verbfleet.schemas.canonical import JsonObject, compact
from verbfleet.schemas.job import Findings, Job, JobError, Progress, State
from verbfleet.settings import Settings
from verbfleet.store.database import next_job
from verbfleet.store.database import statements as sql
from verbfleet.store.database.connection import NOW, Database, Row
from verbfleet.store.database.events import Events
from verbfleet.store.database.jobs import columns_of, job_of
from verbfleet.store.database.nouns import Nouns
from verbfleet.store.database.receipts import receipt_columns
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.tables.journal import journal, pending_children
from verbfleet.store.database.updates import Claim, JobUpdates, JobVersion, Pause, QueuedJob
from verbfleet.store.database.workers import this_release
from verbfleet.store.database.workflows.entries import latest_entries
from verbfleet.store.database.workflows.journal import Journal

_CLAIM_LOCK = int.from_bytes(b"vf-claim")
_QUEUED = {"state": "queued", "question": None, "wake_at": None}


class Transitions:
    """Each method returns no updates when the job had moved on, and then has written nothing."""

    def __init__(
        self, database: Database, nouns: Nouns, journal: Journal, events: Events, settings: Settings
    ) -> None:
        self._database = database
        self._journal = journal
        self._events = events
        self._nouns = nouns
        self._settings = settings

    def claim(self, job_id: str, worker: str, provides: Sequence[str] = ()) -> Claim | None:
        """`provides` lists the `needs` that this worker can meet."""
        lease = self._settings.lease_seconds
        values = {"job_id": job_id, "worker": worker, "mine": this_release(), "due_in": lease}
        return _claim_of(self._database.first(sql.CLAIM, values | {"provided": f" {' '.join(provides)} "}))

    def claim_next(self, queue: str, needs: str | None, worker: str, last_scope: str = "") -> Claim | None:
        """The job whose turn it is on this route. `last_scope` is that of the slot's previous job."""
        lease = self._settings.lease_seconds
        values = self._route(queue, needs, last_scope) | {
            "worker": worker,
            "mine": this_release(),
            "due_in": lease,
        }
        if self._settings.max_running_jobs is None or self._database.is_sqlite:
            return _claim_of(self._database.first(next_job.CLAIM_NEXT, values))
        with self._database.transaction() as connection:
            # Two claims at once would each count the running jobs without the other.
            connection.execute(select(func.pg_advisory_xact_lock(_CLAIM_LOCK)))
            return _claim_of(connection.execute(next_job.CLAIM_NEXT, values).first())

    def has_startable(self, queue: str, needs: str | None) -> bool:
        """Whether some worker, if not this one, could claim a job on this route."""
        return (
            self._database.run(next_job.SCOPE_WITH_STARTABLE_JOB, self._route(queue, needs))[0][0] is not None
        )

    def renew(self, version: JobVersion, progress: Progress | None) -> bool:
        values = self._fenced(version, due_in=self._settings.lease_seconds)
        return bool(
            self._database.run(sql.RENEW, values | {"progress": progress and progress.model_dump_json()})
        )

    def requeue(self, version: JobVersion, **columns: Any) -> JobUpdates:
        rows = self._database.run(sql.MOVE, self._fenced(version, **_QUEUED, **columns))
        return JobUpdates(resumed=list(map(QueuedJob.of, rows)))

    def postpone(self, version: JobVersion, seconds: float, **columns: Any) -> JobUpdates:
        """Have the job wait, with no slot, until a sweep queues it again."""
        waiting = sql.MOVE.values(state="waiting", wake_at=NOW + seconds)
        rows = self._database.run(waiting, self._fenced(version, due_in=None, **columns))
        return JobUpdates(asleep=[row.id for row in rows])

    def mark_stopped(self, job_id: str) -> None:
        self._database.run(update(jobs).where(jobs.c.id == job_id, jobs.c.stopping).values(stopping=None))

    def answer(self, version: JobVersion, position: int, value: Any, actor: str | None) -> JobUpdates:
        """Record the answer in the question's entry. A question of release 0.1.0 has position 0, and none."""
        if position == 0:
            return self.requeue(version, answer=compact({"value": value, "actor": actor}).decode())
        with self._database.transaction() as connection:
            rows = connection.execute(sql.MOVE, self._fenced(version, **_QUEUED)).all()
            if rows:
                entry = update(journal).where(
                    journal.c.job_id == version.job_id, journal.c.position == position
                )
                answered = {"state": "answered", "value": compact(value).decode(), "actor": actor}
                connection.execute(entry.values(**answered, finished_at=NOW))
        return JobUpdates(resumed=list(map(QueuedJob.of, rows)))

    def crash(self, version: JobVersion, cause: str, progress: Progress | None = None) -> JobUpdates:
        """`progress` is how far the attempt got. Unset, it is what the last renewal of its lease said."""
        crashes = version.crashes + 1
        if crashes < self._settings.max_crashes:
            return self.requeue(version, crashes=crashes)
        if progress is None:
            row = self._database.first(select(jobs.c.progress).where(jobs.c.id == version.job_id))
            progress = Progress.model_validate_json(row.progress) if row and row.progress else None
        message = f"the job crashed {crashes} times and is not tried again; the last time, {cause}"
        error = JobError(code="too_many_crashes", message=message)
        if progress:
            error.message += f". It was last seen at {progress.label!r}"
            error.diagnostics = [
                {"code": error.code, "message": error.message, "last_seen_at": progress.label}
            ]
        return self.fail(version, error)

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

    def pause(
        self, claim: Claim, pause: Pause, spent_seconds: float, nouns: Mapping[str, bytes]
    ) -> JobUpdates:
        version, updates = claim.version, JobUpdates()
        columns: dict[str, Any] = self._paused(claim, pause) | {
            "spent_seconds": spent_seconds,
            "findings": None,
        }
        with self._database.transaction() as connection:
            # The journal's write takes a shared lock, and raising that later could deadlock.
            self._lock(connection, version.job_id)
            if pause.entry:
                self._journal.write_within(connection, version, pause.entry)
            row = connection.execute(sql.MOVE, self._fenced(version, **columns)).first()
            if row is None:
                return updates
            self._nouns.put_within(connection, version.scope, nouns)
            if pause.children:
                updates.new = self._start_children(connection, claim, pause, columns["kept_catalog_seq"])
            elif pause.question:
                self._settle(connection, row, Findings(), updates)
            elif pause.entry is None:
                updates.resumed = [QueuedJob.of(row)]
            else:
                updates.asleep = [row.id]
        return updates

    def cancel(self, job: Job, error: JobError) -> JobUpdates:
        """End the job, whatever it is doing, and every open job below it."""
        updates, findings = JobUpdates(), Findings(error=error)
        values = columns_of(findings)
        with self._database.transaction() as connection:
            self._lock(connection, job.parent_id)
            level = connection.execute(sql.CANCEL.where(jobs.c.id == job.id), values).all()
            if level:
                self._count_child_ended(connection, job.parent_id, updates)
            while level:
                for row in level:
                    self._settle(connection, row, findings, updates)
                    if row.open_children:
                        connection.execute(
                            delete(pending_children).where(pending_children.c.job_id == row.id)
                        )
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
            self._lock(connection, version.parent_id)
            if row := connection.execute(sql.END, values).first():
                self._nouns.put_within(connection, version.scope, nouns)
                if findings.receipt:
                    receipt = receipt_columns(version.scope, version.job_id, findings.receipt, envelope)
                    connection.execute(sql.INSERT_RECEIPT, receipt)
                self._count_child_ended(connection, version.parent_id, updates)
                self._settle(connection, row, findings, updates)
        return updates

    def _paused(self, claim: Claim, pause: Pause) -> dict[str, Any]:
        """The columns of a job that pauses."""
        home = claim.home_queue or claim.queue
        queue = pause.queue or home
        columns = {**pause.columns, "queue": queue, "home_queue": None if queue == home else home}
        if pause.entry is None and not pause.children:
            return columns | _QUEUED
        wake_at = pause.entry and pause.entry.wake_at
        columns |= {"state": "waiting", "wake_at": wake_at, "due_in": None}
        if pause.question:
            columns["question"] = pause.question.model_dump_json()
            columns["answerers"] = compact(pause.answerers).decode()
            if wake_at is None:
                columns["due_in"] = self._settings.question_ttl_seconds
        if count := len(pause.children):
            kept = claim.catalog_seq if claim.kept_catalog_seq is None else claim.kept_catalog_seq
            shown = Progress(done=0, total=count, label="child jobs").model_dump_json()
            columns |= {"open_children": count, "shown": shown, "kept_catalog_seq": kept}
        return columns

    def _start_children(
        self, connection: Connection, claim: Claim, pause: Pause, catalog_seq: int
    ) -> list[QueuedJob]:
        """Queue as many as the parent and the scope's limit allow, and at least one. The rest are pending."""
        job_id, scope = claim.version.job_id, claim.version.scope
        count = min(len(pause.children), pause.max_open_children)
        if count > 1:
            queued = select(func.count()).where(jobs.c.state == "queued", jobs.c.scope == scope)
            room = self._settings.max_queued_jobs - connection.execute(queued).scalar_one()
            count = max(1, min(count, room))
        inherited = {"kept_catalog_seq": catalog_seq, "brokered": bool(claim.brokered)}
        inherited |= {name: getattr(claim, name) for name in ("priority", "labels", "traceparent")}
        children = [child.columns() | inherited for child in pause.children]
        if pending := [
            {"job_id": job_id, "position": position, "scope": scope, "child": compact(child).decode()}
            for position, child in enumerate(children[count:])
        ]:
            connection.execute(insert(pending_children), pending)
        return self._queue_children(connection, children[:count])

    def _queue_children(self, connection: Connection, children: list[JsonObject]) -> list[QueuedJob]:
        due = {"due_in": self._settings.grace_seconds}
        connection.execute(sql.INSERT_CHILD, [child | due for child in children])
        return [QueuedJob(child["id"], child["verb"], child["queue"], child["needs"]) for child in children]

    def _settle(self, connection: Connection, row: Row, findings: Findings, updates: JobUpdates) -> None:
        job = job_of(row, findings)
        if row.journaled:
            job.entries = latest_entries(lambda query: connection.execute(query).all(), job.id)
        self._events.add(connection, job, brokered=row.brokered)
        updates.settle(row, job)

    def _lock(self, connection: Connection, job_id: str | None) -> None:
        if job_id is not None:
            connection.execute(sql.LOCK, {"job_id": job_id})

    def _count_child_ended(self, connection: Connection, parent_id: str | None, updates: JobUpdates) -> None:
        """Resume the parent after its last child. After any other, start a pending one in its place."""
        if parent_id is None:
            return
        values = {"job_id": parent_id, "due_in": self._settings.grace_seconds}
        parent = connection.execute(sql.CHILD_ENDED, values).first()
        if parent and parent.state == "queued":
            updates.resumed.append(QueuedJob.of(parent))
        elif parent and (pending := connection.scalar(sql.TAKE_PENDING_CHILD, {"job_id": parent_id})):
            updates.new += self._queue_children(connection, [json.loads(pending)])

    def _route(self, queue: str, needs: str | None, last_scope: str = "") -> dict[str, Any]:
        limits = {"max_running": self._settings.max_running_jobs or next_job.NO_LIMIT}
        route = {"on_queue": queue, "with_needs": needs or "", "last_scope": last_scope}
        return {**route, **limits, "grace": self._settings.grace_seconds}

    def _fenced(self, version: JobVersion, **columns: Any) -> dict[str, Any]:
        due_in = self._settings.grace_seconds
        return {
            "job_id": version.job_id,
            "was": version.state,
            "fence": version.attempt,
            "due_in": due_in,
            **columns,
        }


def _claim_of(row: Row | None) -> Claim | None:
    split = len(sql.JOB_VERSION)
    return None if row is None else Claim(JobVersion(*row[:split]), *row[split:])
