"""Dates and times: putting them in one spelling, bucketing them, and filtering by them."""

import datetime
from typing import Any

from verbfleet.data.nodes.declare import SelfTest, node
from verbfleet.data.nodes.filter import EXCLUDE_PARAM, GATE_INPUTS, GATE_OUTPUTS, gate_outputs, gate_self_test
from verbfleet.data.ports import Outputs
from verbfleet.data.records.columns import find_column, quoted, with_column
from verbfleet.data.records.dates import DateReading, as_moments, local_moments
from verbfleet.data.records.lookups import positions_in
from verbfleet.data.records.series import drop_nulls
from verbfleet.data.records.values import Records
from verbfleet.data.steps import StepFailure
from verbfleet.schemas.contract import Param, Port

BUCKET_FORMATS = {
    "year": "%Y",
    "quarter": "%Y-Q%q",
    "month": "%Y-%m",
    "week": "%G-W%V",
    "day": "%Y-%m-%d",
    "hour": "%Y-%m-%dT%H:00",
    "minute": "%Y-%m-%dT%H:%M",
}

DATE_INPUTS = [Port("rows", "records", "Rows with a column of dates or times.")]
DATE_FIELD_PARAM = Param("field", "str", "The column of dates or times.", required=True, format="column")
TIME_ZONE_PARAM = Param(
    "time_zone", "str", "The zone whose calendar counts, such as `Europe/Paris`.", "UTC", format="time_zone"
)
DATE_READING_PARAMS = [
    Param(
        "layout",
        "str",
        "How to read a date that leaves its order open, such as `01/02/2026`, `26-Mar-14` or `1767225600`.",
        "auto",
        choices=(
            "auto",
            "day_first",
            "month_first",
            "year_first",
            "unix_seconds",
            "unix_milliseconds",
            "excel_serial",
        ),
    ),
    Param(
        "date_format",
        "str",
        "A `strptime` format such as `%d.%m.%Y %Hh%M`, in place of `layout`.",
        "",
        advanced=True,
    ),
    Param(
        "source_time_zone",
        "str",
        "The zone of times that name no offset.",
        "",
        format="time_zone",
        advanced=True,
    ),
    Param(
        "null_if_invalid", "bool", "Give null and a note for a cell that is no date.", False, advanced=True
    ),
]


@node(
    "date.parse",
    inputs=DATE_INPUTS,
    outputs=[Port("rows", "records", "The rows with the dates in ISO 8601.")],
    params=[
        DATE_FIELD_PARAM,
        Param(
            "output_field",
            "str",
            "The name of the new column; empty to replace `field`.",
            "",
            format="new_column",
        ),
        *DATE_READING_PARAMS,
    ],
    tests=[
        SelfTest(
            "reads several spellings, and turns an offset into UTC",
            {"rows": [{"at": "5 Jan 2026"}, {"at": "10/Oct/2026:23:55:36 -0700"}, {"at": None}]},
            {"rows": [{"at": "2026-01-05"}, {"at": "2026-10-11T06:55:36Z"}, {"at": None}]},
            {"field": "at"},
        ),
        SelfTest(
            "follows the declared layout",
            {"rows": [{"at": "1/2/26 3:04 PM"}]},
            {"rows": [{"at": "2026-02-01T15:04:00"}]},
            {"field": "at", "layout": "day_first"},
        ),
    ],
)
def parse_dates(rows: Records, *, field: str, output_field: str, **reading: Any) -> Outputs:
    """Rewrite dates and times as ISO 8601 text, which sorts, groups and joins correctly.

    These are read as they are: `2026-01-31`, `2026/1/31`, `20260131`, `31 Jan 2026`, `31-Jan-26`, `January
    31st, 2026` and `31/Jan/2026`, each with an optional time (`14:05`, `2:05:09 PM`, `14:05:09.25`) and
    offset (`Z`, `+01:00`, `-0700`). A month alone (`2026-01`) is its first day.

    `01/02/2026` is never guessed. The step fails unless `layout` settles it or the column proves the order,
    as `31/01/2026` does; a note then says so. An all-number date with a two-digit year always needs `layout`;
    69 to 99 are in the 1900s. `date_format` takes the directives `%Y %y %m %b %B %d %j %H %I %p %M %S %f %z
    %a %A` and those of weeks, and is slower.

    A time with an offset, or with `source_time_zone` set, is written in UTC and ends in `Z`. Other times and
    bare dates stay as written. If any time has a fraction of a second, all get six decimals. Missing cells
    give null.
    """
    moments = as_moments(rows, field, DateReading(**reading))
    has_fractions = (moments["moment"].dt.microsecond() != 0).any()
    full = moments["moment"].dt.to_string("%Y-%m-%dT%H:%M:%S" + ("%.6f" if has_fractions else ""))
    texts = (full + "Z").zip_with(moments["is_utc"], full).zip_with(moments["has_clock"], full.str.head(10))
    return {"rows": with_column(rows, output_field or find_column(rows, field), texts)}


