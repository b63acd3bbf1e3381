"""Finds the charts in a run's outputs, and draws them as SVG or PNG."""

import json
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

from verbfleet.errors import Refusal
from verbfleet.schemas.canonical import JsonObject

PictureFormat = Literal["svg", "png"]

MAX_CHART_BYTES = 4 << 20
DRAW_SECONDS = 60
FENCE = re.compile(r"^```vega-lite\n(.*)\n```$", re.MULTILINE)
MARKS = ("bar", "line", "circle")
KEYS = frozenset(
    {
        *("$schema", "width", "height", "title", "text", "subtitle", "mark", "type", "point", "opacity"),
        *("encoding", "x", "x2", "y", "xOffset", "yOffset", "color", "field", "sort", "bin", "binned"),
        *("scale", "zero", "nice", "scheme", "axis", "format", "tickMinStep", "labelAngle", "labelLimit"),
        *("labelOverlap", "config", "aria", "view", "stroke", "anchor", "fontSize", "offset", "gridColor"),
        *("labelFontSize", "titleFontSize", "locale", "number", "decimal", "thousands", "grouping"),
        *("currency", "font", "padding"),
    }
)
"""What `format.chart` writes. Any node can give JSON, and the rest of Vega-Lite can name a file or a URL."""

_PROGRAM = """
import sys, vl_convert
spec, options = sys.stdin.buffer.read().decode(), {"allowed_base_urls": []}
if sys.argv[1] == "svg":
    sys.stdout.buffer.write(vl_convert.vegalite_to_svg(spec, **options).encode())
else:
    sys.stdout.buffer.write(vl_convert.vegalite_to_png(spec, scale=int(sys.argv[2]), **options))
"""
_turns = threading.BoundedSemaphore(2)


def is_chart(value: Any) -> bool:
    if not isinstance(value, dict) or "/vega-lite/" not in str(value.get("$schema")):
        return False
    data, mark, config = (value.get(key) for key in ("data", "mark", "config"))
    return (
        isinstance(data, dict)
        and list(data) == ["values"]
        and isinstance(data["values"], list)
        and isinstance(mark, dict)
        and mark.get("type") in MARKS
        and isinstance(config, dict)
        and config.get("aria") is False
        and all(type(value.get(side)) is int and 0 < value[side] <= 2000 for side in ("width", "height"))
        and KEYS.issuperset(_keys({key: item for key, item in value.items() if key != "data"}))
    )


def split_report(report: str) -> tuple[str, JsonObject | None, str]:
    """A report's Markdown before its chart, the chart, and the Markdown after it."""
    with suppress(ValueError, RecursionError):
        if (fence := FENCE.search(report)) and is_chart(chart := json.loads(fence[1])):
            return report[: fence.start()], chart, report[fence.end() :]
    return report, None, ""


def chart_in(value: Any) -> JsonObject | None:
    """The chart that a value is, or that a report holds."""
    return split_report(value)[1] if isinstance(value, str) else value if is_chart(value) else None


def without_chart(value: Any) -> Any:
    """For where no picture can be shown: a chart is put in words, and any other value stays as it is."""
    if not (chart := chart_in(value)):
        return value
    if not isinstance(value, str):
        return describe_chart(chart)
    before, _, after = split_report(value)
    return f"{before}(A chart stands here.){after}"


def describe_chart(chart: JsonObject) -> str:
    """For whoever cannot see it."""
    with suppress(LookupError, TypeError, AttributeError):
        titles = {
            channel["field"]: channel["title"] for channel in chart["encoding"].values() if "title" in channel
        }
        kind = {"circle": "scatter"}.get(chart["mark"]["type"], chart["mark"]["type"])
        kind = "histogram" if "x2" in chart["encoding"] else f"{kind} chart"
        title = chart.get("title", {}).get("text")
        return f"{f'{title}: a' if title else 'A'} {kind} of {titles['y']} by {titles['x']}"
    return "A chart"


def draw(chart: JsonObject, picture_format: PictureFormat, scale: int = 2) -> bytes:
    """`scale` is a PNG's pixels per point."""
    return _draw(json.dumps(chart).encode(), picture_format, scale)


@lru_cache(maxsize=32)
def _draw(spec: bytes, picture_format: PictureFormat, scale: int) -> bytes:
    """In a process of its own: vl-convert holds the interpreter's lock throughout, and has no time limit."""
    command = [sys.executable, "-P", "-c", _PROGRAM, picture_format, str(scale)]
    try:
        with _turns:
            done = subprocess.run(command, input=spec, capture_output=True, timeout=DRAW_SECONDS)
    except subprocess.TimeoutExpired:
        raise Refusal(f"the chart was not drawn within {DRAW_SECONDS} seconds") from None
    if done.returncode:
        causes = re.findall(r"(?m)^\w*Error: (.+)", done.stderr.decode(errors="replace"))
        raise Refusal(f"the chart could not be drawn: {(causes or ['its renderer stopped'])[-1][:300]}")
    return done.stdout


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _keys(item)
