"""Charts, as Vega-Lite specifications that hold their own data."""

from typing import Any

from verbfleet.data.datasets.chart_points import NO_VALUE, Axes, Point, choose_axes, read_bins, read_points
from verbfleet.data.datasets.database import data_errors
from verbfleet.data.datasets.values import Dataset
from verbfleet.data.markup import single_line
from verbfleet.data.nodes.declare import SelfTest, node
from verbfleet.data.number_formats import NumberFormat, number_format
from verbfleet.data.ports import Outputs
from verbfleet.data.steps import note
from verbfleet.schemas.contract import Param, Port

VEGA_LITE = "https://vega.github.io/schema/vega-lite/v6.json"
CHART_WIDTH, CHART_HEIGHT, BAR_HEIGHT = 560, 300, 22
LETTERS_ACROSS = 80
"""With more in the labels of its bars, a chart lies on its side."""
MOST_LYING_BARS = 60
MOST_MARKED_POINTS = 60
CHART_STYLE = {
    # Vega-Lite pastes titles unescaped into the expression that makes a mark's description.
    "aria": False,
    "font": "Arial, Liberation Sans, Helvetica, sans-serif",
    "padding": 10,
    "view": {"stroke": None},
    "title": {"anchor": "start", "fontSize": 15, "offset": 12},
    "axis": {"labelFontSize": 11, "titleFontSize": 12, "gridColor": "#e8eaee"},
}


@node(
    "format.chart",
    inputs=[Port("rows", "dataset", "The rows to draw.")],
    outputs=[Port("chart", "json", "A Vega-Lite specification, with its data.")],
    params=[
        Param("kind", "str", "What to draw.", "bar", choices=("bar", "line", "scatter", "histogram")),
        Param("x", "str", "The column along the axis; empty for the first that fits.", "", format="column"),
        Param("y", "str_list", "The columns of numbers; empty for the first.", [], format="column"),
        Param("color", "str", "A column whose values each get a colour.", "", format="column"),
        Param("title", "str", "The chart's heading.", ""),
        Param("y_format", "str", "How the y axis writes numbers, such as $#,##0 or 0.0%.", ""),
        Param("stacked", "bool", "Stack the bars of several colours.", False, advanced=True),
        Param("bins", "int", "The most bins of a histogram.", 30, min_value=2, max_value=200, advanced=True),
    ],
    tests=[
        SelfTest(
            "draws the first number by the first column, in the order of the rows",
            {"rows": [{"shop": "b", "sold": 3}, {"shop": "a", "sold": 5}]},
            {
                "chart": {
                    "$schema": VEGA_LITE,
                    "width": CHART_WIDTH,
                    "height": CHART_HEIGHT,
                    "mark": {"type": "bar"},
                    "encoding": {
                        "x": {
                            "field": "x",
                            "type": "nominal",
                            "title": "shop",
                            "sort": None,
                            "axis": {"labelAngle": 0, "labelOverlap": True},
                        },
                        "y": {"field": "y", "type": "quantitative", "title": "sold"},
                    },
                    "config": CHART_STYLE,
                    "data": {"values": [{"x": "b", "y": 3.0}, {"x": "a", "y": 5.0}]},
                }
            },
        )
    ],
)
def chart(
    rows: Dataset,
    *,
    kind: str,
    x: str,
    y: list[str],
    color: str,
    title: str,
    y_format: str,
    stacked: bool,
    bins: int,
) -> Outputs:
    """Draw a bar, line or scatter chart, or a histogram.

    Bars and lines take one row for each `x` and colour, and bars keep the order of the rows. A histogram
    counts any number of rows. A scatter chart of more than 5,000 shows a sample, and says so.
    """
    axes = choose_axes(rows, kind, x, y, color)
    y_style = number_format(y_format) if y_format else None
    with data_errors():
        points, scale = (
            (read_bins(rows, axes, bins), "quantitative")
            if kind == "histogram"
            else read_points(rows, kind, axes)
        )
    if not points:
        note("The chart is empty: no row has a value to draw.")
    spec: dict[str, Any] = {
        "$schema": VEGA_LITE,
        "width": CHART_WIDTH,
        "height": CHART_HEIGHT,
        "mark": _mark(kind, points),
        "encoding": _encoding(kind, axes, points, scale, stacked),
        "config": CHART_STYLE,
        "data": {"values": points},
    }
    headings = [single_line(title)] if title else []
    if kind == "scatter" and (total := rows.rows * len(axes.y)) > len(points):
        headings.append(f"{len(points):,} of {total:,} points")
    if headings:
        spec["title"] = dict(zip(("text", "subtitle"), headings, strict=False))
    if y_style:
        _format_axis(spec, y_style)
    if kind == "bar":
        _lay_down(spec, stacked)
    return {"chart": spec}


