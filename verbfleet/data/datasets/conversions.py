"""Between datasets and records, where an edge joins the two."""

import json
from pathlib import Path
from typing import Any

import polars as pl

from verbfleet.data.datasets.database import DATABASE, data_errors, read_parquet
from verbfleet.data.datasets.partitions import as_one_file
from verbfleet.data.datasets.storage import write_dataset
from verbfleet.data.datasets.values import Dataset
from verbfleet.data.formats.parquet_files import read_parquet_records
from verbfleet.data.ports import from_json
from verbfleet.data.records.spelling import as_text
from verbfleet.data.records.values import JSON_CELLS, MIXED_NUMBERS, Records, column_parts
from verbfleet.data.steps import StepFailure, note

TOO_LARGE = (
    "A records port holds its rows in memory (VERBFLEET_MAX_INPUT_BYTES); sum or filter them in SQL first"
)


def as_records(dataset: Dataset) -> Records:
    """Its cells are spelled as those of any Parquet file."""
    database = DATABASE.get()
    dataset = as_one_file(dataset)
    path, limit = Path(dataset.paths[0]), database.records_bytes
    if path.stat().st_size > limit or dataset.rows * len(dataset.columns) > limit:
        raise StepFailure(f"its input has {dataset.rows:,} rows, over {limit:,} bytes. {TOO_LARGE}")
    return read_parquet_records(path.read_bytes(), max_bytes=limit, head=None)


def as_dataset(rows: Records | Dataset | dict[str, Any]) -> Dataset:
    """From records or a `table`. Text stays text, even where it spells dates."""
    if isinstance(rows, dict):
        records: Records = from_json(rows["rows"], "records")
        empty = pl.Series([None] * records.height, dtype=pl.String)
        rows = Records({name: records.columns.get(name, empty) for name in rows["columns"]}, records.height)
    # Not `isinstance`: in a proof, the value is of the worker's class and this code the emitted module's.
    if hasattr(rows, "paths"):
        return rows  # type: ignore[return-value]
    assert not isinstance(rows, Dataset)
    if not rows.columns:
        raise StepFailure("its input has no columns, and a table needs one")
    database, cells, columns = DATABASE.get(), [], []
    for place, (name, column) in enumerate(rows.columns.items(), 1):
        plain, cast = _plain_column(name, column)
        columns.append(plain.alias(str(place)))
        cells.append(f"#{place}{cast}")
    path = Path(database.new_path())
    try:
        with path.open("wb") as file:
            pl.DataFrame(columns).write_parquet(file, compression="lz4", statistics=False)
        with data_errors():
            select = f"SELECT {', '.join(cells)} FROM {read_parquet([str(path)])}"
            return write_dataset(database, select, names=[name or "column" for name in rows.columns])
    finally:
        path.unlink(missing_ok=True)


def _plain_column(name: str, column: pl.Series) -> tuple[pl.Series, str]:
    """A column of one type, and the cast that gives it its type in SQL."""
    if column.dtype == MIXED_NUMBERS:
        return column_parts(column)[0], ""
    if column.dtype != JSON_CELLS:
        return column, ""
    texts = column_parts(column)[0].replace("null", None)
    kinds = {type(json.loads(text)) for text in texts.drop_nulls().unique()}
    if kinds & {dict, list}:
        return texts, "::JSON"
    if kinds and kinds <= {int, float, bool} and (bool not in kinds or len(kinds) == 1):
        fits = kinds == {int} and texts.cast(pl.Int64, strict=False).null_count() == texts.null_count()
        return (
            texts,
            "::BOOLEAN"
            if bool in kinds
            else "::DOUBLE"
            if float in kinds
            else "::BIGINT"
            if fits
            else "::HUGEINT",
        )
    if len(kinds) > 1:
        note(f"The column {name!r} holds cells of several types, so SQL gets it as text.")
    return as_text(column), ""
