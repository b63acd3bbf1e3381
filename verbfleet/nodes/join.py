"""Bringing two sets of rows together."""

from verbfleet.nodes.declare import SelfTest, node
from verbfleet.runtime.columns import choose_cells, find_column, is_null_or_absent, keep_rows, take_rows
from verbfleet.runtime.keys import positions_in
from verbfleet.runtime.ports import Outputs
from verbfleet.runtime.records import Records
from verbfleet.runtime.vectors import present
from verbfleet.runtime.views import as_keys
from verbfleet.schemas.contract import Param, Port


@node(
    "join.keyed_enrich",
    inputs=[
        Port("left_rows", "records", "The rows to add columns to."),
        Port("right_rows", "records", "The lookup table."),
    ],
    outputs=[
        Port("rows", "records", "The left rows with the lookup's columns."),
        Port("join_stats", "metrics", "`left_count`, `matched_count` and `output_count`."),
    ],
    params=[
        Param("key_field", "str", "The key column of both sides.", required=True, format="column"),
        Param(
            "how",
            "str",
            "`left` keeps unmatched rows; `inner` drops them.",
            "left",
            choices=("left", "inner"),
        ),
        Param("right_prefix", "str", "Put before the names of the lookup's columns.", ""),
    ],
    tests=[
        SelfTest(
            "takes the first match and never matches a null key",
            {
                "left_rows": [{"id": 1}, {"id": None}],
                "right_rows": [{"id": "1", "team": "a"}, {"id": "1", "team": "b"}, {"id": None, "team": "c"}],
            },
            {
                "rows": [{"id": 1, "team": "a"}, {"id": None, "team": None}],
                "join_stats": {"left_count": 2, "matched_count": 1, "output_count": 2},
            },
            {"key_field": "id"},
        )
    ],
)
def keyed_enrich(
    left_rows: Records, right_rows: Records, *, key_field: str, how: str, right_prefix: str
) -> Outputs:
    """Add a lookup table's columns to each row, by a key column that both share.

    Each left row takes the first right row of its key, so rows never multiply. Where a column exists on both
    sides, only the left's null cells are filled. An unmatched row gets nulls, or is dropped by `inner`.
    """
    positions = positions_in(as_keys(left_rows, key_field), as_keys(right_rows, key_field))
    stats = {"left_count": left_rows.height, "matched_count": left_rows.height - positions.null_count()}
    if how == "inner":
        left_rows, positions = keep_rows(left_rows, positions.is_not_null()), present(positions)
    added = take_rows(columns_to_add(right_rows, [key_field], right_prefix), positions)
    columns = dict(left_rows.columns)
    for name, column in added.columns.items():
        own = columns.get(name)
        columns[name] = column if own is None else choose_cells(is_null_or_absent(own), column, own)
    joined = Records(columns, left_rows.height, {**added.blurred, **left_rows.blurred})
    return {"rows": joined, "join_stats": {**stats, "output_count": joined.height}}


def columns_to_add(right_rows: Records, key_fields: list[str], prefix: str) -> Records:
    keys = {find_column(right_rows, field) for field in key_fields}
    return Records(
        {prefix + name: column for name, column in right_rows.columns.items() if name not in keys},
        right_rows.height,
        {prefix + name: example for name, example in right_rows.blurred.items() if name not in keys},
    )
