"""Fires schedules. Every worker does, with no leader.

One transaction locks a schedule, records its due ticks, commits their jobs and moves it on. So a tick gets
one job, whichever worker comes first and wherever one is killed.
"""

import json
import logging
from dataclasses import replace
from itertools import islice

from verbfleet.errors import Unavailable
from verbfleet.jobs.dispatch import Dispatcher
from verbfleet.jobs.intake import Sender, new_job_id, parse_meta
from verbfleet.jobs.logs import fields, whereabouts
from verbfleet.jobs.pipelines.cron import Cron
from verbfleet.jobs.pipelines.placeholders import fill
from verbfleet.schemas.canonical import compact
from verbfleet.schemas.schedules import NewSchedule
from verbfleet.settings import Settings
from verbfleet.store.database.connection import Row
from verbfleet.store.database.jobs import NewJob
from verbfleet.store.database.pipelines.schedules import LockedSchedule
from verbfleet.store.database.updates import JobUpdates, QueuedJob
from verbfleet.store.store import Store
from verbfleet.workflow.titles import Titles, as_title

MAX_PENDING = 1000
"""With this many ticks waiting, a schedule takes on no more. Those count as missed when it gets to them."""
MAX_LISTED_AS_MISSED = 100
STARTS_AT_ONCE = 20

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, store: Store, dispatcher: Dispatcher, settings: Settings) -> None:
        self._store = store
        self._dispatcher = dispatcher
        # Longer than a frozen worker can hold the lock, so that nothing is missed while another is up.
        self._missed_after = 2 * max(settings.lease_seconds, 2)

    def fire(self) -> None:
        now = self._store.schedules.now()
        for schedule_id in self._store.schedules.due(now):
            try:
                self._dispatcher.announce(JobUpdates(new=self._fire(schedule_id, now)))
            except Unavailable:
                raise
            except Exception as error:  # One schedule's fault must not stop the others.
                log.error(
                    "a schedule could not fire", extra=fields(schedule=schedule_id, **whereabouts(error))
                )

    def _fire(self, schedule_id: str, now: float) -> list[QueuedJob]:
        with self._store.schedules.locked(schedule_id, wait=False) as locked:
            if locked is None:
                return []
            schedule = definition_of(locked.row)
            cron = Cron(schedule.cron, schedule.tz)
            if locked.row.next_tick is not None and locked.row.next_tick <= now:
                self._record_due(locked, schedule, cron, now)
            room = STARTS_AT_ONCE if schedule.overlap == "allow" else 0 if locked.open_tick() else 1
            return [self._start(locked, schedule, cron, tick) for tick in locked.pending(room)]

    def _record_due(self, locked: LockedSchedule, schedule: NewSchedule, cron: Cron, now: float) -> None:
        room = MAX_PENDING - len(locked.pending(MAX_PENDING))
        if room == 0:
            return
        first, on_time = locked.row.next_tick, now - self._missed_after
        if first < on_time and schedule.missed != "all":
            late = cron.latest(on_time, MAX_LISTED_AS_MISSED, since=first)
            first = cron.next(on_time)
            if schedule.missed == "latest" and first > now and late:
                first = late.pop()
            self._skip(locked, late, "missed")
        due = list(islice(cron.between(first, now), room))
        if schedule.overlap == "skip" and (ahead := locked.open_tick()) and not ahead.backfill:
            self._skip(locked, due, "overlap")
        else:
            locked.add_ticks(due)
        locked.set(next_tick=cron.next(due[-1] if due else now))
        locked.forget_old_ticks()

    def _skip(self, locked: LockedSchedule, times: list[int], reason: str) -> None:
        if times:
            locked.add_ticks(times, reason)
            about = fields(scope=locked.row.scope, schedule=locked.row.name, ticks=len(times), reason=reason)
            log.warning("a schedule skipped ticks", extra=about)

    def _start(self, locked: LockedSchedule, schedule: NewSchedule, cron: Cron, tick: Row) -> QueuedJob:
        new = self._job_for(locked.row, schedule, cron, tick.time)
        # No caller's key has a tab in it. A backfill runs a tick again under the key of its last job.
        new = replace(new, idempotency_key=f"tick\t{locked.row.id}\t{tick.time}\t{tick.job_id or ''}")
        locked.mark_started(tick.time, job_id := self._store.jobs.accept_within(locked.connection, new))
        return QueuedJob.of(replace(new, id=job_id))

    def _job_for(self, row: Row, schedule: NewSchedule, cron: Cron, tick: int) -> NewJob:
        request, time = fill(schedule.request, cron, tick), cron.local(tick)
        sender = Sender(row.scope, row.actor, row.queue, trusted=False)
        sender = sender.with_meta(parse_meta(request.pop("meta", None)))
        labels = {**(sender.labels or {}), "schedule": row.name, "tick": time.isoformat()}
        subject = Titles(self._store, row.scope).of(schedule.verb, request)
        title = sender.title or as_title(f"{subject}, {time:%Y-%m-%d %H:%M}")
        sender = replace(sender, labels=labels, title=title)
        return sender.job(new_job_id(), schedule.verb, compact(request).decode())


def definition_of(row: Row) -> NewSchedule:
    return NewSchedule.model_validate(json.loads(row.definition), extra="ignore")
