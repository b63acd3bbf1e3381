"""pandas stores a period in Parquet as a bare count from 1970: the month 2026-01 is 672."""

import json
import re

import polars as pl

WEEK_ENDS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
CLOCK_UNITS = {"h": 3_600_000_000, "min": 60_000_000, "s": 1_000_000, "ms": 1000, "us": 1}
OLD_UNIT_NAMES = {"A": "Y", "H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "N": "ns"}


def period_frequency(dtype: pl.DataType | None) -> str | None:
    """Such as `M` or `W-SUN`, if the column holds periods."""
    if isinstance(dtype, pl.Extension) and dtype.ext_name() == "pandas.period":
        return str(json.loads(dtype.ext_metadata() or "{}").get("freq", "D"))
    return None


def period_text_sql(count: str, frequency: str) -> str:
    """The period as pandas prints it: `2026-01`, `2026Q1`, `2025-12-29/2026-01-04`."""
    unit, _, anchor = re.sub("^[0-9]+", "", frequency).partition("-")
    unit = OLD_UNIT_NAMES.get(unit, unit)

    def day(days: str) -> str:
        return f"(DATE '1970-01-01' + ({days})::INTEGER)::VARCHAR"

    if unit in ("Y", "Q", "M"):
        months, layout = {"Y": (12, "%Y"), "Q": (3, "%YQ"), "M": (1, "%Y-%m")}[unit]
        start = f"(DATE '1970-01-01' + to_months(({count} * {months})::INTEGER))"
        return f"strftime({start}, '{layout}')" + (f" || quarter({start})" if unit == "Q" else "")
    if unit == "W":
        last = f"{count} * 7 - 4 + {WEEK_ENDS.index(anchor) if anchor in WEEK_ENDS else 0}"
        return f"{day(f'{last} - 6')} || '/' || {day(last)}"
    if unit == "B":
        return day(f"{count} + 2 * floor(({count} + 3) / 5)")
    if unit in CLOCK_UNITS:
        moment = f"make_timestamp({count} * {CLOCK_UNITS[unit]})"
        return f"strftime({moment}, '%Y-%m-%d %H:%M')" if unit in ("h", "min") else f"{moment}::VARCHAR"
    return f"make_timestamp_ns({count})::VARCHAR" if unit == "ns" else day(count)
