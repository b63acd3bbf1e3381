"""Port values as the cache holds them: a small description, and content-addressed bytes per column."""

import hashlib
import io
import json
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from verbfleet.runtime.ports import from_json
from verbfleet.runtime.records import COLUMN_TYPES, Records, json_text

INLINE_BYTES = 2048
COMPRESS_FROM_ROWS = 2000

Stored = dict[str, Any]
"""`type`, the digests of its `values`, and `rows`, `names` and `blurred`; or a small value `inline`."""


def columns_of(value: Any, port_type: str) -> list[pl.Series]:
    if port_type == "records":
        return list(value.columns.values())
    return [value] if port_type == "series" else []


def store(value: Any, port_type: str, known: dict[int, str], new: dict[str, bytes]) -> Stored:
    """Describe a value, adding to `new` the bytes of each column whose id is not yet in `known`."""

    def add(data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        new[digest] = data
        return digest

    if port_type not in ("records", "series"):
        data = value.encode() if isinstance(value, str) else json.dumps(value, allow_nan=False).encode()
        if len(data) <= INLINE_BYTES:
            return {"type": port_type, "values": [], "inline": value}
        return {"type": port_type, "values": [add(data)]}
    columns = columns_of(value, port_type)
    for column in columns:
        if id(column) not in known:
            known[id(column)] = add(_arrow_bytes(column))
    stored = {"type": port_type, "values": [known[id(column)] for column in columns]}
    if port_type == "series":
        return {**stored, "rows": len(value)}
    return {**stored, "rows": value.height, "names": list(value.columns), "blurred": dict(value.blurred)}


def restore(stored: Stored, port_type: str, held: Mapping[str, pl.Series], data: Mapping[str, bytes]) -> Any:
    """The value that `store` described. Raises when it is not a sound value of this port type."""
    if stored["type"] != port_type:
        raise ValueError(f"expected {port_type}, found {stored['type']}")
    if "inline" in stored:
        return from_json(stored["inline"], port_type)
    if port_type not in ("records", "series"):
        text = data[stored["values"][0]].decode()
        return from_json(text if port_type in ("text", "artifact") else json.loads(text), port_type)
    columns = [held[d] if d in held else pl.read_ipc_stream(data[d]).to_series() for d in stored["values"]]
    if any(len(column) != stored["rows"] or column.dtype not in COLUMN_TYPES for column in columns):
        raise ValueError("a column has the wrong length or type")
    if port_type == "series":
        return columns[0]
    return Records(dict(zip(stored["names"], columns, strict=True)), stored["rows"], stored["blurred"])


def identical(left: Any, right: Any, port_type: str) -> bool:
    """Whether two values would render to the same bytes, with their columns in the same order."""
    if port_type not in ("records", "series"):
        return bool(left == right if isinstance(left, str) else json_text(left) == json_text(right))
    if port_type == "records" and (left.height != right.height or list(left.columns) != list(right.columns)):
        return False
    return all(
        a is b or (a.dtype == b.dtype and all(x.equals(y) for x, y in zip(_bits(a), _bits(b), strict=True)))
        for a, b in zip(columns_of(left, port_type), columns_of(right, port_type), strict=True)
    )


def _bits(column: pl.Series) -> Iterator[pl.Series]:
    """Floats as their bit patterns, because 0.0 and -0.0 are equal but are spelled differently."""
    for part in column.struct.unnest().get_columns() if column.dtype == pl.Struct else [column]:
        yield part.alias("").reinterpret(dtype=pl.Int64) if part.dtype == pl.Float64 else part


def _arrow_bytes(column: pl.Series) -> bytes:
    buffer = io.BytesIO()
    compress = len(column) >= COMPRESS_FROM_ROWS
    column.to_frame("").write_ipc_stream(buffer, compression="zstd" if compress else "uncompressed")
    return buffer.getvalue()
