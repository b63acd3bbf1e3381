"""Figures per group of rows."""

from verbfleet.nodes.declare import SelfTest, node
from verbfleet.runtime.columns import quoted
from verbfleet.runtime.groups import per_group
from verbfleet.runtime.ports import Outputs
from verbfleet.runtime.records import Records
from verbfleet.runtime.rounding import r6
from verbfleet.runtime.steps import note
from verbfleet.runtime.vectors import or_else
from verbfleet.runtime.views import as_keys, as_numbers, stats_with_missing
from verbfleet.schemas.contract import Param, Port

NULL_GROUP = "unassigned"


@node(
    "agg.group_summary",
    inputs=[Port("rows", "records", "The rows to summarise.")],
    outputs=[
        Port("summary_table", "table", "`group`, `count`, `sum`, `mean` and `max` for each group."),
        Port("agg_stats", "metrics", "`group_count`, `total_rows`, and `missing_count` if above zero."),
    ],
    params=[
        Param("group_field", "str", "The column to group by.", required=True, format="column"),
        Param("value_field", "str", "The numeric column to summarise.", required=True, format="column"),
    ],
    tests=[
        SelfTest(
            "sums exactly and puts a group with no values last",
            {"rows": [{"k": None, "v": None}, {"k": 7, "v": 1e16}, {"k": 7, "v": 1.0}, {"k": 7, "v": -1e16}]},
            {
                "summary_table": {
                    "columns": ["group", "count", "sum", "mean", "max"],
                    "rows": [
                        {"group": "7", "count": 3, "sum": 1.0, "mean": 0.333333, "max": 1e16},
                        {"group": "unassigned", "count": 1, "sum": None, "mean": None, "max": None},
                    ],
                },
                "agg_stats": {"group_count": 2, "total_rows": 4, "missing_count": 1},
            },
            {"group_field": "k", "value_field": "v"},
        )
    ],
)
def group_summary(rows: Records, *, group_field: str, value_field: str) -> Outputs:
    """Make a table of one column's count, sum, mean and maximum for each group.

    `count` counts rows; the others are over the values that are present, and null if none is. A null key is
    the group `unassigned`. Groups are sorted by mean, highest first, then by name. To go on working with the
    result, or to group by several columns, use `agg.group_by`.
    """
    keys, numbers = as_keys(rows, group_field), as_numbers(rows, value_field)
    if keys.has_nulls() and (keys == NULL_GROUP).any():
        note(f"Rows with no {quoted(group_field)} were counted with those in which it is {NULL_GROUP!r}.")
    keys = or_else(keys, NULL_GROUP)
    measures = {
        "group": (keys, "first"),
        "values": (numbers, "count"),
        "sum": (numbers, "sum"),
        "max": (numbers, "max"),
    }
    groups = per_group([keys], measures)
    table = [
        {
            "group": group,
            "count": count,
            "sum": r6(total) if values else None,
            "mean": r6(total / values) if values else None,
            "max": r6(largest) if values else None,
        }
        for count, group, values, total, largest in zip(
            *(groups[name] for name in ("rows", *measures)), strict=True
        )
    ]
    table.sort(key=lambda row: (row["mean"] is None, -(row["mean"] or 0.0), row["group"]))
    stats = stats_with_missing({"group_count": len(table), "total_rows": rows.height}, numbers.null_count())
    return {
        "summary_table": {"columns": ["group", "count", "sum", "mean", "max"], "rows": table},
        "agg_stats": stats,
    }
