"""How two datasets differ: in their schemas, and in the rows added, removed and changed."""

import re
from collections.abc import Sequence
from typing import Any

from verbfleet.data.datasets.database import Database, select_from
from verbfleet.data.datasets.pages import json_rows
from verbfleet.data.datasets.values import Dataset, identifier
from verbfleet.data.records.columns import describe_unknown
from verbfleet.data.steps import StepFailure

SHOWN_ROWS = 5
NUMBER_TYPE = r"[A-Z]*INT(EGER)?|DECIMAL\(\d+,\d+\)|DOUBLE|FLOAT"


def compare_datasets(database: Database, old: Dataset, new: Dataset, keys: Sequence[str]) -> dict[str, Any]:
    """Rows are compared on the columns that both have. Without keys, a changed row is removed and added."""
    before, after = dict(old.columns), dict(new.columns)
    schema = {
        "columns_added": {name: kind for name, kind in after.items() if name not in before},
        "columns_removed": {name: kind for name, kind in before.items() if name not in after},
        "columns_retyped": {n: [before[n], kind] for n, kind in after.items() if before.get(n, kind) != kind},
    }
    shared = Dataset(tuple((n, _common_type(before[n], kind)) for n, kind in after.items() if n in before), 0)
    if unknown := next((key for key in keys if key not in shared.names), None):
        raise StepFailure(
            f"a key must be a column of both sides, and {describe_unknown(unknown, shared.names, 'column')}"
        )
    if not shared.columns:
        return {
            **schema,
            "rows_added": new.rows,
            "rows_removed": old.rows,
            "rows_changed": 0,
            "same_order": False,
        }
    cells = ", ".join(f"{identifier(name)}::{kind} AS {identifier(name)}" for name, kind in shared.columns)
    for side, dataset in (("old", old), ("new", new)):
        database.create_view(f"compared {side}", f"SELECT {cells} FROM ({select_from(dataset)})")
    found: dict[str, Any] = {**schema, "keys": list(keys), "rows_changed": 0}
    if keys:
        found |= _changed(database, shared, keys)
    for what, ours, theirs in (("added", "new", "old"), ("removed", "old", "new")):
        rows = f'FROM "compared {ours}" '
        rows += (
            f'a ANTI JOIN "compared {theirs}" b ON {_equal(keys)}'
            if keys
            else f'EXCEPT ALL FROM "compared {theirs}"'
        )
        [(count,)] = database.fetch(f"SELECT count(*) FROM ({rows})")
        sample = (
            json_rows(database, shared, f"FROM ({rows} ORDER BY ALL LIMIT {SHOWN_ROWS})") if count else []
        )
        found |= {f"rows_{what}": count, what: sample}
    is_same = not (found["rows_added"] or found["rows_removed"] or found["rows_changed"])
    pairs = '"compared old" a POSITIONAL JOIN "compared new" b'
    in_step = f"SELECT count(*) FROM {pairs} WHERE NOT ({_equal(shared.names)})"
    return {**found, "same_order": is_same and not database.fetch(in_step)[0][0]}


def _changed(database: Database, shared: Dataset, keys: Sequence[str]) -> dict[str, Any]:
    key_list = ", ".join(map(identifier, keys))
    for side, name in (("old", "baseline"), ("new", "variant")):
        if database.fetch(f'SELECT 1 FROM "compared {side}" GROUP BY {key_list} HAVING count(*) > 1 LIMIT 1'):
            raise StepFailure(
                f"the key {', '.join(keys)} repeats in the {name}; name columns that identify a row"
            )
    pairs = (
        f'FROM "compared old" a JOIN "compared new" b ON {_equal(keys)} WHERE NOT ({_equal(shared.names)})'
    )
    tallies = ", ".join(f"count(*) FILTER (NOT ({_equal([name])}))" for name in shared.names)
    [(count, *by_column)] = database.fetch(f"SELECT count(*), {tallies} {pairs}")
    order = ", ".join(f"a.{identifier(key)}" for key in keys)
    sides = [
        json_rows(database, shared, f"FROM (SELECT {s}.* {pairs} ORDER BY {order} LIMIT {SHOWN_ROWS})")
        for s in "ab"
    ]
    changed = [
        {
            "key": {key: a[key] for key in keys},
            "baseline": {name: a[name] for name in a if a[name] != b[name]},
            "variant": {name: b[name] for name in a if a[name] != b[name]},
        }
        for a, b in zip(*sides, strict=True)
    ]
    cells = {name: tally for name, tally in zip(shared.names, by_column, strict=True) if tally}
    return {"rows_changed": count, "cells_changed": cells, "changed": changed}


def _equal(names: Sequence[str]) -> str:
    return " AND ".join(f"a.{identifier(name)} IS NOT DISTINCT FROM b.{identifier(name)}" for name in names)


def _common_type(old: str, new: str) -> str:
    """One in which 1.50 equals 1.5, and no cell fails to convert."""
    if old == new:
        return new
    if not all(re.fullmatch(NUMBER_TYPE, kind) for kind in (old, new)):
        return "VARCHAR"
    scale = max(int(found[1]) if (found := re.search(r",(\d+)\)", kind)) else 0 for kind in (old, new))
    return "DOUBLE" if {old, new} & {"DOUBLE", "FLOAT"} else f"DECIMAL(38,{scale})"
