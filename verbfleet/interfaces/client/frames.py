"""Polars, pandas and Arrow tables, to and from Parquet. No such library is needed until it is used."""

import importlib
from pathlib import Path
from typing import Any, Literal

from verbfleet.errors import Misconfigured, Refusal

Library = Literal["polars", "pandas", "pyarrow"]


def is_frame(value: object) -> bool:
    library = type(value).__module__.partition(".")[0]
    kinds = ("DataFrame", "LazyFrame", "Table", "RecordBatch", "RecordBatchReader")
    return library in ("polars", "pandas", "pyarrow") and type(value).__name__ in kinds


def write_frame(frame: Any, path: Path, what: str) -> None:
    library = type(frame).__module__.partition(".")[0]
    try:
        if library == "polars":
            frame.lazy().sink_parquet(path)
        elif library == "pandas":
            _imported("pyarrow")
            # An index with no name only numbers the rows.
            (frame.reset_index() if any(frame.index.names) else frame).to_parquet(path, index=False)
        else:
            _imported("pyarrow.parquet").write_table(_imported("pyarrow").table(frame), path)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise Refusal(f"{what} cannot be written as Parquet: {error}") from None


def read_frame(path: Path, library: Library) -> Any:
    with path.open("rb") as file:
        if library == "polars":
            return _imported("polars").read_parquet(file)
        table = _imported("pyarrow.parquet").read_table(file)
    if library == "pyarrow":
        return table
    # Without these, an integer column that has a null would turn into floats, and lose digits.
    pandas, arrow = _imported("pandas"), _imported("pyarrow")
    gapped = (column.type for column in table.columns if column.null_count)
    nullable = {kind: pandas.ArrowDtype(kind) for kind in gapped if arrow.types.is_integer(kind)}
    return table.to_pandas(types_mapper=nullable.get)


def _imported(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise Misconfigured(f"this needs a library that is not installed: pip install {error.name}") from None
