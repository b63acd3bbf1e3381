from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise

import pytest

from verbfleet.errors import Refusal
from verbfleet.jobs.pipelines.cron import Cron
from verbfleet.jobs.pipelines.placeholders import fill


def seconds(text):
    return int(datetime.fromisoformat(text).timestamp())


@pytest.mark.parametrize(
    "zone", ["Europe/Berlin", "Australia/Lord_Howe", "America/Santiago", "America/Havana"]
)
@pytest.mark.parametrize("expression", ["30 2 * * *", "0 0 * * *", "30 1 * * *", "15 30 23 * * *"])
def test_a_daily_time_comes_once_on_each_day_of_the_year_however_it_is_asked_for(zone, expression):
    cron = Cron(expression, zone)
    ticks = list(cron.between(cron.read("2026-01-01"), cron.read("2026-12-31", end_of_day=True)))
    assert [cron.local(tick).timetuple().tm_yday for tick in ticks] == list(range(1, 366))
    changes = [pair for pair in pairwise(ticks) if pair[1] - pair[0] != 86_400]
    assert changes
    for before, tick in changes:
        assert cron.previous(tick) == before
        assert {cron.next(moment) for moment in range(before, tick, 600)} == {tick}


@pytest.mark.parametrize(
    "expression", ["* * *", "61 * * * *", "0 0 30 2 *", "", "@often", "0 0 * * 1#2/2", "0 0 L-2 * *"]
)
def test_what_is_no_cron_expression_is_refused_with_an_example(expression):
    with pytest.raises(Refusal, match=r"is not a cron expression: .*30 2"):
        Cron(expression, "UTC")


def test_a_wrong_zone_gets_the_right_one():
    for typed in ("berlin", "Europe/Berln", "europe/berlin"):
        with pytest.raises(Refusal, match="did you mean 'Europe/Berlin'"):
            Cron("@daily", typed)
    with pytest.raises(Refusal, match="no time zone"):
        Cron("@daily", "localtime")


def test_seconds_may_come_first():
    start = datetime(2026, 1, 1, 0, 0, 30, tzinfo=UTC)
    ticks = islice(Cron("*/20 * * * * *", "UTC").after(start.timestamp()), 3)
    assert list(ticks) == [(start + timedelta(seconds=gap)).timestamp() for gap in (10, 30, 50)]


def test_placeholders_are_in_the_schedules_zone_and_span_the_short_day():
    request = {
        "inputs": {"a": ["{{tick}}", "{{ start }}/{{ end_utc }}", "logs/{{ start:%Y/%m/%d }}/*.csv", 7]},
        "recipe": {"sql": "select '{{1,2}}', '{{ end:%H:%M }}'"},
    }
    assert fill(request, Cron("0 6 * * *", "Europe/Berlin"), seconds("2026-03-29T04:00Z")) == {
        "inputs": {
            "a": [
                "2026-03-29T06:00:00+02:00",
                "2026-03-28T06:00:00+01:00/2026-03-29T04:00:00+00:00",
                "logs/2026/03/28/*.csv",
                7,
            ]
        },
        "recipe": {"sql": "select '{{1,2}}', '06:00'"},
    }


@pytest.mark.parametrize("text", ["{{ ds }}", "{{ start:YYYY-MM-DD }}", "{{ start:%Q }}", "{{ tick:%s }}"])
def test_a_placeholder_that_would_stay_unfilled_is_refused(text):
    with pytest.raises(Refusal, match="%Y-%m-%d"):
        fill({"inputs": {"path": text}}, Cron("@daily", "UTC"), 86_400 * 9)
