"""What is owed to each webhook and to the OpenLineage endpoint, and how the tries went."""

import uuid
from collections.abc import Sequence

from sqlalchemy import Connection, String, bindparam, case, delete, func, insert, select, update

from verbfleet.schemas.job import Job
from verbfleet.store.database.connection import NOW, Database, Row
from verbfleet.store.database.tables.events import events
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.tables.webhooks import LINEAGE, deliveries, webhooks

GIVE_UP_SECONDS = 86_400
LINEAGE_VERBS = ("run-recipe", "run-batch")

_EVENT = [bindparam(name, type_=String) for name in ("of_scope", "of_event", "of_job")]
_COLUMNS = ["target", "scope", "event_id", "job_id", "created_at", "due_at"]
_TO_WEBHOOKS = (
    insert(deliveries)
    .from_select(_COLUMNS, select(webhooks.c.id, *_EVENT, NOW, NOW).where(webhooks.c.scope == _EVENT[0]))
    .inline()
)
_TO_LINEAGE = (
    insert(deliveries).values(dict(zip(_COLUMNS, [LINEAGE, *_EVENT, NOW, NOW], strict=True))).inline()
)
_FAILED = deliveries.c.error.is_not(None) & deliveries.c.due_at.is_(None)


def owe(connection: Connection, event_id: str, job: Job, *, with_lineage: bool) -> None:
    """Within the event's transaction: a reader of `events` by number could pass over a late commit."""
    values = {"of_scope": job.scope, "of_event": event_id, "of_job": job.id}
    connection.execute(_TO_WEBHOOKS, values)
    if with_lineage and job.ended and job.started_at and (job.verb in LINEAGE_VERBS or "." in job.verb):
        connection.execute(_TO_LINEAGE, values)


class Deliveries:
    def __init__(self, database: Database) -> None:
        self._database = database

    def due(self) -> dict[str, int]:
        """How many are due, by target."""
        query = select(deliveries.c.target, func.count()).where(deliveries.c.due_at <= NOW)
        return {row[0]: row[1] for row in self._database.run(query.group_by(deliveries.c.target))}

    def take(self, target: str, seconds: float) -> Row | None:
        """The one that has been due for longest. Unless it is settled within `seconds`, it is due again."""
        due = select(deliveries.c.seq).where(deliveries.c.target == target, deliveries.c.due_at <= NOW)
        first = due.order_by(deliveries.c.due_at).limit(1).with_for_update(skip_locked=True)
        change = update(deliveries).where(deliveries.c.seq == first.correlate(None).scalar_subquery())
        values = {
            "due_at": NOW + seconds,
            "tries": deliveries.c.tries + 1,
            "first_tried_at": func.coalesce(deliveries.c.first_tried_at, NOW),
        }
        return self._database.first(change.values(values).returning(deliveries))

    def event_of(self, delivery: Row) -> Row | None:
        query = select(events, jobs.c.verb, jobs.c.parent_id).join_from(events, jobs)
        return self._database.first(
            query.where(events.c.job_id == delivery.job_id, events.c.id == delivery.event_id)
        )

    def mark_delivered(self, delivery: Row) -> None:
        self._database.run(update(deliveries).filter_by(seq=delivery.seq).values(due_at=None, error=None))

    def mark_failed(self, delivery: Row, error: str, retry_seconds: float) -> bool:
        """Whether it was given up."""
        this_try = (deliveries.c.tries == delivery.tries) & deliveries.c.due_at.is_not(None)
        due_at = case((deliveries.c.first_tried_at > NOW - GIVE_UP_SECONDS, NOW + retry_seconds))
        change = (
            update(deliveries).filter_by(seq=delivery.seq).where(this_try).values(due_at=due_at, error=error)
        )
        row = self._database.first(change.returning(deliveries.c.due_at))
        return row is not None and row.due_at is None

    def latest(self, target: str, limit: int) -> Sequence[Row]:
        query = select(deliveries).filter_by(target=target).order_by(deliveries.c.seq.desc())
        return self._database.run(query.limit(limit))

    def counts(self, target: str) -> tuple[int, int]:
        """How many are pending, and how many were given up."""
        own = select(func.count()).where(deliveries.c.target == target)
        counts = (own.where(which).scalar_subquery() for which in (deliveries.c.due_at.is_not(None), _FAILED))
        pending, failed = self._database.run(select(*counts))[0]
        return pending, failed

    def add_test(self, target: str, scope: str) -> Row:
        """It replaces the last test, which no job's removal would take along."""
        self._database.run(delete(deliveries).filter_by(target=target, job_id=None))
        row = {"target": target, "scope": scope, "event_id": f"{uuid.uuid4()}:test"}
        test = insert(deliveries).values(**row, created_at=NOW, due_at=NOW)
        return self._database.run(test.returning(deliveries))[0]

    def resend(self, target: str) -> None:
        """Make all that have had an error due now, each with another day of tries."""
        change = update(deliveries).where(deliveries.c.target == target, deliveries.c.error.is_not(None))
        self._database.run(change.values(due_at=NOW, first_tried_at=None, tries=0))