def _mark(kind: str, points: list[Point]) -> dict[str, Any]:
    if kind == "line":
        return {"type": "line", "point": len({point["x"] for point in points}) <= MOST_MARKED_POINTS}
    return {"type": "circle", "opacity": 0.6} if kind == "scatter" else {"type": "bar"}


def _encoding(kind: str, axes: Axes, points: list[Point], scale: str, stacked: bool) -> dict[str, Any]:
    """The data's fields are always x, y and series: in a field's name, Vega-Lite reads dots as paths."""
    x: dict[str, Any] = {"field": "x", "type": scale, "title": single_line(axes.x)}
    y: dict[str, Any] = {
        "field": "y",
        "type": "quantitative",
        "title": single_line(", ".join(axes.y) or "rows"),
    }
    encoding = {"x": x, "y": y}
    if kind == "histogram":
        x["bin"], encoding["x2"] = {"binned": True}, {"field": "x2"}
    elif scale == "nominal":
        x |= {"sort": None, "axis": {"labelAngle": 0, "labelOverlap": True}}
    elif scale == "temporal":
        x["scale"] = {"type": "utc"}
    else:
        x["scale"] = {"zero": False, "nice": kind == "scatter"}
        if all(point["x"] % 1 == 0 and 0 <= point["x"] < 3000 for point in points):  # Years have no comma.
            x["axis"] = {"format": "d", "tickMinStep": 1}
    if kind == "scatter":
        y["scale"] = {"zero": False}
    if series := {point["series"] for point in points if "series" in point}:
        order = None if len(axes.y) > 1 else "ascending"
        colors = {"scheme": "tableau10" if len(series) <= 10 else "tableau20"}
        by_series = {"field": "series", "type": "nominal", "sort": order}
        encoding["color"] = by_series | {"title": single_line(axes.color), "scale": colors}
        if kind == "bar" and not stacked:
            encoding["xOffset"] = by_series
    return encoding


def _format_axis(spec: dict[str, Any], style: NumberFormat) -> None:
    """In d3's formats, `$` stands for whatever the locale puts around a number."""
    digits = f"${',' * style.grouped}.{style.places}{'%' if style.percent else 'f'}"
    spec["encoding"]["y"]["axis"] = {"format": digits}
    around = [style.prefix, style.suffix]
    number = {"decimal": ".", "thousands": ",", "grouping": [3], "currency": around}
    spec["config"] = spec["config"] | {"locale": {"number": number}}


def _lay_down(spec: dict[str, Any], stacked: bool) -> None:
    """Turn bars on their side where their labels would not fit below them. Dates stay across."""
    points, encoding = spec["data"]["values"], spec["encoding"]
    labels = {point["x"] for point in points}
    is_crowded = len(labels) * (max(map(len, labels), default=0) + 1) > LETTERS_ACROSS
    is_sequence = all(
        label[:1].isdigit() and not label.strip("0123456789-:. T+") for label in labels - {NO_VALUE}
    )
    if is_crowded and len(labels) <= MOST_LYING_BARS and not is_sequence:
        turned = {"x": "y", "y": "x", "xOffset": "yOffset"}
        encoding["x"]["axis"] = {"labelLimit": 180}
        spec["encoding"] = {turned.get(channel, channel): value for channel, value in encoding.items()}
        bars = len(labels) if stacked else max(len(labels), len(points) // 2)
        spec |= {"width": CHART_WIDTH - 100, "height": BAR_HEIGHT * min(bars, MOST_LYING_BARS)}
