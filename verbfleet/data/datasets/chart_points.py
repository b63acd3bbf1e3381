"""The points that a chart draws, read from a dataset of any size."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from verbfleet.data.datasets.database import DATABASE, ROW_NUMBER, select_from
from verbfleet.data.datasets.profile import NUMBER_KIND, TIME_KIND
from verbfleet.data.datasets.values import Dataset, identifier
from verbfleet.data.records.columns import counted, describe_unknown, listed, quoted
from verbfleet.data.steps import StepFailure, UnknownColumn, note

Point = dict[str, Any]

MOST_POINTS = {"line": 10_000, "bar": 1000, "scatter": 5000}
MOST_SERIES = 20
NO_VALUE = "(null)"
ISO_TIME = re.compile(r"[0-9]{4}-[01][0-9]-[0-3][0-9]([T ][0-9]{2}:[0-9]{2}[0-9:.]*(Z|[+-][0-9:]{5})?)?")


class Axes(NamedTuple):
    """The columns of a chart, by their own names."""

    x: str
    y: list[str]
    color: str


def choose_axes(rows: Dataset, kind: str, x: str, y: Sequence[str], color: str) -> Axes:
    """What is left open is taken from the left: `x` is the first column that fits, `y` the next number."""
    color = color and _column(rows, color)
    y = list(dict.fromkeys(_column(rows, name) for name in y))
    numbers = [name for name, sql_type in rows.columns if NUMBER_KIND.fullmatch(sql_type)]
    fitting = numbers if kind in ("histogram", "scatter") else rows.names
    x = _column(rows, x) if x else next((name for name in fitting if name not in (color, *y)), "")
    if kind == "histogram" and y:
        raise StepFailure("a histogram counts the rows by `x`, and takes no `y`")
    if kind != "histogram":
        y = y or [name for name in numbers if name not in (x, color)][:1]
    if not x or not (y or kind == "histogram"):
        raise StepFailure(
            f"a {kind} chart needs {'another' if numbers else 'a'} column of numbers; the input has "
            f"{listed(rows.names)}. A query can make one, such as count(*)"
        )
    for name in y or [x]:
        if name not in numbers:
            raise StepFailure(
                f"{quoted(name)} is {dict(rows.columns)[name]}, and a chart measures numbers; "
                + (f"those here are {listed(numbers)}" if numbers else "TRY_CAST in a query converts text")
            )
    if color and len(y) > 1:
        raise StepFailure("the colours can stand for several `y` columns or for `color`, not for both")
    return Axes(x, y, color)


def _column(rows: Dataset, name: str) -> str:
    """As in a query, letter case does not count."""
    for own in rows.names:
        if own.lower() == name.lower():
            return own
    raise UnknownColumn(describe_unknown(name, rows.names, "column"))


def read_points(rows: Dataset, kind: str, axes: Axes) -> tuple[list[Point], str]:
    """The points, in the order of the rows, and Vega-Lite's type for their `x`."""
    room, row = MOST_POINTS[kind] // len(axes.y), identifier(ROW_NUMBER)
    source = f"({select_from(rows, numbered=True)})"
    if rows.rows > room and kind != "scatter":
        raise StepFailure(
            f"a {kind} chart takes at most {room:,} rows, and the input has {rows.rows:,}; "
            "group them in a query first, such as by month"
        )
    if rows.rows > room:
        source = f"(FROM {source} ORDER BY hash({row}), {row} LIMIT {room})"
        note(f"The chart shows a sample of {room:,} of the {rows.rows:,} rows.")
    x, scale = _x_of(identifier(axes.x), dict(rows.columns)[axes.x], kind)
    cells = [x, _series(axes), *(_finite(name) for name in axes.y)]
    found = DATABASE.get().fetch(f"SELECT {', '.join(cells)} FROM {source} ORDER BY {row}")
    points = [
        {"x": x, "y": y, **({"series": series if axes.color else name} if axes.color or axes.y[1:] else {})}
        for x, series, *ys in found
        for name, y in zip(axes.y, ys, strict=True)
    ]
    _require_few_series(points, axes)
    if scale == "nominal":
        points, scale = _of_text(points, kind)
    placed = [point for point in points if point["x"] is not None]
    if kind != "scatter":
        _require_one_each(placed, axes, kind)
    _note_left_out(len(points) - sum(point["y"] is not None for point in placed), "point")
    return [point for point in placed if kind == "line" or point["y"] is not None], scale


