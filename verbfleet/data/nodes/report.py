"""A report of a dataset."""

import re
from typing import Any

from verbfleet.data.datasets.database import DATABASE, data_errors
from verbfleet.data.datasets.pages import read_page
from verbfleet.data.datasets.profile import NUMBER_KIND
from verbfleet.data.datasets.values import Dataset
from verbfleet.data.markup import markdown_text
from verbfleet.data.nodes.declare import SelfTest, node
from verbfleet.data.nodes.format import NUMBER_FORMATS_PARAM, markdown_facts, markdown_table
from verbfleet.data.number_formats import NumberFormat, formats_by_name, formatted
from verbfleet.data.ports import Outputs
from verbfleet.data.records.values import json_text
from verbfleet.data.steps import StepFailure
from verbfleet.schemas.contract import Param, Port


@node(
    "format.report",
    inputs=[
        Port("rows", "dataset", "The rows to show."),
        Port("chart", "json", "A chart from `format.chart`, to show above them.", required=False),
        Port("metrics", "metrics", "Figures to list first.", required=False),
    ],
    outputs=[Port("report_md", "artifact", "The report, in GitHub's Markdown.")],
    params=[
        Param("title", "str", "The report's heading.", "Report"),
        Param("text", "str", "A paragraph to put below the heading.", ""),
        Param("max_rows", "int", "The most rows to show.", 50, min_value=1, max_value=1000),
        NUMBER_FORMATS_PARAM,
    ],
    tests=[
        SelfTest(
            "formats numbers, and says that rows are left out",
            {"rows": "shop,sold,share\na,1234.50,0.1235\nb,2,0.5\n"},
            {
                "report_md": "# Report\n\n| shop | sold | share |\n|---|--:|--:|\n| a | 1234.50 | 12.4% |\n\n"
                "These are the first 1 of 2 rows.\n"
            },
            {"max_rows": 1, "number_formats": {"share": "0.0%"}},
        )
    ],
)
def dataset_report(
    rows: Dataset,
    chart: Any = None,
    metrics: dict[str, Any] | None = None,
    *,
    title: str,
    text: str,
    max_rows: int,
    number_formats: dict[str, str],
) -> Outputs:
    """Write a Markdown report of a query's rows, with a chart above them.

    A decimal keeps its places, unless `number_formats` names its column. The chart stands in the Markdown as
    a `vega-lite` code block, which the console and `--out` draw.
    """
    if chart is not None and not (isinstance(chart, dict) and "/vega-lite/" in str(chart.get("$schema"))):
        raise StepFailure("the input `chart` is no chart; wire it from a format.chart step")
    formats = {
        name: NumberFormat("", False, int(decimal[1]), "", "")
        for name, kind in rows.columns
        if (decimal := re.fullmatch(r"DECIMAL\(\d+,(\d+)\)", kind))
    }
    chosen = formats_by_name(number_formats, [*rows.names, *(metrics or ())])
    with data_errors():
        shown = read_page(DATABASE.get(), rows, 0, max_rows)
    numbers = [name for name, kind in rows.columns if NUMBER_KIND.fullmatch(kind)]
    blocks = [
        f"# {markdown_text(title)}",
        markdown_text(text),
        markdown_facts(formatted(metrics or {}, chosen)),
        f"```vega-lite\n{json_text(chart)}\n```" if chart else "",
        markdown_table(rows.names, shown, formats | chosen, numbers),
        f"These are the first {max_rows:,} of {rows.rows:,} rows." if rows.rows > max_rows else "",
    ]
    return {"report_md": "\n\n".join(filter(None, blocks)) + "\n"}
