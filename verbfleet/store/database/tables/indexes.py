"""The indexes that migrations create. They stand apart because naming a dialect's option imports it."""

from typing import Any

from sqlalchemy import ColumnElement, Index, TextClause, text

from verbfleet.store.database.tables.events import events
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.tables.schedules import schedules, ticks
from verbfleet.store.database.tables.webhooks import deliveries, webhooks


def _partial(
    name: str,
    *keys: ColumnElement[Any] | TextClause,
    where: ColumnElement[bool] | TextClause,
    unique: bool = False,
) -> None:
    Index(name, *keys, unique=unique, sqlite_where=where, postgresql_where=where)


job = jobs.c
Index("jobs_by_id", job.id, unique=True)
Index("jobs_by_scope", job.scope, job.seq)
Index("jobs_by_state", job.state, job.scope, job.seq)
_partial("jobs_by_due", job.state, job.due_at, where=job.due_at.is_not(None))
_partial("jobs_by_wake", job.wake_at, where=job.wake_at.is_not(None))
_partial("jobs_by_expiry", job.expires_at, where=job.expires_at.is_not(None))
_partial(
    "jobs_in_queue",
    *(job.queue, text("coalesce(needs, '')"), job.scope, text("priority DESC"), job.seq),
    where=text("state || '' = 'queued'"),
)
_partial("jobs_by_parent", job.parent_id, job.seq, where=job.parent_id.is_not(None))
_partial("jobs_by_recipe", job.scope, job.recipe_name, job.seq, where=job.recipe_name.is_not(None))
_partial("jobs_by_result", job.result_pin, where=job.result_pin.is_not(None))
_partial("jobs_by_key", job.scope, job.idempotency_key, where=job.idempotency_key.is_not(None), unique=True)
# With this SQLite filters a list without reading past each job's findings and request. PostgreSQL keeps large
# values apart from their rows, so there it stays empty.
Index(
    "jobs_to_filter",
    *job["scope", "seq", "created_at", "state", "outcome", "verb", "parent_id", "actor", "labels"],
    *job["id", "words"],
    postgresql_where=text("false"),
)
_partial("jobs_untitled", job.scope, job.seq, where=text("words IS NULL"))
_partial("jobs_asking", job.scope, job.seq, where=job.question.is_not(None))
_partial("jobs_reviewing", job.scope, job.seq, where=text("verb = 'review-node'"))

_partial("events_by_due", events.c.due_at, where=events.c.due_at.is_not(None))
Index("schedules_by_name", schedules.c.scope, schedules.c.name, unique=True)
_partial("ticks_pending", ticks.c.schedule_id, ticks.c.time, where=ticks.c.pending.is_not(None))
Index("webhooks_by_name", webhooks.c.scope, webhooks.c.name, unique=True)

delivery = deliveries.c
Index("deliveries_by_target", delivery.target, delivery.seq)
_partial("deliveries_by_due", delivery.target, delivery.due_at, where=delivery.due_at.is_not(None))
_partial("deliveries_with_errors", delivery.target, where=delivery.error.is_not(None))