@node(
    "date.bucket",
    inputs=DATE_INPUTS,
    outputs=[Port("rows", "records", "The rows with the bucket added.")],
    params=[
        DATE_FIELD_PARAM,
        Param("unit", "str", "The size of a bucket.", "month", choices=tuple(BUCKET_FORMATS)),
        Param(
            "output_field",
            "str",
            "The name of the new column; empty to name it after `unit`.",
            "",
            format="new_column",
        ),
        TIME_ZONE_PARAM,
        *DATE_READING_PARAMS,
    ],
    tests=[
        SelfTest(
            "moves an instant into the zone, and leaves a bare date",
            {"rows": [{"at": "2026-02-01T03:00:00Z"}, {"at": "2026-02-01"}]},
            {
                "rows": [
                    {"at": "2026-02-01T03:00:00Z", "month": "2026-01"},
                    {"at": "2026-02-01", "month": "2026-02"},
                ]
            },
            {"field": "at", "time_zone": "America/New_York"},
        ),
        SelfTest(
            "counts ISO weeks",
            {"rows": [{"at": "2027-01-01"}]},
            {"rows": [{"at": "2027-01-01", "week": "2026-W53"}]},
            {"field": "at", "unit": "week"},
        ),
    ],
)
def bucket_dates(
    rows: Records, *, field: str, unit: str, output_field: str, time_zone: str, **reading: Any
) -> Outputs:
    """Add a column with the year, quarter, month, week, day, hour or minute of a date, to group by.

    Buckets are text that sorts in time order: `2026`, `2026-Q1`, `2026-01`, `2026-W05` (ISO weeks, from
    Monday), `2026-01-31`, `2026-01-31T14:00`, `2026-01-31T14:05`. Dates are read as by `date.parse`, so no
    step is needed before this one.

    A time with an offset, or with `source_time_zone` set, is first moved to `time_zone`; when clocks go back,
    both passes of the hour share a bucket. Bare dates are taken as written, and so are other times, with a
    note if `time_zone` is set. Missing cells give null.
    """
    moments = local_moments(as_moments(rows, field, DateReading(**reading)), time_zone)
    starts = moments.dt.truncate({"hour": "1h", "minute": "1m"}.get(unit, "1d"))
    distinct = drop_nulls(starts).unique()
    labels = distinct.dt.to_string(BUCKET_FORMATS[unit])
    return {"rows": with_column(rows, output_field or unit, labels.gather(positions_in(starts, distinct)))}


@node(
    "filter.by_date",
    inputs=GATE_INPUTS,
    outputs=GATE_OUTPUTS,
    params=[
        DATE_FIELD_PARAM,
        Param(
            "first_day", "str", "The first day that matches, such as `2026-01-01`; empty for no limit.", ""
        ),
        Param("last_day", "str", "The last day that matches, all of it; empty for no limit.", ""),
        EXCLUDE_PARAM,
        TIME_ZONE_PARAM,
        *DATE_READING_PARAMS,
    ],
    tests=[
        gate_self_test(
            "includes all of the last day", "2026-03-31 23:59", "1 Apr 2026", field="x", last_day="2026-03-31"
        )
    ],
)
def by_date(
    rows: Records, *, field: str, first_day: str, last_day: str, exclude: bool, time_zone: str, **reading: Any
) -> Outputs:
    """Keep the rows whose date falls between two days.

    Give either day or both. Dates are read as by `date.parse`, and moved to `time_zone` as by `date.bucket`.
    A missing date is in no range.
    """
    if not first_day and not last_day:
        raise StepFailure("set first_day, last_day or both")
    first, last = (
        day_parameter("first_day", first_day or "0001-01-01"),
        day_parameter("last_day", last_day or "9999-12-31"),
    )
    if first > last:
        raise StepFailure(f"first_day ({first}) is after last_day ({last})")
    days = local_moments(as_moments(rows, field, DateReading(**reading)), time_zone).dt.date()
    return gate_outputs(rows, days.is_between(first, last), exclude)


def day_parameter(name: str, text: str) -> datetime.date:
    try:
        return datetime.date.fromisoformat(text)
    except ValueError:
        raise StepFailure(f"{name} must be a day such as 2026-01-31, not {quoted(text)}") from None
