"""Tools that answer a question about a file with no recipe to write. Each is a run, with a receipt."""

from typing import Annotated, Any, Literal

from pydantic import Field

from verbfleet.interfaces.client.charts import describe_chart
from verbfleet.interfaces.client.outputs import Outputs
from verbfleet.interfaces.client.transport import Transport
from verbfleet.interfaces.mcp.base import Started, Tool, Waits
from verbfleet.interfaces.mcp.files import upload_path
from verbfleet.interfaces.mcp.runs import notes_of, short_cell
from verbfleet.schemas.base import Document, clip
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import PREVIEW_LABELS, Job

SAMPLE_ROWS = 3
DESCRIBING = {
    "recipe_id": "describe-input",
    "title": "Describe an input",
    "goal": "Find the columns of an input, and what they hold.",
    "steps": [
        {"step_id": "sample", "sql": f"select * from input limit {SAMPLE_ROWS}"},
        {"step_id": "profile", "node_id": "agg.profile"},
    ],
}


class DescribeInput(Tool, Waits):
    """What a table holds: its number of rows, a few of them, and each column's type, nulls, range and most
    common values. Call this before writing a query.
    """

    tool_name = "describe-input"

    input: JsonObject
    """The `input` that an upload gave, or {"$source": CONNECTION, "query": SQL}."""

    def call(self, transport: Transport) -> Started:
        return _describe(transport, self.input, self.wait_seconds)


class DescribeFile(Tool, Waits):
    """Store a file from this machine and see what it holds: its number of rows, a few of them, and each
    column's type, nulls, range and most common values. The result's `input` stands for it from then on.
    CSV, JSON, JSON Lines, Parquet and xlsx are read, gzipped or not.
    """

    tool_name = "describe-file"
    read_only = False

    path: str
    """An absolute path."""

    def call(self, transport: Transport) -> Started:
        return _describe(transport, upload_path(transport, self.path)["input"], self.wait_seconds)


class Chart(Document):
    kind: Literal["bar", "line", "scatter", "histogram"] = "bar"
    x: str = ""
    """A column of the result. Unset, the first."""
    y: str | list[str] = Field(default_factory=list)
    """Columns of numbers. Unset, the first."""
    color: str = ""
    """A column whose values each get a colour."""
    title: str = ""
    y_format: str = ""
    """Such as $#,##0 or 0.0%."""


class Query(Tool, Waits):
    """Run one read-only SQL query, in DuckDB's dialect, and get its first rows. With `chart`, the whole
    result is also drawn: preview-output shows the picture, and its name is `chart.chart`.
    """

    tool_name = "query"

    sql: str
    inputs: JsonObject = Field(default_factory=dict)
    """For each table that the query names, an `input`."""
    params: JsonObject = Field(default_factory=dict)
    """A value for each `$name` in the query."""
    chart: Chart | None = None
    limit: Annotated[int, Field(ge=0, le=200)] = 20
    """The most rows to show. preview-output reads the rest, under the name `query.rows`."""

    def call(self, transport: Transport) -> Started:
        steps: list[JsonObject] = [{"step_id": "query", "sql": self.sql, "params": self.params}]
        outputs = ["query.rows"]
        if self.chart:
            y = [self.chart.y] if isinstance(self.chart.y, str) else self.chart.y
            params = self.chart.to_json() | {"y": list(filter(None, y))}
            steps.append(
                {"step_id": "chart", "node_id": "format.chart", "in": {"rows": outputs[0]}, "params": params}
            )
            outputs.append("chart.chart")
        title = clip(" ".join(((self.chart and self.chart.title) or self.sql).split()), 120) or "A query"
        recipe = {"recipe_id": "query", "title": title, "goal": title, "steps": steps, "outputs": outputs}
        job = transport.submit(
            "run-recipe", {"recipe": recipe, "inputs": self.inputs, "meta": {"labels": PREVIEW_LABELS}}
        )
        return Started(job, self.wait_seconds, lambda done: self._answer(done, transport))

    def _answer(self, job: Job, transport: Transport) -> JsonObject:
        outputs = Outputs(job, transport)
        port = outputs.port("query.rows")
        found = {
            "job_id": job.id,
            "columns": port.types,
            "rows": [list(row.values()) for row in outputs.page("query.rows", 0, self.limit)],
            "row_count": port.rows,
            **notes_of(job),
            "receipt_sha256": (job.result or {})["receipt_sha256"],
        }
        chart = self.chart and outputs.chart("chart.chart")
        return found | ({"chart": {"name": "chart.chart", "shows": describe_chart(chart)}} if chart else {})


def _describe(transport: Transport, given: JsonObject, wait_seconds: float) -> Started:
    def view(job: Job) -> JsonObject:
        outputs = Outputs(job, transport)
        profile, sample = outputs.value("profile.profile"), outputs.page("sample.rows", 0, SAMPLE_ROWS)
        return {
            "input": given,
            "row_count": profile["rows"],
            "columns": {column["name"]: _in_brief(column) for column in profile["columns"]},
            "sample": [list(map(short_cell, row.values())) for row in sample],
            **notes_of(job),
        }

    inputs = {"sample.input": given, "profile.rows": given}
    return Started(
        transport.submit(
            "run-recipe", {"recipe": DESCRIBING, "inputs": inputs, "meta": {"labels": PREVIEW_LABELS}}
        ),
        wait_seconds,
        view,
    )


def _in_brief(column: JsonObject) -> JsonObject:
    """`values` has them all, with their counts. Otherwise the range and the number of values say more."""
    found: dict[str, Any] = {"type": column["type"]} | ({"nulls": column["nulls"]} if column["nulls"] else {})
    common = dict(column.get("common", ()))
    if common and len(common) == column["distinct"]:
        return found | {"values": common}
    if column.get("distinct"):
        found["about_distinct" if column["estimated"] else "distinct"] = column["distinct"]
        found["range"] = [column["min"], column["max"]]
    return found | ({"common": common} if common else {})
