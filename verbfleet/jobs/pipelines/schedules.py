"""Adding, pausing and backfilling a scope's schedules. `scheduler.py` fires them."""

from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from sqlalchemy import Connection

from verbfleet.engine.compiler.entries import bind_entries
from verbfleet.errors import Conflict, Refusal, TooLarge
from verbfleet.jobs import retries
from verbfleet.jobs.intake import parse_meta
from verbfleet.jobs.pipelines.base import ScopedService, require_limit
from verbfleet.jobs.pipelines.cron import Cron
from verbfleet.jobs.pipelines.placeholders import PLACEHOLDER, RECIPE_FIELDS, fill
from verbfleet.jobs.pipelines.scheduler import MAX_PENDING, definition_of
from verbfleet.schemas.canonical import JsonObject, compact, pin_of
from verbfleet.schemas.connections import Source, is_source
from verbfleet.schemas.job import Job
from verbfleet.schemas.published import NAME, not_found
from verbfleet.schemas.schedules import Backfill, Backfilled, NewSchedule, Schedule, Tick
from verbfleet.store.database.connection import NOW, Row
from verbfleet.store.database.pipelines.schedules import KEPT_TICKS
from verbfleet.store.database.workflows.connections import Connections
from verbfleet.verbs.common.arguments import read_inputs, read_recipe
from verbfleet.workflow.storage import JobStorage

_ANY_FILE = {"$blob": pin_of(b"")}


