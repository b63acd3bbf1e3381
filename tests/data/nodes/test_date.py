import datetime
import random
import re
from zoneinfo import ZoneInfo

import pytest

from tests.support.node_calls import call, cells, column
from verbfleet.data.steps import StepFailure

SPELLINGS = {
    "2026-01-31": [
        *("2026-01-31", " 2026/1/31 ", "2026.01.31", "20260131", "2026-Jan-31", "31 Jan 2026", "31-JAN-26"),
        *(
            "31. January 2026",
            "31JAN2026",
            "January 31st, 2026",
            "Sat, Jan. 31 2026",
            "31/01/2026",
            "31.1.2026",
        ),
    ],
    "2026-09-01": ["2026-09", "Sept 2026"],
    "2026-01-31T00:05:00": [
        "2026-01-31T00:05",
        "2026-01-31 0:05:00",
        "Jan 31, 2026, 12:05 AM",
        "31 Jan 2026 at 00:05",
    ],
    "2026-01-31T12:05:09": ["31/01/2026 12:05:09 p.m.", "2026-01-31 12:05:09.000"],
    "2026-02-01T01:05:00Z": [
        *("2026-02-01T01:05:00Z", "2026-01-31 18:05:00-07", "31/Jan/2026:18:05:00 -0700"),
        *(
            "Sun, 01 Feb 2026 01:05:00 GMT",
            "2026-02-01T06:35+05:30",
            "2026-02-01 01:05 UTC",
            "20260201T010500Z",
        ),
    ],
    None: [None, "", "NA"],
}


def parsed(*values, **params):
    return column(call("date.parse", cells(*values), field="x", **params)["rows"])


def test_ordinary_spellings_are_read_even_side_by_side():
    texts = [text for spellings in SPELLINGS.values() for text in spellings]
    assert parsed(*texts) == [iso for iso, spellings in SPELLINGS.items() for _ in spellings]


def test_what_was_parsed_parses_to_itself():
    once = parsed("2026-01-31 10:00:00,25", "2026-01-31T10:00Z", "2026-01-31")
    assert (
        once == parsed(*once) == ["2026-01-31T10:00:00.250000", "2026-01-31T10:00:00.000000Z", "2026-01-31"]
    )


@pytest.mark.parametrize(
    ("value", "params", "iso"),
    [
        ("01/02/2026", {"layout": "day_first"}, "2026-02-01"),
        ("01/02/2026", {"layout": "month_first"}, "2026-01-02"),
        ("01/02/69", {"layout": "month_first"}, "1969-01-02"),
        ("26/01/15", {"layout": "year_first"}, "2026-01-15"),
        ("03/03/2026", {}, "2026-03-03"),
        (20260131, {}, "2026-01-31"),
        (1767225600, {"layout": "unix_seconds"}, "2026-01-01T00:00:00Z"),
        ("-1500", {"layout": "unix_milliseconds"}, "1969-12-31T23:59:58.500000Z"),
        (46023, {"layout": "excel_serial"}, "2026-01-01"),
        (46023.75, {"layout": "excel_serial"}, "2026-01-01T18:00:00"),
        ("31.01.2026 14h05 +0100", {"date_format": "%d.%m.%Y %Hh%M %z"}, "2026-01-31T13:05:00Z"),
        ("2026/031", {"date_format": "%Y/%j"}, "2026-01-31"),
        ("2026-07-01 12:00", {"source_time_zone": "Europe/Paris"}, "2026-07-01T10:00:00Z"),
        ("2026-07-01", {"source_time_zone": "Europe/Paris"}, "2026-07-01"),
    ],
)
def test_parameters_settle_a_reading(value, params, iso):
    assert parsed(value, **params) == [iso]


