"""Reading a column as dates and times, and moving them between time zones."""

import datetime
import re
from typing import NamedTuple

import polars as pl

from verbfleet.data.records.cells import empty_as_null, is_missing_marker
from verbfleet.data.records.columns import column_of, counted, quoted
from verbfleet.data.records.date_spellings import calendar_days
from verbfleet.data.records.series import count_true, first_row, map_distinct
from verbfleet.data.records.spelling import as_text
from verbfleet.data.records.values import Records
from verbfleet.data.records.views import key_texts, numbers_or_nan
from verbfleet.data.steps import StepFailure, note

MICROSECONDS = 1_000_000
SECONDS_PER_DAY = 86_400
EXCEL_DAY_OF_1970 = 25_569
FIRST_TRUE_EXCEL_DAY = 61
"""Excel counts a 29 February 1900 that never was."""
EARLIEST_MOMENT, LATEST_MOMENT = -62_135_596_800 * MICROSECONDS, 253_402_300_800 * MICROSECONDS - 1
"""The years 1 to 9999."""
NUMERIC_DATE_REMEDIES = {
    r"(19|20)[0-9]{2}(0[1-9]|1[0-2])": "it looks like a year and month, so set date_format to %Y%m",
    r"(19|20)[0-9]{2}": "it looks like a year, so set date_format to %Y",
    r"(19|20)[0-9]{2}[01][0-9][0-3][0-9]{7}": "if it is a date and time, set date_format to %Y%m%d%H%M%S",
    r"[0-9]{5}(\.[0-9]+)?": "if it counts Excel's days, set layout to excel_serial",
    r"[0-9]{6}|[0-9]{8}": "correct the cell, or set date_format to its order, such as %d%m%Y or %y%m%d",
    r"[0-9]{9,10}(\.[0-9]+)?": "if it counts seconds from 1970, set layout to unix_seconds",
    r"[0-9]{12,13}(\.[0-9]+)?": "if it counts milliseconds from 1970, set layout to unix_milliseconds",
}

ISO_DAY_AND_CLOCK = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}(?:$|[T ][0-9]{2}:[0-9]{2})"
COMPACT_ISO_CLOCK = r"^([0-9]{8}T[0-9]{2})([0-9]{2})([0-9]{2})"
DAY_AND_CLOCK = r"^(?P<day>.*?[0-9])(?:[Tt:_]|,? +(?:at +)?)(?P<clock>[0-9]{1,2}:[0-9]{2}(?:[^0-9].*)?)$"
CLOCK_PARTS = (
    r"(?i)^(?P<hour>[0-9]+):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9])(?:[.,](?P<fraction>[0-9]+))?)?"
    r"(?:\s*(?P<half>[ap])\.?m\.?)?\s*(?P<utc>z|utc|gmt)?"
    r"(?:(?P<sign>[+-])(?P<hours>[01][0-9]|2[0-3])(?::?(?P<minutes>[0-5][0-9]))?)?$"
)


class DateReading(NamedTuple):
    """How a step's parameters say to read dates."""

    layout: str
    date_format: str
    source_time_zone: str
    null_if_invalid: bool


