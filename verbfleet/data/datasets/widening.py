"""The one type that holds the values of a column whose type differs between files.

DuckDB's own rule for UNION would round a decimal, or make a float of a 64-bit integer, without a word.
"""

from functools import reduce
from typing import Any

from verbfleet.data.datasets.database import Database
from verbfleet.data.datasets.values import identifier

MOST_DIGITS = 38
INTEGER_DIGITS = {
    "tinyint": 3,
    "smallint": 5,
    "integer": 10,
    "bigint": 19,
    "hugeint": MOST_DIGITS,
    "utinyint": 3,
    "usmallint": 5,
    "uinteger": 10,
    "ubigint": 20,
}
EXACT = {*INTEGER_DIGITS, "decimal"}
LOCAL_TIMES = {"date", "timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"}
ZONED_TIME = "timestamp with time zone"


def widest(database: Database, kinds: list[str]) -> tuple[str, set[str]]:
    """The type, and what becomes of values that it does not hold exactly as they were."""
    losses: set[str] = set()

    def wider(a: Any, b: Any) -> Any:
        return a if str(a) == str(b) else database.connection.sqltype(spelled(a, b))

    def spelled(a: Any, b: Any) -> str:
        ids = {a.id, b.id}
        if ids <= INTEGER_DIGITS.keys():
            return "BIGINT" if max(map(INTEGER_DIGITS.__getitem__, ids)) <= 19 else "HUGEINT"
        if ids <= EXACT:
            whole, scale = map(max, zip(_digits(a), _digits(b), strict=True))
            return f"DECIMAL({min(whole + scale, MOST_DIGITS)}, {scale})"
        if ids <= {*EXACT, "float", "double"}:
            losses.update(["exact numbers become floats"] if ids & EXACT else [])
            return "DOUBLE"
        if ids <= LOCAL_TIMES:
            return "TIMESTAMP_NS" if "timestamp_ns" in ids else "TIMESTAMP"
        if ids <= {*LOCAL_TIMES, ZONED_TIME}:
            losses.add("times without an offset are taken as UTC")
            return "TIMESTAMPTZ"
        if ids == {"list"}:
            return f"{wider(a.children[0][1], b.children[0][1])}[]"
        if ids == {"struct"}:
            fields: dict[str, tuple[str, Any]] = {}
            for name, kind in (*a.children, *b.children):
                first_name, first_kind = fields.get(name.lower(), (name, kind))
                fields[name.lower()] = first_name, wider(first_kind, kind)
            return f"STRUCT({', '.join(f'{identifier(name)} {kind}' for name, kind in fields.values())})"
        losses.update(["its values become text"] if ids - {"varchar", "enum"} else [])
        return "VARCHAR"

    if len(kinds) == 1:
        return kinds[0], losses
    found = reduce(wider, map(database.connection.sqltype, kinds))
    return database.columns_of(f"SELECT NULL::{found}")[0][1], losses


def _digits(kind: Any) -> tuple[int, int]:
    """Before the point and after it."""
    if kind.id != "decimal":
        return INTEGER_DIGITS[kind.id], 0
    precision, scale = (value for _, value in kind.children)
    return precision - scale, scale
