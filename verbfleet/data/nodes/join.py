"""Bringing two sets of rows together."""

import polars as pl

from verbfleet.data.nodes.declare import SelfTest, node
from verbfleet.data.ports import Outputs
from verbfleet.data.records.columns import (
    choose_cells,
    column_of,
    counted,
    find_column,
    has_no_data,
    in_one_type,
    is_absent,
    is_null_or_absent,
    keep_rows,
    listed,
    loose_name,
    named_columns,
    take_rows,
    with_column,
)
from verbfleet.data.records.lookups import combined_keys, lookalikes, positions_in
from verbfleet.data.records.series import count_true, drop_nulls, is_present, nulls, repeated
from verbfleet.data.records.values import Records
from verbfleet.data.records.views import as_keys
from verbfleet.data.steps import StepFailure, note
from verbfleet.schemas.contract import Param, Port

MOST_JOINED_ROWS = 50_000_000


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
    positions = first_matches(
        side_keys(left_rows, [key_field], "left_rows"), side_keys(right_rows, [key_field], "right_rows")
    )
    stats = {"left_count": left_rows.height, "matched_count": left_rows.height - positions.null_count()}
    if how == "inner":
        left_rows, positions = keep_rows(left_rows, is_present(positions)), drop_nulls(positions)
    added = take_rows(columns_to_add(right_rows, [key_field], right_prefix), positions)
    columns = dict(left_rows.columns)
    for name, column in added.columns.items():
        if (own := columns.get(name)) is not None:
            column = choose_cells(is_null_or_absent(own) & ~is_absent(column), column, own)
        columns[name] = column
    joined = Records(columns, left_rows.height, {**added.collisions, **left_rows.collisions})
    joined = with_known_columns(joined, left_rows, right_rows)
    return {"rows": joined, "join_stats": {**stats, "output_count": joined.height}}


def with_known_columns(joined: Records, *sides: Records) -> Records:
    """An empty result's columns are unknown if those of a side are."""
    return Records({}, 0) if not joined.height and any(map(has_no_data, sides)) else joined


def side_keys(rows: Records, fields: list[str], port: str) -> pl.Series:
    try:
        return combined_keys([as_keys(rows, field) for field in fields])
    except StepFailure as failure:
        raise type(failure)(f"in {port}, {failure}") from None


def first_matches(left_keys: pl.Series, right_keys: pl.Series) -> pl.Series:
    positions = positions_in(left_keys, right_keys)
    if not positions.has_nulls() or len(right_keys) == 0:
        return positions
    if pair := lookalikes(left_keys.filter(positions.is_null()), right_keys):
        note(f"The keys {pair} look alike but are spelled differently, so they did not match.")
    elif positions.null_count() == len(positions):
        note("No row matched. Keys are compared exactly: letter case and leading zeros count.")
    return positions


def columns_to_add(right_rows: Records, key_fields: list[str], prefix: str) -> Records:
    keys = {find_column(right_rows, field) for field in key_fields}
    return Records(
        {prefix + name: column for name, column in right_rows.columns.items() if name not in keys},
        right_rows.height,
        {prefix + name: example for name, example in right_rows.collisions.items() if name not in keys},
    )


@node(
    "join.on_keys",
    inputs=[
        Port("left_rows", "records", "The rows whose order the result keeps."),
        Port("right_rows", "records", "The rows to match them with."),
    ],
    outputs=[
        Port("rows", "records", "A row for each pair that matches, and the unmatched rows that `how` keeps."),
        Port(
            "join_stats",
            "metrics",
            "`left_count`, `right_count`, `matched_count` (of left rows) and `output_count`.",
        ),
    ],
    params=[
        Param("left_fields", "str_list", "The key columns on the left.", required=True, format="column"),
        Param(
            "right_fields",
            "str_list",
            "The key columns on the right, if their names differ.",
            [],
            format="column",
            one_per="left_fields",
        ),
        Param(
            "how",
            "str",
            "`inner` keeps matches; `left` also unmatched left rows; `full` all rows; "
            "`anti` only unmatched left rows.",
            "left",
            choices=("left", "inner", "full", "anti"),
        ),
        Param("right_prefix", "str", "Put before the names of the right's columns.", ""),
    ],
    tests=[
        SelfTest(
            "gives a row for each match, and keeps both columns of one name",
            {
                "left_rows": [{"buyer": 1, "name": "order"}, {"buyer": None, "name": "gift"}],
                "right_rows": [{"id": "1", "name": "a"}, {"id": "1", "name": "b"}, {"id": None, "name": "c"}],
            },
            {
                "rows": [
                    {"buyer": 1, "name": "order", "name_right": "a"},
                    {"buyer": 1, "name": "order", "name_right": "b"},
                    {"buyer": None, "name": "gift", "name_right": None},
                ],
                "join_stats": {"left_count": 2, "right_count": 3, "matched_count": 1, "output_count": 3},
            },
            {"left_fields": ["buyer"], "right_fields": ["id"]},
        )
    ],
)
def on_keys(
    left_rows: Records,
    right_rows: Records,
    *,
    left_fields: list[str],
    right_fields: list[str],
    how: str,
    right_prefix: str,
) -> Outputs:
    """Join two sets of rows as SQL does, on one or more key columns whose names may differ.

    A left row appears once for each right row that it matches, and a note says when that repeats rows. A null
    key matches nothing. The keys appear once, under their left names; any other right column whose name is
    taken gets the suffix `_right`. `full` puts the unmatched right rows last, and `anti` adds no columns. A
    result of more than 50 million rows is refused.
    """
    right_fields = right_fields or left_fields
    if not left_fields or len(right_fields) != len(left_fields):
        raise StepFailure("left_fields and right_fields must name equally many columns, and at least one")
    left_keys = side_keys(left_rows, left_fields, "left_rows")
    right_keys = side_keys(right_rows, right_fields, "right_rows")
    matched = is_present(first_matches(left_keys, right_keys))
    if how == "anti":
        joined = keep_rows(left_rows, ~matched)
    else:
        left_at, right_at = matching_positions(left_keys, right_keys, matched, how)
        joined = take_rows(left_rows, left_at)
        if left_at.has_nulls():
            right = take_rows(right_rows, right_at)
            for left_field, right_field in zip(left_fields, right_fields, strict=True):
                name = find_column(left_rows, left_field)
                own = joined.columns.get(name, nulls(pl.String, joined.height))
                joined = with_column(
                    joined, name, choose_cells(left_at.is_null(), column_of(right, right_field), own)
                )
        joined = side_by_side(
            joined, take_rows(columns_to_add(right_rows, right_fields, right_prefix), right_at)
        )
    stats = {
        "left_count": left_rows.height,
        "right_count": right_rows.height,
        "matched_count": count_true(matched),
        "output_count": joined.height,
    }
    return {"rows": with_known_columns(joined, left_rows, right_rows), "join_stats": stats}


