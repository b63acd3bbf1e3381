"""What each column of a dataset holds. Each figure is over all rows, and the same on any threads."""

import math
import re
from typing import Any

from verbfleet.data.datasets.database import Database, select_from
from verbfleet.data.datasets.values import Dataset, identifier

NUMBER_KIND = re.compile(r"[A-Z]*INT(EGER)?|DECIMAL\(\d+,\d+\)|DOUBLE|FLOAT")
TIME_KIND = re.compile(r"DATE|TIMESTAMP[A-Z_ ]*")
NESTED_KIND = re.compile(r"(STRUCT|MAP|TUPLE|UNION)\(.*|.*\]|JSON|BLOB|VARIANT|GEOMETRY.*", re.DOTALL)
MOST_COLUMNS_PROFILED = 200
MOST_CELLS_COUNTED = 5_000_000
"""In a larger dataset, a column's distinct values are estimated, unless they are few."""
FEW_VALUES, COMMON_VALUES = 12, 5
MOST_GROUPS = 50_000
PROFILE_BINS = 20
LONGEST_VALUE = 80


def profile_dataset(database: Database, dataset: Dataset) -> dict[str, Any]:
    columns = dataset.columns[:MOST_COLUMNS_PROFILED]
    exact = dataset.rows * len(columns) <= MOST_CELLS_COUNTED
    table = f"({select_from(dataset)})"
    return {
        "rows": dataset.rows,
        "columns": [
            {"name": name, "type": kind, **_profile(database, table, identifier(name), kind, exact)}
            for name, kind in columns
        ],
    }


def _profile(database: Database, table: str, cell: str, kind: str, exact: bool) -> dict[str, Any]:
    if NESTED_KIND.fullmatch(kind):
        return {"nulls": database.fetch(f"SELECT count(*) - count({cell}) FROM {table}")[0][0]}
    is_number, is_float = bool(NUMBER_KIND.fullmatch(kind)), kind in ("DOUBLE", "FLOAT")
    has_scale = is_number or bool(TIME_KIND.fullmatch(kind))
    value = f"{cell} + 0" if is_float else cell  # Adding makes 0.0 of -0.0, which ties with it.
    finite = "if(isfinite(v), v, NULL)" if is_float or (has_scale and not is_number) else "v"
    place = "{}::DOUBLE" if is_number else "epoch({})"
    source = f"(SELECT {value} AS v FROM {table})"
    ends = [f"min({finite})", f"max({finite})"]
    measures = [
        "count(*) - count(v)",
        "count(DISTINCT v)" if exact else "least(approx_count_distinct(v), count(v))",
        *(f"left({end}::VARCHAR, {LONGEST_VALUE})" for end in ends),
        *(place.format(end) if has_scale else "NULL" for end in ends),
    ]
    [(nulls, distinct, least, most, low, high)] = database.fetch(
        f"SELECT {', '.join(measures)} FROM {source}"
    )
    found = {"nulls": nulls, "distinct": distinct, "estimated": not exact, "min": least, "max": most}
    if 0 < distinct <= (FEW_VALUES if has_scale else MOST_GROUPS):
        groups = database.fetch(
            f"SELECT left(v::VARCHAR, {LONGEST_VALUE}), count(*) AS n, count(*) OVER () FROM {source} "
            f"WHERE v IS NOT NULL GROUP BY v ORDER BY n DESC, v LIMIT {FEW_VALUES}"
        )
        shown = groups if groups[0][2] <= FEW_VALUES else [g for g in groups[:COMMON_VALUES] if g[1] > 1]
        found |= {"distinct": groups[0][2], "estimated": False, "common": [[v, n] for v, n, _ in shown]}
    if low is not None and 0 < high - low < math.inf and (is_number or "common" not in found):
        unit = 86_400 if kind == "DATE" else 1 if "INT" in kind else 0
        found |= _distribution(database, source, place.format(finite), (low, high), unit, is_number)
    return found


def _distribution(
    database: Database, source: str, number: str, ends: tuple[float, float], unit: int, with_mean: bool
) -> dict[str, Any]:
    """Where values are whole multiples of `unit`, so are the bins: else even counts would look like a comb.

    The mean is summed in whole parts of 2**-52 of the range, since a sum of floats depends on their order.
    """
    low, high = ends
    width, count = (high - low) / PROFILE_BINS, PROFILE_BINS
    if unit:
        width = unit * max(1, (high - low + unit) // unit // PROFILE_BINS)
        count = int((high - low) // width) + 1
    bins = database.fetch(
        f"SELECT least(floor(above / $3), {count - 1})::INTEGER, count(*), "
        f"sum((above / $2 * {2**52})::BIGINT) "
        f"FROM (SELECT {number} - $1 AS above FROM {source}) WHERE above IS NOT NULL GROUP BY 1",
        [low, high - low, width],
    )
    counts = {place: rows for place, rows, _ in bins}
    found: dict[str, Any] = {"histogram": [counts.get(place, 0) for place in range(count)]}
    if with_mean:
        mean = low + (high - low) * (sum(total for *_, total in bins) / sum(counts.values()) / 2**52)
        found["mean"] = round(mean, 12 - math.ceil(math.log10(high - low))) + 0.0
    return found
