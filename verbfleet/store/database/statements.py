"""The SQL of `transitions.py`, built once. Values passed with an UPDATE set the columns they name."""

from typing import Any

from sqlalchemy import (
    Double,
    String,
    bindparam,
    case,
    delete,
    exists,
    func,
    insert,
    literal_column,
    or_,
    select,
    update,
)

from verbfleet.store.database.connection import NOW
from verbfleet.store.database.job_filters import UNINDEXED_STATE
from verbfleet.store.database.jobs import JOB_COLUMNS, OPEN_STATES
from verbfleet.store.database.tables.catalog import catalog_changes
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.tables.journal import pending_children
from verbfleet.store.database.tables.receipts import receipts
from verbfleet.store.database.tables.workers import workers
from verbfleet.store.database.updates import Claim, JobVersion

QUEUED_JOB = [jobs.c.id, jobs.c.verb, jobs.c.queue, jobs.c.needs]
ROUTE = jobs.c.queue + func.coalesce(":" + jobs.c.needs, "")
"""`QueuedJob.route`, in SQL."""
HOME_QUEUE = func.coalesce(jobs.c.home_queue, jobs.c.queue)
JOB_VERSION = [jobs.c.id, *(jobs.c[name] for name in JobVersion._fields[1:])]

_THIS_JOB = jobs.c.id == bindparam("job_id")
_DUE = NOW + bindparam("due_in", type_=Double)
FENCE = (_THIS_JOB, bindparam("was") == UNINDEXED_STATE, jobs.c.attempt == bindparam("fence"))
FENCED = update(jobs).where(*FENCE)
_ENDED: dict[str, Any] = {
    "finished_at": NOW,
    "due_at": None,
    "wake_at": None,
    "expires_at": None,
    "queue": HOME_QUEUE,
    "progress": None,
    "question": None,
}
RENEW = FENCED.values(due_at=_DUE).returning(jobs.c.id)
MOVE = FENCED.values(due_at=_DUE, progress=bindparam("shown", None)).returning(*JOB_COLUMNS)
END = FENCED.values(_ENDED).returning(*JOB_COLUMNS)
CANCEL = (
    update(jobs)
    .where(UNINDEXED_STATE.in_(OPEN_STATES))
    .values(_ENDED)
    .values(state="cancelled", stopping=jobs.c.state == "running")
    .returning(*JOB_COLUMNS)
)
LOCK = select(jobs.c.id).where(_THIS_JOB).with_for_update(key_share=True)
INSERT_CHILD = insert(jobs).values(state="queued", created_at=NOW, due_at=_DUE).inline()
_NEXT_PENDING = (
    select(func.min(pending_children.c.position))
    .where(pending_children.c.job_id == bindparam("job_id"))
    .correlate(None)
    .scalar_subquery()
)
TAKE_PENDING_CHILD = (
    delete(pending_children)
    .where(pending_children.c.job_id == bindparam("job_id"), pending_children.c.position == _NEXT_PENDING)
    .returning(pending_children.c.child)
)
INSERT_RECEIPT = insert(receipts).values(created_at=NOW).inline()
_LAST_CHILD = jobs.c.open_children == 1
CHILD_ENDED = (
    update(jobs)
    .where(_THIS_JOB, UNINDEXED_STATE == "waiting")
    .values(
        open_children=jobs.c.open_children - 1,
        state=case((_LAST_CHILD, "queued"), else_="waiting"),
        due_at=case((_LAST_CHILD, _DUE)),
    )
    .returning(*QUEUED_JOB, jobs.c.state)
)


def not_for_a_newer_worker(job: Any, mine: Any) -> Any:
    """A job is left to a worker of its own release or later, while one is alive on its queue."""
    newer_worker = exists().where(
        workers.c.release > mine,
        workers.c.alive_until > NOW,
        workers.c.queues.contains(" " + job.c.queue + " "),
    )
    return or_(job.c.release <= mine, ~newer_worker.correlate(job))


_PROVIDED = bindparam("provided", type_=String)
"""What the worker has, each name with a space on both sides."""
_HAS_WHAT_IT_NEEDS = jobs.c.needs.is_(None) | (
    func.replace(_PROVIDED, " " + jobs.c.needs + " ", "") != _PROVIDED
)
_CATALOG_SEQ = (
    select(func.coalesce(func.max(catalog_changes.c.seq), 0))
    # Spelled out, because SQLAlchemy drops tables' names from a RETURNING clause on SQLite.
    .where(catalog_changes.c.scope == literal_column("jobs.scope"))
    .scalar_subquery()
    .label("catalog_seq")
)
CLAIM_UPDATE = (
    update(jobs)
    .where(UNINDEXED_STATE == "queued")
    .values(
        state="running",
        attempt=jobs.c.attempt + 1,
        started_at=func.coalesce(jobs.c.started_at, NOW),
        due_at=_DUE,
        expires_at=None,
        progress=None,
    )
    .returning(*JOB_VERSION, *(jobs.c[name] for name in Claim.__match_args__[1:-1]), _CATALOG_SEQ)
)
CLAIM = CLAIM_UPDATE.where(_THIS_JOB, not_for_a_newer_worker(jobs, bindparam("mine")), _HAS_WHAT_IT_NEEDS)