@pytest.mark.parametrize(
    ("values", "params", "message"),
    [
        (["2026-01-05", "01/02/2026"], {}, "'01/02/2026' in row 2, which could be day-first or month-first"),
        (["01.02.2026"], {"null_if_invalid": True}, "could be day-first or month-first"),
        (["13/01/2026", "01/13/2026"], {}, "mixes day-first dates ('13/01/2026' in row 1)"),
        ([46023], {}, "set layout to excel_serial"),
        (["26/01/15"], {}, "does not show where the year is"),
        (["01/13/2026"], {"layout": "day_first"}, "'01/13/2026' in row 1, which cannot be read"),
        *(
            (["2026-01-05", bad], {}, "in row 2, which cannot be read as a date")
            for bad in (
                "2026-02-30",
                "2026-01-05 25:00",
                "2026-01-05 13:00 PM",
                "2026-01-05 10:00 EST",
                "soon",
                "46023",
                "5 Foo 2026",
                "0000-01-01",
            )
        ),
        ([1767225600000], {"layout": "unix_seconds"}, "cannot be read as a date"),
        (["x"], {"layout": "unix_seconds"}, "cannot be read as a date"),
        (
            ["2026-03-29 02:30"],
            {"source_time_zone": "Europe/Paris"},
            "never happened in Europe/Paris",
        ),
        (["Dec 30"], {"date_format": "%b %d"}, "has no year"),
        (["2026 EST"], {"date_format": "%Y %Z"}, "holds %Z"),
    ],
)
def test_a_doubtful_date_fails_and_is_never_guessed(values, params, message):
    with pytest.raises(StepFailure, match=re.escape(message)):
        parsed(*values, **params)


@pytest.mark.parametrize(
    ("values", "params", "expected", "message"),
    [
        (["01/02/2026", "01/13/2026"], {}, ["2026-01-02", "2026-01-13"], "as month_first"),
        (["soon"], {"null_if_invalid": True}, [None], "such as 'soon' in row 1"),
        (
            ["2026-10-25 02:30"],
            {"source_time_zone": "Europe/Paris"},
            ["2026-10-25T00:30:00Z"],
            "occurred twice",
        ),
    ],
)
def test_what_was_assumed_is_noted(values, params, expected, message):
    outputs = call("date.parse", cells(*values), field="x", **params)
    assert column(outputs["rows"]) == expected
    assert [message in note for note in outputs["notes"]] == [True]


@pytest.mark.parametrize("values", [[], [None]])
@pytest.mark.parametrize(
    "params", [{}, {"layout": "unix_seconds"}, {"date_format": "%Y"}, {"source_time_zone": "Asia/Tokyo"}]
)
def test_a_column_with_no_dates_gives_none(values, params):
    assert parsed(*values, **params) == values
    assert column(call("date.bucket", cells(*values), field="x", **params)["rows"], "month") == values
    assert call("filter.by_date", cells(*values), field="x", first_day="2026-01-01", **params)["passed"] == []


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Asia/Kathmandu", "Australia/Lord_Howe"])
def test_buckets_and_ranges_agree_with_the_standard_library(zone):
    r = random.Random(zone)
    offsets = [datetime.timezone(datetime.timedelta(minutes=minutes)) for minutes in (0, -420, 330)]
    instants = [
        datetime.datetime.fromtimestamp(r.randrange(10**9, 17 * 10**8), r.choice(offsets)) for _ in range(600)
    ]
    formats = ["%Y-%m-%dT%H:%M:%S%z", "%d/%b/%Y:%H:%M:%S %z", "%B %d, %Y %I:%M:%S %p %z"]
    rows = cells(*(instant.strftime(r.choice(formats)) for instant in instants))
    local = [instant.astimezone(ZoneInfo(zone)) for instant in instants]
    labels = {
        "year": lambda t: str(t.year),
        "quarter": lambda t: f"{t.year}-Q{(t.month + 2) // 3}",
        "month": lambda t: t.isoformat()[:7],
        "week": lambda t: "{}-W{:02}".format(*t.isocalendar()),
        "day": lambda t: t.isoformat()[:10],
        "hour": lambda t: t.isoformat()[:14] + "00",
        "minute": lambda t: t.isoformat()[:16],
    }
    for unit, label in labels.items():
        bucketed = call("date.bucket", rows, field="x", unit=unit, time_zone=zone)["rows"]
        assert column(bucketed, unit) == list(map(label, local))
    first, last = sorted(moment.date() for moment in local[:2])
    passed = call(
        "filter.by_date", rows, field="x", first_day=str(first), last_day=str(last), time_zone=zone
    )["passed"]
    assert passed == [row for row, moment in zip(rows, local, strict=True) if first <= moment.date() <= last]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({}, "set first_day, last_day or both"),
        ({"first_day": "1/2/2026"}, "must be a day such as"),
        ({"first_day": "2026-02-01", "last_day": "2026-01-01"}, "is after last_day"),
    ],
)
def test_a_range_of_days_must_make_sense(params, message):
    with pytest.raises(StepFailure, match=message):
        call("filter.by_date", cells("2026-01-05"), field="x", **params)


@pytest.mark.parametrize("iso", SPELLINGS)
def test_a_column_of_one_spelling_is_read_alike(iso):
    for text in SPELLINGS[iso]:
        assert parsed(text, None) == [iso, None], text
