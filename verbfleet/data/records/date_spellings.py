"""The calendar day that a text spells. Day-first against month-first is declared or proved, never guessed."""

import datetime
import re

import polars as pl

from verbfleet.data.records.columns import quoted
from verbfleet.data.records.series import drop_nulls, map_distinct
from verbfleet.data.steps import GateFailure, StepFailure, note

MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(MONTH_NAMES, 1) for length in range(3, 10)
}
FIRST_YEAR_OF_LAST_CENTURY = 69
"""Two-digit years are read as POSIX reads them."""

LEADING_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +")
PLAIN_DAY_LAYOUTS = (
    re.compile(r"(?P<year>[0-9]{4})([-/.])(?P<month>[0-9]{1,2}|[a-z]+)\2(?P<day>[0-9]{1,2})"),
    re.compile(r"(?P<year>[12][0-9]{3})(?P<month>[0-9]{2})(?P<day>[0-9]{2})"),
    re.compile(r"(?P<year>[0-9]{4})-(?P<month>[0-9]{2})"),
    re.compile(
        r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th|\.)?[-/ ]?(?P<month>[a-z]+)\.?,?[-/ ]?(?P<year>[0-9]{4}|[0-9]{2})"
    ),
    re.compile(
        r"(?P<month>[a-z]+)\.?[-/ ](?P<day>[0-9]{1,2})(?:st|nd|rd|th)?,?[-/ ](?P<year>[0-9]{4}|[0-9]{2})"
    ),
    re.compile(r"(?P<month>[a-z]+)\.?[-/ ](?P<year>[0-9]{4})"),
)
THREE_NUMBERS = re.compile(r"([0-9]{1,2})([-/.]) ?([0-9]{1,2})\2 ?([0-9]{4}|[0-9]{2})")
YEAR_NAME_DAY = re.compile(r"([0-9]{4}|[0-9]{2})[-/. ]?([a-z]+)\.?[-/. ]?([0-9]{1,2})")
PART_ORDERS = {
    "day_first": ("day", "month", "year"),
    "month_first": ("month", "day", "year"),
    "year_first": ("year", "month", "day"),
}


def calendar_days(texts: pl.Series, layout: str, name: str) -> pl.Series:
    """The day that each text spells, or null. `name` is the column's, for messages."""
    order = layout if layout in PART_ORDERS else proved_order(texts, name)
    return map_distinct(texts, lambda text: calendar_day(text, order), pl.Date)


def bare_day(text: str) -> str:
    return LEADING_WEEKDAY.sub("", " ".join(text.lower().split()))


def calendar_day(text: str, order: str) -> datetime.date | None:
    text = bare_day(text)
    if numbers := THREE_NUMBERS.fullmatch(text):
        return day_from_parts(**dict(zip(PART_ORDERS[order], numbers.group(1, 3, 4), strict=True)))
    if order == "year_first" and (named := YEAR_NAME_DAY.fullmatch(text)):
        return day_from_parts(*named.groups())
    match = next(filter(None, (layout.fullmatch(text) for layout in PLAIN_DAY_LAYOUTS)), None)
    return day_from_parts(**match.groupdict()) if match else None


def day_from_parts(year: str, month: str, day: str = "1") -> datetime.date | None:
    century = 0 if len(year) > 2 else 1900 if int(year) >= FIRST_YEAR_OF_LAST_CENTURY else 2000
    try:
        return datetime.date(century + int(year), MONTH_NUMBERS.get(month) or int(month), int(day))
    except ValueError:
        return None


def proved_order(texts: pl.Series, name: str) -> str:
    """The one order that fits every all-number date in the column."""

    def where(text: str) -> str:
        return f"{quoted(text)} in row {(texts.index_of(text) or 0) + 1}"

    proofs: dict[str, str] = {}
    undecided = None
    for text in drop_nulls(texts).unique(maintain_order=True):
        numbers = THREE_NUMBERS.fullmatch(bare_day(text))
        if numbers and len(numbers[4]) == 2:
            raise StepFailure(
                f"column {quoted(name)} holds {where(text)}, which does not show where the year is; "
                "set layout to day_first, month_first or year_first"
            )
        if numbers:
            readings = {
                order: day for order in ("day_first", "month_first") if (day := calendar_day(text, order))
            }
            if len(readings) == 1:
                proofs.setdefault(next(iter(readings)), text)
            elif len(set(readings.values())) == 2:
                undecided = undecided or text
    if len(proofs) == 2:
        raise StepFailure(
            f"column {quoted(name)} mixes day-first dates ({where(proofs['day_first'])}) with "
            f"month-first ones ({where(proofs['month_first'])}); correct the cells of one kind"
        )
    if undecided and not proofs:
        # A GateFailure, because rows after a sample could still show the order.
        raise GateFailure(
            f"column {quoted(name)} holds {where(undecided)}, which could be day-first or month-first; "
            "set layout to day_first or month_first"
        )
    for order, proof in proofs.items():
        note(f"Read the dates in {quoted(name)} as {order}, the only layout that fits {where(proof)}.")
    return next(iter(proofs), "day_first")