def as_moments(rows: Records, name: str, reading: DateReading) -> pl.DataFrame:
    """For each cell: its `moment`, whether it `has_clock`, and whether it `is_utc` or a bare local time."""
    column = column_of(rows, name)
    texts = key_texts(column).str.strip_chars()
    texts = texts.set(is_missing_marker(texts), None)
    if reading.date_format:
        moments = formatted_moments(texts, reading.date_format)
    elif reading.layout.startswith(("unix", "excel")):
        moments = counted_moments(numbers_or_nan(column), reading.layout)
    else:
        moments = spelled_moments(texts, reading.layout, name)
    # An offset may move 9999-12-31, which stands for "no end", up to a day past the range.
    day = SECONDS_PER_DAY * MICROSECONDS
    in_range = pl.col("moment").is_between(EARLIEST_MOMENT - day, LATEST_MOMENT + day)
    moments = moments.with_columns(pl.when(in_range).then("moment").cast(pl.Datetime("us")))
    unreadable = moments["moment"].is_null()
    if reading.source_time_zone:
        moments = placed_in_zone(moments, reading.source_time_zone, name)
    invalid = moments["moment"].is_null() & texts.is_not_null()
    if invalid.any():
        row = first_row(invalid)
        cell = f"{quoted(as_text(column)[row - 1])} in row {row}"
        if not reading.null_if_invalid:
            fault = (
                why_no_date(texts[row - 1], reading)
                if unreadable[row - 1]
                else (
                    f"never happened in {reading.source_time_zone}: the clocks skipped it for daylight "
                    "saving time. Correct the cell or source_time_zone, or set null_if_invalid"
                )
            )
            raise StepFailure(f"column {quoted(name)} holds {cell}, which {fault}")
        note(f"{quoted(name)} holds no valid date in {counted(count_true(invalid), 'row')}, such as {cell}.")
    clipped = within_years(moments["moment"])
    if (clipped != moments["moment"]).any():
        note(f"An offset moved a time in {quoted(name)} past the years 1 to 9999, so it stops at their end.")
    return moments.with_columns(moment=clipped)


def why_no_date(text: str, reading: DateReading) -> str:
    remedies = NUMERIC_DATE_REMEDIES if reading.layout == "auto" and not reading.date_format else {}
    usual = "correct the cell, or set layout, date_format or null_if_invalid"
    if re.match(ISO_DAY_AND_CLOCK, text) and reading.layout == "auto" and not reading.date_format:
        usual = "correct the cell, or set null_if_invalid"
    remedy = next((remedy for pattern, remedy in remedies.items() if re.fullmatch(pattern, text)), usual)
    return f"cannot be read as a date; {remedy}"


def within_years(moments: pl.Series) -> pl.Series:
    return moments.cast(pl.Int64).clip(EARLIEST_MOMENT, LATEST_MOMENT).cast(pl.Datetime("us"))


def spelled_moments(texts: pl.Series, layout: str, name: str) -> pl.DataFrame:
    day, clock = split_day_and_clock(texts)
    days = calendar_days(day, layout, name).cast(pl.Int64) * (SECONDS_PER_DAY * MICROSECONDS)
    has_clock = pl.col("clock").is_not_null()
    cells = pl.DataFrame({"day": days, "clock": clock})
    return cells.join(
        read_clocks(clock.drop_nulls().unique()), on="clock", how="left", maintain_order="left"
    ).select(
        moment=pl.col("day") + pl.when(has_clock).then("since_midnight").otherwise(0),
        has_clock=has_clock,
        is_utc=pl.col("is_utc").fill_null(False),
    )


