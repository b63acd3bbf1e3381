"""One page of an output. However large the output is, little of it is read."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from verbfleet.interfaces.client.charts import describe_chart, is_chart, split_report
from verbfleet.interfaces.client.outputs import Outputs
from verbfleet.interfaces.client.transport import Transport
from verbfleet.interfaces.exports.wording import NUMBER_TYPE, typed_text
from verbfleet.schemas.outputs import StoredPort

MAX_PARSED_BYTES = 8 << 20
"""Rows are stored in parts, and any other value whole. One larger than this is paged as raw JSON."""
MAX_RENDERED_BYTES = 256 << 10
CHARACTERS_PER_ROW = 200
MAX_COLUMNS = 200


@dataclass(frozen=True)
class Preview:
    name: str
    stored: StoredPort
    kind: str
    """`rows`, `metrics`, `markdown`, `chart` or `text`."""
    content: Any
    total: int = 0
    """How many rows or characters there are to page through, `size` at a time."""
    size: int = 1
    page: int = 1
    columns: list[str] = field(default_factory=list)
    columns_left_out: int = 0
    job_id: str = ""
    chart: str = ""
    """Says what the output's chart shows, if it has one. A report's `content` is what stands around it."""

    @property
    def pages(self) -> int:
        return max(1, math.ceil(self.total / self.size))

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.size

    @property
    def numeric_columns(self) -> list[bool]:
        if self.stored.port_type == "dataset":
            kinds = self.stored.types
            return [bool(re.fullmatch(NUMBER_TYPE, kinds[name])) for name in self.columns]
        columns = zip(*self.content, strict=True)
        return [all(type(cell) in (int, float) or cell is None for cell in cells) for cells in columns]


def preview(transport: Transport, outputs: Outputs, name: str, page: int, rows: int) -> Preview:
    """A page past either end gives the nearest one."""
    stored = outputs.port(name)
    characters = rows * CHARACTERS_PER_ROW

    def locate(total: int, size: int) -> tuple[int, int]:
        number = min(max(page, 1), max(1, math.ceil(total / size)))
        return number, (number - 1) * size

    def of_rows(found: list[Any], columns: list[str], total: int, number: int) -> Preview:
        shown = columns[:MAX_COLUMNS]
        kinds = stored.types
        cells = [[_exact(row.get(column), kinds.get(column, "")) for column in shown] for row in found]
        return Preview(name, stored, "rows", cells, total, rows, number, shown, len(columns) - len(shown))

    if stored.rows is not None:
        number, offset = locate(stored.rows, rows)
        found = outputs.page(name, offset, rows)
        if stored.port_type == "series":
            return of_rows([{"value": value} for value in found], ["value"], stored.rows, number)
        return of_rows(found, stored.columns or [], stored.rows, number)
    if stored.size > MAX_PARSED_BYTES:
        number, offset = locate(stored.size, characters)
        text = _window(transport.blob(stored.parts[0].pin), offset, characters)
        return Preview(name, stored, "text", text, stored.size, characters, number)

    value = outputs.value(name)
    if stored.port_type == "table":
        number, offset = locate(len(value["rows"]), rows)
        return of_rows(value["rows"][offset : offset + rows], value["columns"], len(value["rows"]), number)
    if stored.port_type == "json" and is_chart(value):
        return Preview(name, stored, "chart", None, job_id=outputs.job_id, chart=describe_chart(value))
    if stored.port_type == "artifact":
        before, chart, after = split_report(value)
        if len((before + after).encode()) <= MAX_RENDERED_BYTES:
            words = describe_chart(chart) if chart else ""
            return Preview(name, stored, "markdown", (before, after), job_id=outputs.job_id, chart=words)
    if stored.port_type == "metrics" and stored.size <= MAX_RENDERED_BYTES:
        return Preview(name, stored, "metrics", value)
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    number, offset = locate(len(text), characters)
    return Preview(name, stored, "text", text[offset : offset + characters], len(text), characters, number)


def _exact(cell: Any, sql_type: str) -> Any:
    return typed_text(cell, sql_type) if type(cell) is float and sql_type.startswith("DECIMAL") else cell


def _window(chunks: Iterator[bytes], offset: int, size: int) -> str:
    """Bytes of the value's JSON. A character that straddles two pages goes with the first."""
    found, seen = b"", 0
    for chunk in chunks:
        found += chunk[max(offset - seen, 0) : max(offset + size + 3 - seen, 0)]
        seen += len(chunk)
        if seen >= offset + size + 3:
            break
    end = size
    while end < len(found) and found[end] & 0xC0 == 0x80:
        end += 1
    return found[:end].decode(errors="ignore")
