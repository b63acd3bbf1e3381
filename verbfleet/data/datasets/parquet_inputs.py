"""Where a user's Parquet file, used as it is, would mislead a query."""

import base64
import io
import json
import unicodedata
from pathlib import Path

import polars as pl

from verbfleet.data.datasets.database import Database, select_from
from verbfleet.data.datasets.storage import write_dataset
from verbfleet.data.datasets.values import Dataset, identifier
from verbfleet.data.formats.parquet_files import POLARS_FAULTS, accept_offsets_as_zones
from verbfleet.data.formats.parquet_periods import period_frequency, period_text_sql
from verbfleet.data.formats.typed.sql_text import sql_path
from verbfleet.data.records.cells import INVISIBLE_CHARACTERS, note_invisible
from verbfleet.data.records.columns import quoted
from verbfleet.data.steps import note

LOOKALIKE_ROWS = 20_000
TO_MICROSECONDS = {"s": "* 1000000", "ms": "* 1000", "us": "", "ns": "// 1000"}


def with_arrow_types(database: Database, dataset: Dataset, path: Path) -> Dataset:
    """DuckDB reads Arrow's durations and pandas' periods as bare integers, so such a file is rewritten."""
    metadata = dict(database.fetch(f"SELECT key, value FROM parquet_kv_metadata({sql_path(path)})"))
    if b"ARROW:schema" not in metadata:
        return dataset
    try:
        accept_offsets_as_zones()
        dtypes = pl.read_ipc_stream(io.BytesIO(base64.b64decode(metadata[b"ARROW:schema"]))).dtypes
        described = json.loads(metadata.get(b"pandas", "{}")).get("columns", [])
        pandas_types = {column["field_name"]: column["numpy_type"] for column in described}
    except (*POLARS_FAULTS, KeyError):
        return dataset
    changed = []
    for name, dtype in zip(dataset.names, dtypes, strict=False):
        cell = identifier(name)
        if frequency := period_frequency(dtype):
            changed.append(f"{period_text_sql(cell, frequency)} AS {cell}")
        elif isinstance(dtype, pl.Duration):
            # Polars reports a unit of seconds as milliseconds, which only pandas' own metadata corrects.
            unit = "s" if "[s]" in pandas_types.get(name, "") else dtype.time_unit
            if unit == "ms" and name not in pandas_types:
                note(f"column {quoted(name)} holds durations, as counts of seconds or milliseconds")
            else:
                changed.append(f"to_microseconds({cell} {TO_MICROSECONDS[unit]}) AS {cell}")
    if not changed:
        return dataset
    return write_dataset(database, f"SELECT * REPLACE ({', '.join(changed)}) FROM ({select_from(dataset)})")


def note_lookalike_text(database: Database, dataset: Dataset) -> None:
    """SQL compares text exactly. Only the first rows are looked at, which keeps it quick."""
    names = [name for name, kind in dataset.columns if kind == "VARCHAR"]
    if not names:
        return
    examples = ", ".join(
        f"min({cell}) FILTER (CASE WHEN strlen({cell}) <> length({cell}) THEN "
        f"nfc_normalize({cell}) <> {cell} OR regexp_matches({cell}, '[{INVISIBLE_CHARACTERS}]') END)"
        for cell in map(identifier, names)
    )
    [cells] = database.fetch(f"SELECT {examples} FROM (FROM ({select_from(dataset)}) LIMIT {LOOKALIKE_ROWS})")
    for name, cell in zip(names, cells, strict=True):
        if cell:
            note_invisible(name, pl.Series([cell]))
        if cell and not unicodedata.is_normalized("NFC", cell):
            note(
                f"column {quoted(name)} stores accents apart from their letters, so cells that look the same "
                "may not match; `nfc_normalize(cell)` joins them"
            )
