"""Port values as the cache holds them: a small description, and content-addressed bytes per column."""

import hashlib
import io
import json
from collections.abc import Mapping
from functools import cache, reduce
from typing import Any, Literal

import polars as pl

from verbfleet.data.ports import from_json
from verbfleet.data.records.selections import Selection, keep_cells
from verbfleet.data.records.series import largest_magnitude
from verbfleet.data.records.values import COLUMN_TYPES, JSON_CELLS, Records, column_parts, json_text
from verbfleet.data.threads import per_column

INLINE_BYTES = 2048
MANY_ROWS = 5000
"""From here on a column is made smaller, and a mask is worth more than a copy of what it keeps."""
NARROW_INTEGERS = {8: pl.Int8, 16: pl.Int16, 32: pl.Int32}

Stored = dict[str, Any]
"""`type` and `values`, with `rows`, `names` and `collisions` for columns; or a small value `inline`.

Each of `values` is the digest of some bytes. A column's may go on with those of masks to filter it by, each
after a space.
"""


def columns_of(value: Any, port_type: str) -> list[pl.Series]:
    if port_type == "records":
        return list(value.columns.values())
    return [value] if port_type == "series" else []


class Storing:
    """Describes one step's outputs. `new` gathers the bytes that no earlier step has given to the cache."""

    def __init__(self, known: dict[int, str], selections: Mapping[int, Selection]) -> None:
        self._known = known
        self._selections = selections
        self.new: dict[str, bytes] = {}

    def describe(self, value: Any, port_type: str) -> Stored:
        if port_type not in ("records", "series"):
            data = value.encode() if isinstance(value, str) else json.dumps(value, allow_nan=False).encode()
            if len(data) <= INLINE_BYTES:
                return {"type": port_type, "values": [], "inline": value}
            return {"type": port_type, "values": [self._add(data)]}
        if port_type == "series":
            return {"type": port_type, "values": [self._column(value)], "rows": len(value)}
        columns = columns_of(value, port_type)
        # New columns are written side by side first. `_column` remembers them, and writes none twice.
        per_column(self._column, [column for column in columns if self._is_new(column)], value.height)
        stored = {"type": port_type, "values": list(map(self._column, columns))}
        return {
            **stored,
            "rows": value.height,
            "names": list(value.columns),
            "collisions": dict(value.collisions),
        }

    def _is_new(self, column: pl.Series) -> bool:
        return id(column) not in self._known and id(column) not in self._selections

    def _column(self, column: pl.Series) -> str:
        if id(column) not in self._known:
            made = self._selections.get(id(column))
            # A small share is stored whole, or reading it back would mean reading all that was left out.
            if made and len(column) >= max(MANY_ROWS, len(made.source) // 8):
                self._known[id(column)] = f"{self._column(made.source)} {self._column(made.mask)}"
            else:
                self._known[id(column)] = self._add(_arrow_bytes(column))
        return self._known[id(column)]

    def _add(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        self.new[digest] = data
        return digest


def restore(stored: Stored, port_type: str, held: Mapping[str, pl.Series], data: Mapping[str, bytes]) -> Any:
    """The value that was described. Raises when it is not a sound value of this port type."""

    @cache
    def read(digest: str) -> pl.Series:
        found = pl.read_ipc_stream(data[digest]).to_series()
        return found.cast(pl.Int64) if found.dtype in NARROW_INTEGERS.values() else found

    def column(value: str) -> pl.Series:
        return held[value] if value in held else reduce(keep_cells, map(read, value.split()))

    if stored["type"] != port_type:
        raise ValueError(f"expected {port_type}, found {stored['type']}")
    if "inline" in stored:
        return from_json(stored["inline"], port_type)
    if port_type not in ("records", "series"):
        text = data[stored["values"][0]].decode()
        return from_json(text if port_type in ("text", "artifact") else json.loads(text), port_type)
    columns = per_column(column, stored["values"], stored["rows"])
    if any(len(column) != stored["rows"] or column.dtype not in COLUMN_TYPES for column in columns):
        raise ValueError("a column has the wrong length or type")
    if port_type == "series":
        return columns[0]
    return Records(dict(zip(stored["names"], columns, strict=True)), stored["rows"], stored["collisions"])


def identical(left: Any, right: Any, port_type: str) -> bool:
    """Whether two values would render to the same bytes, with their columns in the same order."""
    if port_type not in ("records", "series"):
        return bool(left == right if isinstance(left, str) else json_text(left) == json_text(right))
    if port_type == "records" and (left.height != right.height or list(left.columns) != list(right.columns)):
        return False
    pairs = zip(columns_of(left, port_type), columns_of(right, port_type), strict=True)
    return all(a is b or (a.dtype == b.dtype and _same_cells(a, b)) for a, b in pairs)


def _same_cells(left: pl.Series, right: pl.Series) -> bool:
    """Floats are compared by their bits, because 0.0 and -0.0 are equal but render differently."""
    if left.dtype == pl.Struct:
        return all(map(_same_cells, column_parts(left), column_parts(right)))
    if left.dtype == pl.Float64 and (left == 0.0).any():
        left, right = (column.alias("").reinterpret(dtype=pl.Int64) for column in (left, right))
    return left.equals(right)


def _arrow_bytes(column: pl.Series) -> bytes:
    """Compressing numbers takes as long as the step that made them, so it is done where it saves much."""
    if len(column) < MANY_ROWS:
        return _written(column, "uncompressed")
    if column.dtype in (pl.String, JSON_CELLS):
        return _written(column, "lz4")
    if column.dtype == pl.Int64:
        bits = int(largest_magnitude(column)).bit_length()
        column = column.cast(
            next((dtype for size, dtype in NARROW_INTEGERS.items() if bits < size), pl.Int64)
        )
    head = column.head(MANY_ROWS)
    shrinks = len(_written(head, "lz4")) * 4 < len(_written(head, "uncompressed"))
    return _written(column, "lz4" if shrinks else "uncompressed")


def _written(column: pl.Series, compression: Literal["lz4", "uncompressed"]) -> bytes:
    buffer = io.BytesIO()
    column.to_frame("").write_ipc_stream(buffer, compression=compression)
    return buffer.getvalue()
