"""Presenting results."""

from collections.abc import Container, Iterable, Mapping
from typing import Any

from verbfleet.data.markup import display_text, markdown_code, markdown_text, single_line
from verbfleet.data.nodes.declare import SelfTest, node
from verbfleet.data.number_formats import NumberFormat, formats_by_name, formatted
from verbfleet.data.ports import Outputs
from verbfleet.data.records.columns import column_of, named_columns, slice_rows
from verbfleet.data.records.values import Records, records_to_rows
from verbfleet.data.steps import note
from verbfleet.schemas.contract import Param, Port

NUMBER_FORMATS_PARAM = Param(
    "number_formats",
    "str_map",
    "How to write numbers, by column or metric, as a spreadsheet does: `#,##0.00`, `0.0%`, `$#,##0`.",
    {},
)


@node(
    "format.markdown_report",
    inputs=[
        Port("summary_table", "table", "The table to show."),
        Port("headline_metrics", "metrics", "The figures to list above it."),
        Port("extra_context", "json", "An object to list between them.", required=False),
    ],
    outputs=[
        Port("report_md", "artifact", "The report, in GitHub's Markdown."),
        Port(
            "digest_line", "text", "The title, the number of rows shown and the metrics, on one plain line."
        ),
    ],
    params=[
        Param("title", "str", "The report's heading.", "Pipeline Report"),
        Param("max_rows", "int", "The most table rows to show.", 20, min_value=1, max_value=200),
        NUMBER_FORMATS_PARAM,
    ],
    tests=[
        SelfTest(
            "keeps text as text, and null as an empty cell",
            {
                "summary_table": {"columns": ["name", "n"], "rows": [{"name": "<b>a|b", "n": None}]},
                "headline_metrics": {"pass_rate": 0.5, "count": 2},
            },
            {
                "report_md": "# Week\n\n## Headline Metrics\n\n- **count**: `2`\n- **pass_rate**: `0.5`\n\n"
                "## Summary Table\n\n| name | n |\n|---|---|\n| &lt;b&gt;a\\|b |  |\n",
                "digest_line": "Week: 1 group(s) [count=2, pass_rate=0.5]",
            },
            {"title": "Week"},
        )
    ],
)
def markdown_report(
    summary_table: dict[str, Any],
    headline_metrics: dict[str, Any],
    extra_context: Any = None,
    *,
    title: str,
    max_rows: int,
    number_formats: dict[str, str],
) -> Outputs:
    """Write a Markdown report from a table and some metrics.

    Metrics and context are listed by key; the context only if it is an object with something in it. Rows past
    `max_rows` are left out, with a note. Pipes, line breaks, HTML and link syntax in the data are escaped, so
    they show as typed.
    """
    columns, shown = summary_table["columns"], summary_table["rows"][:max_rows]
    if len(shown) < len(summary_table["rows"]):
        note(f"The report shows the first {max_rows} of {len(summary_table['rows']):,} rows (max_rows).")
    context = extra_context if isinstance(extra_context, dict) else {}
    formats = formats_by_name(number_formats, [*columns, *headline_metrics, *context])
    headline_metrics = formatted(headline_metrics, formats)
    blocks = [f"# {markdown_text(title)}", "## Headline Metrics", markdown_facts(headline_metrics)]
    if context:
        blocks += ["## Decision Context", markdown_facts(formatted(context, formats))]
    blocks += ["## Summary Table", markdown_table(columns, shown, formats, formats)]
    figures = ", ".join(f"{key}={display_text(headline_metrics[key])}" for key in sorted(headline_metrics))
    return {
        "report_md": "\n\n".join(block for block in blocks if block) + "\n",
        "digest_line": single_line(f"{title}: {len(shown)} group(s) [{figures}]"),
    }


def markdown_facts(facts: dict[str, Any]) -> str:
    return "\n".join(
        f"- **{markdown_text(key)}**: {markdown_code(display_text(facts[key]))}" for key in sorted(facts)
    )


def markdown_table(
    columns: list[str],
    rows: Iterable[dict[str, Any]],
    formats: Mapping[str, NumberFormat],
    flush_right: Container[str],
) -> str:
    lines = [
        markdown_row(columns),
        "|" + "".join("--:|" if name in flush_right else "---|" for name in columns),
        *(markdown_row(map(formatted(row, formats).get, columns)) for row in rows),
    ]
    return "\n".join(lines) if columns else ""


def markdown_row(cells: Iterable[Any]) -> str:
    return (
        "| " + " | ".join("" if cell is None else markdown_text(display_text(cell)) for cell in cells) + " |"
    )


@node(
    "format.table",
    inputs=[Port("rows", "records", "The rows to show.")],
    outputs=[
        Port("table", "table", "The rows as a table, ready for `format.markdown_report`."),
        Port("table_stats", "metrics", "`row_count`, which counts all the input's rows, and `column_count`."),
    ],
    params=[
        Param("fields", "str_list", "The columns to show, in order; empty for all.", [], format="column"),
        Param("max_rows", "int", "The most rows to take.", 1000, min_value=1, max_value=100_000),
    ],
    tests=[
        SelfTest(
            "orders the columns and gives every row each of them",
            {"rows": [{"a": 1, "b": 2, "c": 3}, {"a": 4}]},
            {
                "table": {"columns": ["b", "a"], "rows": [{"b": 2, "a": 1}, {"b": None, "a": 4}]},
                "table_stats": {"row_count": 2, "column_count": 2},
            },
            {"fields": ["b", "a"]},
        )
    ],
)
def records_table(rows: Records, *, fields: list[str], max_rows: int) -> Outputs:
    """Turn records into a table, for a report.

    Rows past `max_rows` are left out, with a note. An absent key becomes null.
    """
    if rows.height > max_rows:
        note(f"The table holds the first {max_rows:,} of {rows.height:,} rows (max_rows).")
    head = slice_rows(rows, 0, max_rows)
    columns = named_columns((field, column_of(head, field)) for field in fields or head.columns)
    table_rows = [
        {name: row.get(name) for name in columns} for row in records_to_rows(Records(columns, head.height))
    ]
    stats = {"row_count": rows.height, "column_count": len(columns)}
    return {"table": {"columns": list(columns), "rows": table_rows}, "table_stats": stats}