def matching_positions(
    left_keys: pl.Series, right_keys: pl.Series, matched: pl.Series, how: str
) -> list[pl.Series]:
    """For each row of the result, the position of its left and of its right row."""
    left = left_keys.to_frame("key").with_row_index("left")
    right = right_keys.to_frame("key").with_row_index("right")
    pairs = left.join(right.group_by("key").len(), on="key")["len"].cast(pl.Int64).sum()
    if pairs > MOST_JOINED_ROWS:
        raise StepFailure(
            f"the join would make {pairs:,} rows, and the limit is {MOST_JOINED_ROWS:,}; "
            "keys repeat on both sides, so add a key column or deduplicate one side"
        )
    if extra := int(pairs) - count_true(matched):
        note(
            f"Keys repeat on the right, so the join repeats left rows and makes {counted(extra, 'more row')}."
        )
    joined = left.join(
        right, on="key", how="inner" if how == "inner" else "full" if how == "full" else "left"
    )
    return joined.select("left", "right").sort("left", "right", nulls_last=True).get_columns()


def side_by_side(left: Records, right: Records) -> Records:
    names = {name: f"{name}_right" if name in left.columns else name for name in right.columns}
    columns = named_columns(
        [*left.columns.items(), *zip(names.values(), right.columns.values(), strict=True)]
    )
    return Records(
        columns,
        left.height,
        {**left.collisions, **{names[name]: text for name, text in right.collisions.items()}},
    )


@node(
    "join.stack",
    inputs=[
        Port("top_rows", "records", "The rows to put first."),
        Port("bottom_rows", "records", "The rows to put after them."),
    ],
    outputs=[Port("rows", "records", "The rows of both.")],
    params=[
        Param(
            "source_field",
            "str",
            "A new column that says `top` or `bottom`; empty for none.",
            "",
            format="new_column",
        ),
    ],
    tests=[
        SelfTest(
            "lines up loosely equal names and fills the rest with null",
            {"top_rows": [{"unit price": 1}], "bottom_rows": [{"Unit_Price": 2.5, "note": "x"}]},
            {
                "rows": [
                    {"unit price": 1, "note": None, "from": "top"},
                    {"unit price": 2.5, "note": "x", "from": "bottom"},
                ]
            },
            {"source_field": "from"},
        )
    ],
)
def stack(top_rows: Records, bottom_rows: Records, *, source_field: str) -> Outputs:
    """Put one set of rows under another.

    Columns line up by name, loosely if need be, and take the top's spelling. A column that one side lacks is
    null there, and earns a note. Cells keep their type.
    """
    names = lined_up_names(list(top_rows.columns), list(bottom_rows.columns))
    top, bottom = top_rows.columns, {names[name]: column for name, column in bottom_rows.columns.items()}
    columns = {}
    for name in {**top, **bottom}:
        above = top.get(name, nulls(pl.String, top_rows.height))
        below = bottom.get(name, nulls(pl.String, bottom_rows.height))
        columns[name] = pl.concat(in_one_type([above, below]), rechunk=True)
    lone = [name for name in columns if name not in top or name not in bottom]
    if lone and top_rows.height and bottom_rows.height:
        note(f"Only one side has {listed(lone)}, so the other's rows got null there.")
    collisions = {
        **{names[name]: text for name, text in bottom_rows.collisions.items()},
        **top_rows.collisions,
    }
    rows = Records(columns, top_rows.height + bottom_rows.height, collisions)
    if source_field:
        sides = pl.concat([repeated("top", top_rows.height), repeated("bottom", bottom_rows.height)])
        rows = with_column(rows, source_field, sides)
    return {"rows": rows}


def lined_up_names(top: list[str], bottom: list[str]) -> dict[str, str]:
    """Each bottom column takes the name of the top column that it alone loosely matches, if any."""
    by_loose_name: dict[str, tuple[list[str], list[str]]] = {}
    for side, (names, others) in enumerate([(top, set(bottom)), (bottom, set(top))]):
        for name in names:
            if name not in others:
                by_loose_name.setdefault(loose_name(name), ([], []))[side].append(name)
    pairs = {below[0]: above[0] for above, below in by_loose_name.values() if len(above) == len(below) == 1}
    return {name: pairs.get(name, name) for name in bottom}
