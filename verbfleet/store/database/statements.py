"""The SQL of `store.transitions`, built once. Values passed with an UPDATE set the columns they name."""

from functools import cache
from typing import Any

from sqlalchemy import (
    ARRAY,
    Double,
    Executable,
    LargeBinary,
    String,
    bindparam,
    case,
    exists,
    func,
    insert,
    literal_column,
    or_,
    select,
    update,
)

from verbfleet.store.database.connection import NOW
from verbfleet.store.database.jobs import HEAD, ITS_STATE, OPEN_STATES
from verbfleet.store.database.nouns import FRESH_SECONDS
from verbfleet.store.database.tables.catalog import catalog_changes
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.tables.nouns import nouns
from verbfleet.store.database.tables.receipts import receipts
from verbfleet.store.database.tables.workers import workers
from verbfleet.store.database.updates import Claim, JobVersion

QUEUED_JOB = [jobs.c.id, jobs.c.verb, jobs.c.queue]
JOB_VERSION = [jobs.c.id, *(jobs.c[name] for name in JobVersion._fields[1:])]

_THIS = jobs.c.id == bindparam("job_id")
_DUE = NOW + bindparam("due_in", type_=Double)
_HELD = update(jobs).where(_THIS, bindparam("was") == ITS_STATE, jobs.c.attempt == bindparam("fence"))
_ENDED: dict[str, Any] = {
    "finished_at": NOW,
    "due_at": case((jobs.c.brokered, _DUE)),
    "progress": None,
    "question": None,
}
RENEW = _HELD.values(due_at=_DUE).returning(jobs.c.id)
MOVE = _HELD.values(due_at=_DUE, progress=bindparam("shown", None)).returning(*HEAD)
END = _HELD.values(_ENDED).returning(*HEAD)
CANCEL = (
    update(jobs).where(ITS_STATE.in_(OPEN_STATES)).values(_ENDED).values(state="cancelled").returning(*HEAD)
)
LOCK = select(jobs.c.id).where(_THIS).with_for_update(key_share=True)
INSERT_CHILD = insert(jobs).values(state="queued", created_at=NOW, due_at=_DUE).inline()
INSERT_RECEIPT = insert(receipts).values(created_at=NOW).inline()
_LAST_CHILD = jobs.c.open_children == 1
CHILD_ENDED = (
    update(jobs)
    .where(_THIS, ITS_STATE == "waiting")
    .values(
        open_children=jobs.c.open_children - 1,
        state=case((_LAST_CHILD, "queued"), else_="waiting"),
        due_at=case((_LAST_CHILD, _DUE)),
    )
    .returning(*QUEUED_JOB, jobs.c.state)
)
_NEWER_WORKER = exists().where(
    workers.c.release > bindparam("mine"),
    workers.c.alive_until > NOW,
    workers.c.queues.contains(" " + jobs.c.queue + " "),
)
_CATALOG_SEQ = (
    select(func.coalesce(func.max(catalog_changes.c.seq), 0))
    # Spelled out, because SQLAlchemy drops tables' names from a RETURNING clause on SQLite.
    .where(catalog_changes.c.scope == literal_column("jobs.scope"))
    .scalar_subquery()
    .label("catalog_seq")
)
CLAIM = (
    update(jobs)
    .where(_THIS, ITS_STATE == "queued", or_(jobs.c.release <= bindparam("mine"), ~_NEWER_WORKER))
    .values(
        state="running",
        attempt=jobs.c.attempt + 1,
        started_at=func.coalesce(jobs.c.started_at, NOW),
        due_at=_DUE,
        progress=None,
    )
    .returning(*JOB_VERSION, *(jobs.c[name] for name in Claim.__match_args__[1:-1]), _CATALOG_SEQ)
)


@cache
def end_at_once() -> Executable:
    """END, the nouns and the receipt as one PostgreSQL statement, which saves a run four round trips."""
    from sqlalchemy.dialects import postgresql

    outcome = {
        name: bindparam(f"new_{name}", type_=String)
        for name in ("state", "outcome", "result_pin", "findings")
    }
    ended = END.values(outcome).cte("ended")

    arrays = bindparam("pins", type_=ARRAY(String)), bindparam("bodies", type_=ARRAY(LargeBinary))
    given = func.unnest(*arrays).table_valued("pin", "body").render_derived()
    same = nouns.c.scope == ended.c.scope, nouns.c.pin == given.c.pin
    fresh = exists().where(*same, nouns.c.used_at >= NOW - FRESH_SECONDS)
    needed = select(ended.c.scope, given.c.pin, given.c.body, NOW).join_from(ended, given, ~fresh)
    kept = (
        postgresql.insert(nouns)
        .from_select(["scope", "pin", "body", "used_at"], needed.order_by(given.c.pin.collate("C")))
        .on_conflict_do_update(index_elements=["scope", "pin"], set_={"used_at": NOW})
    )

    names = [column.name for column in receipts.c if column.name != "created_at"]
    receipt = select(*(bindparam(f"new_{name}", type_=String) for name in names), NOW).select_from(ended)
    recorded = insert(receipts).from_select([*names, "created_at"], receipt)
    return select(ended).add_cte(kept.cte("kept"), recorded.cte("recorded"))
