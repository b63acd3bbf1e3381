"""Parquet files as records, with each of Parquet's types turned into a JSON one."""

import datetime
import decimal
import io
from typing import Any

import polars as pl

from verbfleet.data.formats.json_files import finite_or_null, require_shallow
from verbfleet.data.records.values import Records, column_from_cells
from verbfleet.data.steps import StepFailure, note

PARQUET_BATCH_ROWS = 20_000


def read_parquet_records(data: bytes, *, max_bytes: int, head: int | None) -> Records:
    try:
        frame = _parquet_frame(data, max_bytes, head)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise StepFailure(f"the Parquet file cannot be read: {str(error).splitlines()[0][:200]}") from None
    columns = {}
    for column in frame.rechunk():
        try:
            columns[column.name] = _parquet_column(column)
        except StepFailure as failure:
            raise StepFailure(f"column {column.name!r}: {failure}") from None
        except (ValueError, OverflowError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
            raise StepFailure(f"column {column.name!r} holds a {column.dtype} that is out of range") from None
    return Records(columns, frame.height)


def _parquet_frame(data: bytes, max_bytes: int, head: int | None) -> pl.DataFrame:
    too_large = StepFailure(f"the Parquet file unpacks to more than the limit of {max_bytes:,} bytes")
    scan = pl.scan_parquet(io.BytesIO(data))
    scan = scan if head is None else scan.head(head)
    schema = scan.collect_schema()
    if scan.select(pl.len()).collect().item() * len(schema) > max_bytes:
        raise too_large
    batches, size = [pl.DataFrame(schema=schema)], 0.0
    for batch in scan.collect_batches(chunk_size=PARQUET_BATCH_ROWS):
        # Repeats of a text share their memory here, but not once they are written out.
        texts = sum(
            column.str.len_bytes().cast(pl.Int64).sum() for column in batch if column.dtype == pl.String
        )
        size += max(batch.estimated_size(), float(texts))
        if size > max_bytes:
            raise too_large
        batches.append(batch)
    return pl.concat(batches)


def _parquet_column(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if dtype in (pl.Boolean, pl.String):
        return column
    if dtype in (pl.Categorical, pl.Enum, pl.Null, pl.Date):
        return column.cast(pl.String)
    if dtype.is_float():
        # Cast through text, a 32-bit 0.1 stays 0.1 and does not become 0.10000000149.
        floats = column if dtype == pl.Float64 else column.cast(pl.String).cast(pl.Float64)
        for special in floats.filter(~floats.is_finite()).unique():
            finite_or_null(special)
        return floats.fill_nan(None)
    if (
        dtype.is_integer()
        and (small := column.cast(pl.Int64, strict=False)).null_count() == column.null_count()
    ):
        return small
    if isinstance(dtype, pl.Datetime):
        return column.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if dtype.time_zone else ""))
    cells = [_parquet_cell(cell) for cell in column.to_list()]
    if dtype.is_nested():
        require_shallow([cells])
    return column_from_cells(cells)


def _parquet_cell(cell: Any) -> Any:
    match cell:
        case dict():
            return {str(_parquet_cell(key)): _parquet_cell(item) for key, item in cell.items()}
        case list():
            return [_parquet_cell(item) for item in cell]
        case float():
            return finite_or_null(cell)
        case decimal.Decimal():
            return _decimal_as_number(cell)
        case datetime.date() | datetime.time():
            return cell.isoformat()
        case datetime.timedelta():
            note("read durations as seconds")
            return cell.total_seconds()
        case bytes():
            try:
                return cell.decode()
            except UnicodeDecodeError:
                raise StepFailure("it holds bytes that are not text; drop or encode the column") from None
    return cell


def _decimal_as_number(cell: decimal.Decimal) -> int | float:
    if cell.as_tuple().exponent == 0:
        return int(cell)
    if decimal.Decimal(repr(float(cell))) != cell:
        note("rounded decimals that have more digits than a float holds (about 16)")
    return float(cell)
