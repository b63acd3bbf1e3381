"""Schedules under a fake clock, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from verbfleet.errors import Conflict, Refusal, TooLarge
from verbfleet.jobs.pipelines import scheduler
from verbfleet.store.database.pipelines.schedules import LockedSchedule
from verbfleet.store.maintenance.gc import remove_old


def add(fleet, cron, **options):
    given = {"name": "nightly", "verb": "echo", "request": {"value": "{{ tick }}"}, "cron": cron, **options}
    fleet.service().pipelines.schedules.add(given, replace=options.get("name") == "nightly")
    return fleet.service().pipelines.schedules


def jobs(fleet):
    return fleet.service().jobs(limit=1000).jobs[::-1]


def sent(fleet):
    """The tick that each job was given, without its year and seconds."""
    return [(text := fleet.service().request(job.id)["value"])[5:16] + text[19:22] for job in jobs(fleet)]


def fire_at(fleet, *moments):
    for moment in moments:
        fleet.set_clock(moment)
        fleet.scheduler.fire()


def run_until(fleet, moment):
    while fleet.now < datetime.fromisoformat(moment).timestamp():
        fleet.now += 1800
        fleet.scheduler.fire()


def states(schedules):
    return [tick.reason or tick.state for tick in schedules.ticks("nightly", 100)][::-1]


@pytest.mark.parametrize(
    ("cron", "start", "end", "expected"),
    [
        ("30 2 * * *", "03-28T00", "03-30T03", ["03-28T02:30+01", "03-29T03:00+02", "03-30T02:30+02"]),
        ("30 2 * * *", "10-24T00", "10-26T03", ["10-24T02:30+02", "10-25T02:30+02", "10-26T02:30+01"]),
        (
            "0 * * * *",
            "10-24T22",
            "10-25T02",
            ["10-25T01:00+02", "10-25T02:00+02", "10-25T02:00+01", "10-25T03:00+01"],
        ),
        ("0 * * * *", "03-28T23", "03-29T02", ["03-29T01:00+01", "03-29T03:00+02", "03-29T04:00+02"]),
    ],
    ids=["daily-spring", "daily-autumn", "hourly-autumn", "hourly-spring"],
)
def test_the_nights_when_the_clocks_change(still, cron, start, end, expected):
    still.set_clock(f"2026-{start}:00Z")
    add(still, cron, tz="Europe/Berlin", missed="skip", overlap="allow")
    run_until(still, f"2026-{end}:00Z")
    assert sent(still) == expected


def test_one_added_in_the_repeated_hour_waits_for_the_next_night(still):
    still.set_clock("2026-10-25T02:10+01:00")
    add(still, "30 2 * * *", tz="Europe/Berlin")
    fire_at(still, "2026-10-25T02:30+01:00", "2026-10-26T02:30+01:00")
    assert sent(still) == ["10-26T02:30+01"]


def test_the_29th_of_february_comes_every_fourth_year(still):
    schedules = add(still, "0 0 29 2 *", request={"value": "{{ start:%F }} {{ end:%F }}"})
    assert [tick.year for tick in schedules.get("nightly").next_ticks] == [2028, 2032, 2036]
    fire_at(still, "2027-02-28T00:00Z", "2027-03-01T00:00Z", "2028-02-29T00:00Z", "2028-03-01T00:00Z")
    assert [still.service().request(job.id)["value"] for job in jobs(still)] == ["2024-02-29 2028-02-29"]


@pytest.mark.parametrize(
    ("missed", "days"), [("all", ["02", "03", "04", "05"]), ("latest", ["04", "05"]), ("skip", ["05"])]
)
def test_ticks_that_passed_while_every_worker_was_down(still, missed, days):
    schedules = add(still, "30 2 * * *", missed=missed, overlap="allow")
    fire_at(still, "2026-03-04T09:00Z", "2026-03-04T09:01Z", "2026-03-05T02:30:01Z")
    assert sent(still) == [f"03-{day}T02:30+00" for day in days]
    assert states(schedules) == ["missed"] * (4 - len(days)) + ["queued"] * len(days)


def test_a_year_of_missed_seconds_is_passed_over_at_once(still):
    add(still, "* * * * * *")
    fire_at(still, "2027-03-01T12:00Z")
    assert sent(still) == ["03-01T11:59+00"]


def test_a_full_backlog_loses_no_tick(still, monkeypatch):
    monkeypatch.setattr(scheduler, "MAX_PENDING", 2)
    add(still, "@daily", missed="all")
    for _ in range(5):
        fire_at(still, *["2026-03-06T01:00Z"] * 3)
        still.end(jobs(still)[-1])
    assert sent(still) == [f"03-0{day}T00:00+00" for day in range(2, 7)]


@pytest.mark.parametrize(
    ("overlap", "while_open", "after"),
    [("wait", "pending", "queued"), ("skip", "overlap", "overlap"), ("allow", "queued", "queued")],
)
def test_a_tick_that_comes_while_the_last_job_is_open(still, overlap, while_open, after):
    schedules = add(still, "@hourly", overlap=overlap)
    fire_at(still, "2026-03-01T13:00Z", "2026-03-01T14:00Z")
    assert states(schedules) == ["queued", while_open]
    still.end(jobs(still)[0])
    fire_at(still, "2026-03-01T14:40Z")
    assert states(schedules) == ["done", after]


def test_schedulers_that_race_fire_each_tick_once(still):
    add(still, "* * * * *", overlap="allow")
    with ThreadPoolExecutor(3) as pool:
        for _ in range(10):
            still.now += 60
            list(pool.map(lambda _: still.scheduler.fire(), range(3)))
    assert sent(still) == [f"03-01T12:{minute:02}+00" for minute in range(1, 11)]


def test_a_worker_that_dies_while_it_fires_leaves_the_tick_to_the_next(still, monkeypatch):
    add(still, "@hourly")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(LockedSchedule, "mark_started", lambda *_: exit())
        fire_at(still, "2026-03-01T13:00Z")
    assert sent(still) == []
    fire_at(still, "2026-03-01T13:00:01Z", "2026-03-01T13:00:02Z")
    assert sent(still) == ["03-01T13:00+00"]


def test_a_pause_stops_what_is_pending_and_is_not_caught_up(still):
    schedules = add(still, "@hourly", missed="all")
    fire_at(still, "2026-03-01T14:00Z")
    assert schedules.pause("nightly").next_ticks == []
    still.end(jobs(still)[0])
    add(still, "@hourly", missed="all", name="nightly", overlap="allow")
    fire_at(still, "2026-03-01T17:30Z")
    schedules.resume("nightly")
    fire_at(still, "2026-03-01T18:00Z")
    assert sent(still) == ["03-01T13:00+00", "03-01T18:00+00"]
    assert states(schedules) == ["done", "paused", "queued"]


def test_a_backfill_runs_in_order_what_has_not_succeeded_even_after_gc(still):
    schedules = add(still, "30 2 * * *", tz="Europe/Berlin", paused=True)
    days = {"start": "2026-02-26", "end": "2026-02-28"}
    assert len(schedules.backfill("nightly", days).queued) == 3
    assert schedules.backfill("nightly", days).left == 3
    for outcome in ("ready", "blocked", "ready"):
        fire_at(still, "2026-03-01T12:00Z", "2026-03-01T12:01Z")
        still.end(jobs(still)[-1], outcome)
    assert [tick.day for tick in schedules.backfill("nightly", days).queued] == [27]
    still.scheduler.fire()
    assert [text[3:5] for text in sent(still)] == ["26", "27", "28", "27"]
    still.end(jobs(still)[-1])

    remove_old(still.store.database, still.blobs, -1, 0)
    assert states(schedules) == ["deleted"] * 3
    assert schedules.backfill("nightly", days).queued == []
    assert len(schedules.backfill("nightly", days | {"rerun": True}).queued) == 3
    with pytest.raises(TooLarge, match="end this one at 2022-09-26"):
        schedules.backfill("nightly", {"start": "2020-01-01"})
    with pytest.raises(Refusal, match="no tick from 2027-01-01 to now"):
        schedules.backfill("nightly", {"start": "2027-01-01"})


def test_a_job_has_its_requests_meta_and_a_key_that_no_caller_can_use(still):
    add(still, "@hourly", request={"meta": {"queue": "night", "priority": 3, "labels": {"team": "a"}}})
    fire_at(still, "2026-03-01T13:00Z")
    (job,) = jobs(still)
    assert (job.queue, job.priority) == ("night", 3)
    assert job.labels == {"team": "a", "schedule": "nightly", "tick": "2026-03-01T13:00:00+00:00"}
    key = f"tick\t{still.store.schedules.get('default', 'nightly').id}\t{int(still.now)}\t"
    assert still.store.jobs.with_key("default", key).id == job.id
    assert still.service().submit("echo", {"meta": {"idempotency_key": key}}).outcome == "blocked"


def test_what_would_fail_at_every_tick_is_refused_at_once(still):
    for options, message in (
        ({"verb": "ecko"}, "did you mean 'echo'"),
        ({"request": {"valu": 1}}, "did you mean 'value'"),
        ({"request": {"meta": {"idempotency_key": "k"}}}, "leave them out"),
        ({"request": {"meta": {"scope": "other"}}}, "leave them out"),
    ):
        with pytest.raises(Refusal, match=message):
            add(still, "@daily", **options)
    add(still, "@daily")
    add(still, "@daily")
    with pytest.raises(Conflict, match="replace it"):
        add(still, "@hourly")
