"""Which queued job a free slot takes.

The scope with the fewest running jobs goes first, and scopes with equally many take turns. Within the scope
it is the job with the highest priority, and then the oldest.
"""

from typing import Any

from sqlalchemy import Double, Integer, ScalarSelect, String, bindparam, func, literal_column, select

from verbfleet.store.database.connection import NOW
from verbfleet.store.database.statements import CLAIM_UPDATE, not_for_a_newer_worker
from verbfleet.store.database.tables.jobs import jobs

NO_LIMIT = 2**31 - 1

_EMPTY: Any = literal_column("''")
_ONE: Any = literal_column("1")
_job, _running = jobs.alias("queued"), jobs.alias("running")


def _given(name: str, kind: Any) -> Any:
    """A parameter that PostgreSQL's planner cannot see. Or it would plan each claim anew, in over 1 ms."""
    return select(bindparam(name, type_=kind)).scalar_subquery()


# Spelled as in the index `jobs_in_queue`, and so that no other index of states can serve.
_ON_ROUTE = (
    _job.c.state + _EMPTY == literal_column("'queued'"),
    _job.c.queue == _given("on_queue", String),
    func.coalesce(_job.c.needs, _EMPTY) == _given("with_needs", String),
)
_STARTABLE = (
    _job.c.expires_at.is_(None) | (_job.c.expires_at > NOW),
    # A process with no broker gets a while to run its own job.
    _job.c.brokered | (_job.c.created_at < NOW - _given("grace", Double)),
)


def _first_job(scope: Any, *conditions: Any) -> Any:
    query = select(_job.c.seq).where(*_ON_ROUTE, _job.c.scope == scope, *conditions)
    return query.order_by(_job.c.priority.desc(), _job.c.seq).limit(_ONE)


def _next_scope(*conditions: Any) -> ScalarSelect[Any]:
    """Steps through the index from one scope to the next, so the length of a backlog costs nothing."""
    lowest = select(func.min(_job.c.scope).label("scope")).where(*_ON_ROUTE)
    scopes = lowest.cte("scopes", recursive=True, nesting=True)
    following = lowest.where(_job.c.scope > scopes.c.scope).correlate(scopes).scalar_subquery()
    scopes = scopes.union_all(select(following).where(scopes.c.scope.is_not(None)))
    scope = scopes.c.scope
    is_running = _running.c.state == literal_column("'running'")
    busy = (
        select(_running.c.scope, func.count().label("jobs"))
        .where(is_running)
        .group_by(_running.c.scope)
        .subquery()
    )
    running = func.coalesce(busy.c.jobs, literal_column("0"))
    has_job = _first_job(scope, *conditions).correlate(scopes).scalar_subquery().is_not(None)
    return (
        select(scope)
        .outerjoin(busy, busy.c.scope == scope)
        .where(has_job, running < _given("max_running", Integer))
        .order_by(running, scope <= bindparam("last_scope", type_=String), scope)
        .limit(_ONE)
        .correlate(None)
        .scalar_subquery()
    )


_CLAIMABLE = (*_STARTABLE, not_for_a_newer_worker(_job, _given("mine", Integer)))
_NEXT = _first_job(_next_scope(*_CLAIMABLE), *_CLAIMABLE).with_for_update(key_share=True, skip_locked=True)

CLAIM_NEXT = CLAIM_UPDATE.where(jobs.c.seq == _NEXT.scalar_subquery())
SCOPE_WITH_STARTABLE_JOB = select(_next_scope(*_STARTABLE))