def _x_of(cell: str, sql_type: str, kind: str) -> tuple[str, str]:
    if kind != "bar" and NUMBER_KIND.fullmatch(sql_type):
        return f"if(isfinite({cell}::DOUBLE), {cell}::DOUBLE, NULL)", "quantitative"
    if kind != "bar" and TIME_KIND.fullmatch(sql_type):
        spelling = "%Y-%m-%d" if sql_type == "DATE" else "%Y-%m-%dT%H:%M:%S.%gZ"
        return f"if(isfinite({cell}), strftime({cell}, '{spelling}'), NULL)", "temporal"
    return f"{cell}::VARCHAR", "nominal"


def _of_text(points: list[Point], kind: str) -> tuple[list[Point], str]:
    """Records hold dates as ISO text. As a bar's label, a date loses the ending that all of them share."""
    texts = [point["x"] for point in points if point["x"] is not None]
    if kind != "bar" and texts and all(map(ISO_TIME.fullmatch, texts)):
        zoned = {t: re.sub(r"(T[0-9:.]+)$", r"\1Z", t.replace(" ", "T")) for t in texts}
        return [point | {"x": zoned.get(point["x"])} for point in points], "temporal"
    labels = {text: text for text in texts}
    for ending in (r"[T ]00:00:00(\+00)?", "-01", "-01"):
        shorter = {t: re.fullmatch(rf"([0-9]{{4}}[-0-9]*){ending}", label) for t, label in labels.items()}
        if len(labels) > 1 and all(shorter.values()) and all(t[4:5] + t[7:8] == "--" for t in labels):
            labels = {text: found[1] for text, found in shorter.items() if found}
    return [point | {"x": labels.get(point["x"], NO_VALUE)} for point in points], "nominal"


def read_bins(rows: Dataset, axes: Axes, most: int) -> list[Point]:
    """Bins of a round width. Each holds its lower edge, and not its upper one."""
    database = DATABASE.get()
    source = f"(SELECT {_finite(axes.x)} AS v, {_series(axes)} AS series FROM ({select_from(rows)}))"
    [(low, high, count)] = database.fetch(f"SELECT min(v), max(v), count(v) FROM {source}")
    _note_left_out(rows.rows - count, "row")
    if not count:
        return []
    width = _bin_width(low, high, most, whole="INT" in dict(rows.columns)[axes.x])
    # Rounding first keeps 0.3 out of the bin that ends at 0.3: as floats, 0.3 / 0.1 is just under 3.
    found = database.fetch(
        f"SELECT floor(round(v / $1, 9))::HUGEINT, series, count(*) FROM {source} WHERE v IS NOT NULL "
        f"GROUP BY ALL ORDER BY ALL LIMIT {(most + 2) * (MOST_SERIES + 1)}",
        [float(width)],
    )
    points = [
        {"x": float(n * width), "x2": float((n + 1) * width), "y": count}
        | ({"series": series} if axes.color else {})
        for n, series, count in found
    ]
    _require_few_series(points, axes)
    return points


def _bin_width(low: float, high: float, most: int, *, whole: bool) -> Decimal:
    least = max((Decimal(high) - Decimal(low)) / most, Decimal(whole)) or Decimal(abs(low) or 1) / most
    widths = (Decimal(factor).scaleb(least.adjusted()) for factor in (1, 2, 5, 10, 20, 50))
    ends = Decimal(repr(low)), Decimal(repr(high))
    return next(width for width in widths if math.floor(ends[1] / width) - math.floor(ends[0] / width) < most)


def _finite(name: str) -> str:
    number = f"{identifier(name)}::DOUBLE"
    return f"if(isfinite({number}), {number}, NULL)"


def _series(axes: Axes) -> str:
    return f"coalesce({identifier(axes.color)}::VARCHAR, '{NO_VALUE}')" if axes.color else "NULL"


def _note_left_out(count: int, noun: str) -> None:
    if count:
        note(f"The chart leaves out {counted(count, noun)} with a null, NaN or infinite value.")


def _require_few_series(points: Sequence[Point], axes: Axes) -> None:
    if len({point.get("series") for point in points}) > MOST_SERIES:
        raise StepFailure(
            f"{quoted(axes.color or 'y')} has more than {MOST_SERIES} values, which colours cannot tell apart"
        )


def _require_one_each(points: Sequence[Point], axes: Axes, kind: str) -> None:
    """Else bars would hide each other, and a line would zigzag."""
    for (x, _), count in Counter((point["x"], point.get("series")) for point in points).most_common(1):
        if count > 1:
            shown = quoted(x) if isinstance(x, str) else f"{x:.15g}"
            raise StepFailure(
                f"{count:,} rows have {shown} in {quoted(axes.x)}, and a {kind} chart takes one each; group "
                "them in a query first" + ("" if axes.color else ", or set `color` to what tells them apart")
            )
