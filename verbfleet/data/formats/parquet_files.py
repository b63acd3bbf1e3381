"""Parquet files as records, with each of Parquet's types turned into a JSON one.

Polars reads most columns. DuckDB reads those that Polars cannot, or would change: UUIDs, intervals, variants,
periods, and dates far from today.
"""

import datetime
import decimal
import io
import math
import os
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import polars as pl

from verbfleet.data.formats.json_files import finite_or_null, require_shallow
from verbfleet.data.formats.parquet_periods import period_frequency, period_text_sql
from verbfleet.data.records.spelling import json_texts
from verbfleet.data.records.values import Records, column_from_cells
from verbfleet.data.steps import StepFailure, note

PARQUET_BATCH_ROWS = 20_000
POLARS_FAULTS = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    OSError,
    ValueError,
    OverflowError,
    RuntimeError,
)
CLAMPED_NANOSECONDS = "2262-04-11T23:47:16.854775"
"""What Polars gives for an INT96 timestamp outside 1677 to 2262."""
TYPES_FOR_POLARS = (
    r"BOOLEAN|VARCHAR|U?(TINY|SMALL|BIG)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL[(0-9,)]*|DATE|TIMESTAMP[A-Z_ ]*"
)


def read_parquet_records(data: bytes, *, max_bytes: int, head: int | None) -> Records:
    if len(data) < 12 or not data.endswith(b"PAR1"):
        raise StepFailure("the Parquet file cannot be read: it is cut short, or encrypted")
    accept_offsets_as_zones()
    try:
        schema = dict(pl.scan_parquet(io.BytesIO(data)).collect_schema())
        frame = _read_frame(
            data, [name for name, t in schema.items() if not _needs_duckdb(t)], max_bytes, head
        )
    except POLARS_FAULTS:
        return _read_with_duckdb(data, {}, {}, max_bytes, head)
    columns = _converted(frame)
    if len(columns) < len(schema):
        return _read_with_duckdb(data, schema, columns, max_bytes, head)
    return Records(columns, frame.height)


def accept_offsets_as_zones() -> None:
    """Otherwise Polars panics on an offset such as +05:30, which pandas writes as a time zone."""
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def _needs_duckdb(dtype: pl.DataType) -> bool:
    """Polars gives a UUID or a geometry as bare bytes, and has no decimal past 38 digits."""
    return re.search(r"\bBinary\b|precision=(39|[4-9][0-9])|pandas\.period", str(dtype)) is not None


def _too_large(max_bytes: int) -> StepFailure:
    return StepFailure(f"the Parquet file unpacks to more than the limit of {max_bytes:,} bytes")


def _read_frame(data: bytes, names: list[str], max_bytes: int, head: int | None) -> pl.DataFrame:
    scan = pl.scan_parquet(io.BytesIO(data))
    places = [place for place, name in enumerate(scan.collect_schema()) if name in set(names)]
    scan = (scan if head is None else scan.head(head)).select(pl.nth(places))
    if scan.select(pl.len()).collect().item() * len(names) > max_bytes:
        raise _too_large(max_bytes)
    batches, size = [pl.DataFrame(schema=scan.collect_schema())], 0.0
    for batch in scan.collect_batches(chunk_size=PARQUET_BATCH_ROWS):
        size += max(batch.estimated_size(), sum(map(_text_bytes, batch)))
        if size > max_bytes:
            raise _too_large(max_bytes)
        batches.append(batch)
    return pl.concat(batches).rechunk()


def _text_bytes(column: pl.Series) -> float:
    """Repeats of a text or category share their memory in Polars, but not once they are written out."""
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        lengths = column.str.len_bytes() if column.dtype == pl.String else column.cat.len_bytes()
        return float(lengths.cast(pl.Int64).sum())
    if column.dtype == pl.Struct:
        return sum(map(_text_bytes, column.struct.unnest()))
    if column.dtype in (pl.List, pl.Array):
        return _text_bytes(column.explode())
    return _text_bytes(column.to_physical()) if column.dtype == pl.Map else 0


def _converted(frame: pl.DataFrame) -> dict[str, pl.Series]:
    """The columns that Polars has read faithfully."""
    columns = {}
    for column in frame:
        with suppress(*POLARS_FAULTS):
            converted = _parquet_column(column)
            is_clamped = "'ns'" in str(column.dtype) and (
                json_texts(converted).str.contains(CLAMPED_NANOSECONDS, literal=True).any()
            )
            # Polars reads the time 24:00:00 as null.
            if not is_clamped and not (column.dtype == pl.Time and column.has_nulls()):
                columns[column.name] = converted
    return columns


def _parquet_column(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if dtype in (pl.Boolean, pl.String):
        return column
    if dtype in (pl.Categorical, pl.Enum, pl.Null, pl.Date):
        return column.cast(pl.String)
    if dtype.is_float():
        # Cast through text, a 32-bit 0.1 stays 0.1 and does not become 0.10000000149.
        floats = column if dtype == pl.Float64 else column.cast(pl.String).cast(pl.Float64)
        if not floats.is_infinite().any():
            if floats.is_nan().any():
                finite_or_null(math.nan)
            return floats.fill_nan(None)
        column = floats
    if (
        dtype.is_integer()
        and (small := column.cast(pl.Int64, strict=False)).null_count() == column.null_count()
    ):
        return small
    if isinstance(dtype, pl.Datetime) and not (dtype.time_zone or "").startswith(("+", "-")):
        texts = column.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if dtype.time_zone else ""))
        if dtype.time_zone and texts.str.starts_with("+").any():
            raise OverflowError("the zone moves 9999-12-31 into the year 10000")
        return texts
    return _column_of_objects(column.name, column.to_list())