def split_day_and_clock(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    if texts.str.contains(ISO_DAY_AND_CLOCK).all():
        # The usual case needs no capture groups, which are slow.
        return texts.str.head(10), empty_as_null(texts.str.slice(11))
    texts = texts.str.replace(COMPACT_ISO_CLOCK, "$1:$2:$3")
    day, clock = texts.str.extract_groups(DAY_AND_CLOCK).struct.unnest()
    return day.fill_null(texts), clock


def read_clocks(clocks: pl.Series) -> pl.DataFrame:
    """The microseconds `since_midnight` of each clock text, less its offset, or null."""

    def number(part: str) -> pl.Expr:
        return pl.col(part).cast(pl.Int64, strict=False).fill_null(0)

    written, half = pl.col("hour").cast(pl.Int64), pl.col("half").str.to_lowercase()
    hour = (
        pl.when(half.is_null() & (written < 24))
        .then(written)
        .when(written.is_between(1, 12))
        .then(written % 12 + (half == "p").cast(pl.Int64) * 12)
    )
    offset = (number("hours") * 60 + number("minutes")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = (hour * 60 + number("minute") - offset) * 60 + number("second")
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    return (
        clocks.str.extract_groups(CLOCK_PARTS)
        .struct.unnest()
        .select(
            clock=clocks,
            since_midnight=seconds * MICROSECONDS + fraction,
            is_utc=pl.col("utc").is_not_null() | pl.col("sign").is_not_null(),
        )
    )


def counted_moments(numbers: pl.Series, layout: str) -> pl.DataFrame:
    number = pl.col("number")
    if layout == "excel_serial":
        seconds = pl.when(number >= FIRST_TRUE_EXCEL_DAY).then((number - EXCEL_DAY_OF_1970) * SECONDS_PER_DAY)
        moment, has_clock = seconds.round() * MICROSECONDS, number != number.floor()
    else:
        moment, has_clock = (
            (number * (MICROSECONDS if layout == "unix_seconds" else 1000)).round(),
            pl.lit(True),
        )
    return numbers.to_frame("number").select(
        moment=moment.cast(pl.Int64, strict=False),
        has_clock=has_clock,
        is_utc=pl.lit(layout != "excel_serial"),
    )


def formatted_moments(texts: pl.Series, date_format: str) -> pl.DataFrame:
    directives = set(re.findall("%(.)", date_format))
    if unknown := directives - set("aAbBdfGHIjmMpSuUVwWyYz%"):
        raise StepFailure(
            f"date_format holds %{min(unknown)}, which is not supported; see the node's reference"
        )
    if not directives & set("yYG"):
        raise StepFailure("date_format has no year (%Y or %y), and none will be made up")

    def microseconds(text: str) -> int | None:
        try:
            moment = datetime.datetime.strptime(text, date_format)
        except (ValueError, re.error):
            return None
        epoch = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC if moment.tzinfo else None)
        return (moment - epoch) // datetime.timedelta(microseconds=1)

    moments = map_distinct(texts, microseconds, pl.Int64).to_frame("moment")
    return moments.with_columns(has_clock=bool(directives & set("HI")), is_utc="z" in directives)


def placed_in_zone(moments: pl.DataFrame, zone: str, name: str) -> pl.DataFrame:
    """Bare local times as the instants they were in this zone. One that the clocks skipped becomes null."""
    require_zone(zone)
    bare = pl.col("has_clock") & ~pl.col("is_utc")
    earliest, latest = (
        pl.col("moment").dt.replace_time_zone(zone, ambiguous=choice, non_existent="null").dt.epoch("us")
        for choice in (pl.lit("earliest"), pl.lit("latest"))
    )
    if repeats := moments.select((bare & (earliest != latest)).sum()).item():
        note(
            f"{quoted(name)} holds a time that occurred twice in {zone}, in {counted(repeats, 'row')}. "
            "The earlier was taken."
        )
    return moments.with_columns(
        moment=pl.when(bare).then(earliest.cast(pl.Datetime("us"))).otherwise("moment"),
        is_utc=pl.col("has_clock"),
    )


def local_moments(moments: pl.DataFrame, zone: str) -> pl.Series:
    """What the clocks of this zone showed. Bare dates and bare local times stay as written."""
    require_zone(zone)
    if zone != "UTC" and (moments["has_clock"] & ~moments["is_utc"] & moments["moment"].is_not_null()).any():
        note(f"Times with no offset were taken as local to {zone} already; source_time_zone converts them.")
    shifted = (
        pl.col("moment").dt.replace_time_zone("UTC").dt.convert_time_zone(zone).dt.replace_time_zone(None)
    )
    return within_years(moments.select(pl.when("is_utc").then(shifted).otherwise("moment")).to_series())


def require_zone(zone: str) -> None:
    try:
        pl.Series([0], dtype=pl.Datetime("us")).dt.replace_time_zone(zone)
    except pl.exceptions.PolarsError:
        raise StepFailure(f"{quoted(zone)} is not a time zone that this release knows") from None