class Schedules(ScopedService):
    def add(self, given: Any, *, replace: bool = False) -> Schedule:
        """Adding the same schedule again changes nothing."""
        self._require("owner", "adding a schedule")
        new = self.check(given)
        self._fleet.intake.keep_named(self._scope, text_of(new))
        now = self._store.schedules.now()
        with self._store.database.transaction() as connection:
            self.put(connection, new, now, replace=replace)
        return self.get(new.name)

    def all(self) -> list[Schedule]:
        return list(map(self._described, self._store.schedules.all(self._scope)))

    def get(self, name: str) -> Schedule:
        return self._described(self._row(name))

    def ticks(self, name: str, limit: int = 20) -> list[Tick]:
        """Newest first."""
        return self._ticks(self._row(name), require_limit(limit))

    def pause(self, name: str) -> Schedule:
        """Ticks that wait for their turn are skipped. A job that has been sent goes on."""
        self._require("owner", "pausing a schedule")
        with self._store.schedules.locked(self._row(name).id) as locked:
            if locked:
                locked.pause()
        return self.get(name)

    def resume(self, name: str) -> Schedule:
        """From now on: the ticks of the pause run only if they are backfilled."""
        self._require("owner", "resuming a schedule")
        now = self._store.schedules.now()
        with self._store.schedules.locked(self._row(name).id) as locked:
            if locked and locked.row.next_tick is None:
                locked.set(next_tick=_cron_of(locked.row).next(now))
        return self.get(name)

    def backfill(self, name: str, given: Any) -> Backfilled:
        self._require("owner", "backfilling a schedule")
        row, wanted = self._row(name), Backfill.parse(given, "the backfill")
        times = self._times_of(wanted, cron := _cron_of(row))
        known = self._store.schedules.ticks(row.id, KEPT_TICKS + MAX_PENDING, (times[0], times[-1]))
        job_ids = {tick.time: tick.job_id for tick in known if tick.job_id}
        owed = [
            time for time in times if time not in job_ids or self._may_repeat(job_ids[time], wanted.rerun)
        ]
        with self._store.schedules.locked(row.id) as locked:
            queued = [time for time in owed if locked and locked.backfill(time, job_ids.get(time))]
        return Backfilled(queued=list(map(cron.local, queued)), left=len(times) - len(queued))

    def remove(self, name: str) -> Schedule:
        self._require("owner", "removing a schedule")
        found = self.get(name)
        with self._store.database.transaction() as connection:
            self._store.schedules.remove(connection, self._scope, name)
        return found

    def check(self, given: Any, coming: Mapping[str, JsonObject] | None = None) -> NewSchedule:
        """Refuse now what would fail at every tick. `coming` holds recipes that are about to be published."""
        self._fleet.intake.encode(given, "the schedule")
        new = NewSchedule.parse(given, "the schedule")
        cron = Cron(new.cron, new.tz)
        request = fill(new.request, cron, cron.next(self._store.schedules.now()))
        meta = parse_meta(request.pop("meta", None))
        if meta.idempotency_key or meta.actor or meta.scope not in (None, self._scope):
            raise Refusal(
                "a schedule sets its jobs' scope, actor and idempotency key; leave them out of meta"
            )
        self._sender.require_allowed(self._sender.with_meta(meta).queue)
        self._fleet.verbs.require(new.verb)
        if verb := self._fleet.verbs.builtin.get(new.verb):
            verb.request.parse(request, f"the {new.verb} request")
            self._check_recipes(new.verb, request, coming or {})
        return new

    def put(self, connection: Connection, new: NewSchedule, now: float, *, replace: bool) -> None:
        next_tick = None if new.paused else Cron(new.cron, new.tz).next(now)
        columns = {"definition": text_of(new), "queue": self._sender.queue, "actor": self._sender.actor}
        old = self._store.schedules.add(connection, self._scope, new.name, next_tick=next_tick, **columns)
        if old is None or not differs(old.row, new):
            return
        if not replace:
            raise Conflict(
                f"there is another schedule called {new.name!r}; replace it, or choose another name"
            )
        before, was_paused = definition_of(old.row), old.row.next_tick is None
        old.set(**columns, changed_at=NOW)
        if new.paused:
            old.pause()
        elif new.paused is False if was_paused else (before.cron, before.tz) != (new.cron, new.tz):
            old.set(next_tick=next_tick)

    def _check_recipes(self, verb: str, request: JsonObject, coming: Mapping[str, JsonObject]) -> None:
        fleet = self._fleet
        storage = JobStorage(self._scope, self._store, fleet.blobs, fleet.settings, fleet.verbs.recipes)
        for field in filter(request.get, RECIPE_FIELDS):
            value = request[field]
            given = read_recipe(coming.get(value, value) if isinstance(value, str) else value, storage, field)
            given = given.with_overrides(request.get("overrides", {}))
            if found := PLACEHOLDER.search(given.body.decode()):
                raise Refusal(
                    f"{found[0]} stands in the stored recipe, but only the schedule's request is filled in; "
                    'give it there, as in "overrides": {"STEP.PARAM": "{{ start }}"}',
                    code="placeholder_invalid",
                )
            plan = given.compile(self._catalog())
            if verb == "run-recipe":  # Only the names are judged: a source's rows do not exist yet.
                inputs, _ = read_inputs(request.get("inputs"), given, storage)
                bind_entries(plan, dict.fromkeys(inputs.inputs, _ANY_FILE))
                self._check_connections(inputs.inputs, request.get("write") or [])

    def _check_connections(self, inputs: JsonObject, writes: list[JsonObject]) -> None:
        connections = Connections(self._store.database, self._scope)
        for port, value in inputs.items():
            if is_source(value):
                connections.get(Source.parse(value, f"the source for {port!r}").connection)
        for name in (write["to"] for write in writes):
            if not connections.get(name).writable:
                raise Refusal(f"the connection {name!r} is read-only", code="connection_read_only")

    def _times_of(self, wanted: Backfill, cron: Cron) -> list[int]:
        now = self._store.schedules.now()
        last = min(cron.read(wanted.end, end_of_day=True), now) if wanted.end else now
        first = cron.read(wanted.start) if wanted.start else last
        if min(first, last) < 0:
            raise Refusal("a backfill goes back to 1970 at the most")
        if not wanted.start:
            return cron.latest(last, 1)
        times = list(islice(cron.between(first, last), MAX_PENDING + 1)) if first <= last else []
        if not times:
            until = wanted.end if last < now else "now"
            raise Refusal(f"the schedule has no tick from {wanted.start} to {until}")
        if len(times) > MAX_PENDING:
            end = cron.local(times[-2]).isoformat()
            raise TooLarge(f"one backfill takes {MAX_PENDING:,} ticks, so end this one at {end}")
        return times

    def _may_repeat(self, job_id: str, rerun: bool) -> bool:
        job = self._latest_try(job_id)
        return rerun if job is None else job.ended and (rerun or not job.succeeded)

    def _latest_try(self, job_id: str) -> Job | None:
        job = self._store.jobs.get(job_id)
        return job if job is None or job.succeeded else retries.latest_try(self._store, job)

    def _row(self, name: str) -> Row:
        if NAME.fullmatch(name) and (row := self._store.schedules.get(self._scope, name)):
            return row
        raise not_found("schedule", name, (row.name for row in self._store.schedules.all(self._scope)))

    def _described(self, row: Row) -> Schedule:
        cron, paused = _cron_of(row), row.next_tick is None
        return Schedule(
            **definition_of(row).model_dump(exclude={"paused"}),
            paused=paused,
            description=cron.description,
            next_ticks=[] if paused else list(map(cron.local, islice(cron.after(row.next_tick - 1), 3))),
            pending=self._store.schedules.count_pending(row.id),
            last_tick=next(iter(self._ticks(row, 1)), None),
            changed_by=row.actor,
            changed_at=datetime.fromtimestamp(row.changed_at, UTC),
        )

    def _ticks(self, row: Row, limit: int) -> list[Tick]:
        cron = _cron_of(row)
        return [
            self._tick(tick, cron.local(tick.time)) for tick in self._store.schedules.ticks(row.id, limit)
        ]

    def _tick(self, tick: Row, time: datetime) -> Tick:
        if tick.pending or tick.skipped:
            return Tick(time=time, state="pending" if tick.pending else "skipped", reason=tick.skipped)
        if job := self._latest_try(tick.job_id):
            return Tick(time=time, state=job.state, job_id=job.id, outcome=job.outcome)
        return Tick(time=time, state="deleted")


def text_of(schedule: NewSchedule) -> str:
    return compact(schedule.model_dump(exclude={"paused"})).decode()


def differs(row: Row, new: NewSchedule) -> bool:
    return row.definition != text_of(new) or new.paused not in (None, row.next_tick is None)


def _cron_of(row: Row) -> Cron:
    schedule = definition_of(row)
    return Cron(schedule.cron, schedule.tz)