def _read_with_duckdb(
    data: bytes, schema: dict[str, pl.DataType], done: dict[str, pl.Series], max_bytes: int, head: int | None
) -> Records:
    """`done` holds the columns that Polars has read, and `schema` is empty if it could not open the file."""
    import duckdb

    # DuckDB reads bytes through fsspec. It is imported here so that an emitted module declares it.
    import fsspec  # type: ignore[import-untyped]  # noqa: F401

    try:
        with duckdb.connect(
            config={"threads": 1, "temp_directory": "", "autoload_known_extensions": False}
        ) as database:
            database.execute("SET TimeZone = 'UTC'")
            table = database.read_parquet(io.BytesIO(data))
            table = table if head is None else table.limit(head)
            names = list(schema or table.columns)
            wanted = {
                name: (f"#{n}", str(t))
                for n, (name, t) in enumerate(zip(names, table.types, strict=True), 1)
                if name not in done
            }
            _require_fits(database, table, [cell for cell, _ in wanted.values()], max_bytes)
            columns = dict(done)
            for name, (cell, type_name) in wanted.items():
                if not schema and re.fullmatch(TYPES_FOR_POLARS, type_name):
                    columns |= _converted(
                        pl.DataFrame(table.project(cell)).to_series().alias(name).to_frame()
                    )
                if name not in columns:
                    rows = table.project(_spelled_sql(cell, type_name, schema.get(name))).fetchall()
                    columns[name] = _column_of_objects(name, [row[0] for row in rows])
    except duckdb.Error as error:
        cause = re.sub(r"^[^:]*: |\s*['\"]?DUCKDB_INTERNAL\S*", "", str(error).splitlines()[0])
        raise StepFailure(f"the Parquet file cannot be read: {cause[:200]}") from None
    return Records({name: columns[name] for name in names}, len(columns[names[0]]))


def _require_fits(database: Any, table: Any, cells: list[str], max_bytes: int) -> None:
    sizes = " + ".join(f"coalesce(strlen({cell}::VARCHAR), 0) + 1" for cell in cells)
    table.project(sizes).create_view("sizes")
    result, size = database.execute("FROM sizes"), 0
    while rows := result.fetchmany(2048):
        if (size := size + sum(row[0] for row in rows)) > max_bytes:
            raise _too_large(max_bytes)


def _spelled_sql(cell: str, type_name: str, dtype: pl.DataType | None) -> str:
    """Text, for the types whose values Python cannot hold, such as an infinite date."""
    if frequency := period_frequency(dtype):
        return period_text_sql(cell, frequency)
    if type_name.startswith("GEOMETRY"):
        return f"{cell}::VARCHAR"
    if re.fullmatch("DATE|TIMESTAMP[A-Z_ ]*", type_name):
        return f"regexp_replace(replace({cell}::VARCHAR, ' ', 'T'), '[+]00$', '+00:00')"
    return f"{cell}::TIME" if type_name == "TIME WITH TIME ZONE" else cell


def _column_of_objects(name: str, cells: list[Any]) -> pl.Series:
    try:
        cells = [_parquet_cell(cell, bytes.decode) for cell in cells]
    except UnicodeDecodeError:
        note(f"spelled the bytes in {name[:60]!r} in hexadecimal, since they are not text")
        cells = [_parquet_cell(cell, bytes.hex) for cell in cells]
    require_shallow([cells])
    return column_from_cells(cells)


def _parquet_cell(cell: Any, spell_bytes: Callable[[bytes], str]) -> Any:
    match cell:
        case dict():
            return {
                str(_parquet_cell(k, spell_bytes)): _parquet_cell(v, spell_bytes) for k, v in cell.items()
            }
        case list() | tuple():
            return [_parquet_cell(item, spell_bytes) for item in cell]
        case float() if math.isinf(cell):
            note("read infinite numbers as the text Infinity or -Infinity, since JSON has no number for them")
            return "Infinity" if cell > 0 else "-Infinity"
        case float():
            return finite_or_null(cell)
        case decimal.Decimal():
            return _decimal_as_number(cell)
        case datetime.date() | datetime.time():
            return cell.isoformat()
        case datetime.timedelta():
            note("read durations as seconds, with any month as 30 days")
            return cell.total_seconds()
        case uuid.UUID():
            return str(cell)
        case bytes():
            return spell_bytes(cell)
    return cell


def _decimal_as_number(cell: decimal.Decimal) -> int | float:
    if cell.as_tuple().exponent == 0:
        return int(cell)
    if decimal.Decimal(repr(float(cell))) != cell:
        note("rounded decimals that have more digits than a float holds (about 16)")
    return float(cell)
