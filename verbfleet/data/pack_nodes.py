"""Loads and calls a pack's nodes. They get Polars frames where built-in nodes get `Records` and `Dataset`."""

import importlib
import io
import json
import sys
import types
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from verbfleet.data.datasets.database import DATABASE, data_errors, read_parquet
from verbfleet.data.datasets.partitions import as_one_file
from verbfleet.data.datasets.storage import write_dataset
from verbfleet.data.formats.parquet_files import read_parquet_records
from verbfleet.data.nodes.declare import Node
from verbfleet.data.ports import Outputs, from_json, kind_of
from verbfleet.data.records.spelling import as_text
from verbfleet.data.records.values import (
    ABSENT,
    JSON_CELLS,
    MIXED_NUMBERS,
    Records,
    column_cells,
    column_from_cells,
    column_parts,
    json_text,
)
from verbfleet.data.steps import StepFailure, note
from verbfleet.sandbox.pack_code import files_digest
from verbfleet.schemas.canonical import canonical

Types = Mapping[str, str]


def pack_node(
    function: Callable[..., Any], input_types: Types, output_types: Types
) -> Callable[..., Outputs]:
    def call(**arguments: Any) -> Outputs:
        # Copies of JSON values, which the function might change under the steps that share them.
        given = {name: _given(value, input_types.get(name, "json")) for name, value in arguments.items()}
        originals = {
            name: (given[port][name], column)
            for port, value in arguments.items()
            if input_types.get(port) == "records" and value is not None
            for name, column in value.columns.items()
        }
        try:
            returned = function(**given)
            if not isinstance(returned, dict) or set(returned) != set(output_types):
                found = list(returned) if isinstance(returned, dict) else kind_of(returned)
                raise StepFailure(f"the node returned {found}, and declares the outputs {list(output_types)}")
            return {
                port: _taken(returned[port], port, kind, originals) for port, kind in output_types.items()
            }
        except (Exception, SystemExit, pl.exceptions.PanicException) as error:
            # By name: the emitted module has classes of its own, and the pack's code uses verbfleet's.
            if type(error).__name__ in ("MemoryError", "OutOfDisk"):
                raise
            kind = "" if type(error).__name__ == "StepFailure" else f"{type(error).__name__}: "
            raise StepFailure(kind + str(error).partition("\n\nResolved plan")[0]) from None

    return call


def _given(value: Any, port_type: str) -> Any:
    if value is None:
        return None
    if port_type == "dataset":
        # Given a path, Polars would map the file as shared memory, which the sandbox forbids.
        return pl.scan_parquet(Path(as_one_file(value).paths[0]).read_bytes())
    if port_type == "records":
        return pl.DataFrame({name: _plain(name, column) for name, column in value.columns.items()})
    if port_type == "series":
        return _plain("", value)
    return value if isinstance(value, str) else json.loads(json.dumps(value))


def _plain(name: str, column: pl.Series) -> pl.Series:
    """A column of one Polars type."""
    if column.dtype == MIXED_NUMBERS:
        return column_parts(column)[0]
    if column.dtype != JSON_CELLS:
        return column
    cells = [None if cell is ABSENT else cell for cell in column_cells(column)]
    try:
        simple = column_from_cells(cells)
        plain = pl.Series(cells) if simple.dtype == JSON_CELLS else _plain(name, simple)
        if plain.to_list() == cells:
            return plain
    except (TypeError, OverflowError, pl.exceptions.PolarsError):
        pass
    note(f"The column {name!r} holds cells of several types, so the node gets it as text.")
    return as_text(column)


def _taken(
    value: Any, port: str, port_type: str, originals: Mapping[str, tuple[pl.Series, pl.Series]]
) -> Any:
    if port_type == "dataset":
        if not isinstance(value, pl.DataFrame | pl.LazyFrame):
            raise StepFailure(f"output {port!r} is {kind_of(value)}, not a Polars frame")
        return _dataset_of(value.lazy())
    if port_type == "records" and isinstance(value, pl.DataFrame | pl.LazyFrame):
        return _records_of(value.lazy().collect(), originals)
    try:
        plain = value.to_list() if isinstance(value, pl.Series) else value
        plain = json.loads(json.dumps(plain, allow_nan=False, default=_from_numpy))
        json_text(plain).encode()
        return from_json(plain, port_type)
    except (TypeError, ValueError, StepFailure) as error:
        raise StepFailure(f"output {port!r} is not valid: {error}") from None


def _from_numpy(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"it holds {kind_of(value)}, which is not a JSON value")
    return value.tolist()


def _records_of(frame: pl.DataFrame, originals: Mapping[str, tuple[pl.Series, pl.Series]]) -> Records:
    """Cells are spelled as a Parquet file's are. An unchanged column is the very one that went in."""
    same = {
        column.name: originals[column.name][1]
        for column in frame
        if column.name in originals and column.equals(originals[column.name][0], check_dtypes=True)
    }
    if changed := [column for column in frame if column.name not in same]:
        pl.DataFrame(changed).write_parquet(
            file := io.BytesIO(), compression="uncompressed", statistics=False
        )
        same |= read_parquet_records(file.getvalue(), max_bytes=sys.maxsize, head=None).columns
    return Records({name: same[name] for name in frame.columns}, frame.height)


def _dataset_of(frame: pl.LazyFrame) -> Any:
    database, names = DATABASE.get(), frame.collect_schema().names()
    path = Path(database.new_path())
    try:
        with path.open("wb") as file:
            frame.sink_parquet(file, compression="lz4", statistics=False)
        with data_errors():
            return write_dataset(database, f"SELECT * FROM {read_parquet([str(path)])}", names=names)
    finally:
        path.unlink(missing_ok=True)


@cache
def import_nodes(name: str, module: str, root: str, sha256: str) -> dict[str, Node]:
    """The nodes that a pack's module declares or imports, by id.

    The pack's top-level `__init__.py` is not run. It holds the verbs, which may need what a sandbox lacks.
    """
    if files_digest(Path(root)) != sha256:
        raise StepFailure(f"the files of the pack {name} have changed since this worker started; restart it")
    package = sys.modules.setdefault(top := module.partition(".")[0], types.ModuleType(top))
    package.__path__ = [root]
    declared = (getattr(each, "__node__", None) for each in vars(importlib.import_module(module)).values())
    return {node.node_id: node for node in declared if isinstance(node, Node)}


def describe_node(node: Node) -> dict[str, Any]:
    """Its contract, and what went wrong in each self-test that it fails."""
    types = ({port.name: str(port.port_type) for port in ports} for ports in (node.inputs, node.outputs))
    wrapped, failed = replace(node, function=pack_node(node.function, *types)), []
    for test in node.tests:
        try:
            found = canonical(wrapped.call_with_json(test.inputs, test.params))
            if found != canonical(test.expected):
                failed.append(f"{test.name}: it gave {found.decode()[:300]}")
        except StepFailure as failure:
            failed.append(f"{test.name}: {failure}")
    place = f"{node.function.__module__}:{node.function.__name__}"
    return {"contract": node.contract.to_json() | {"function_name": place}, "failed": failed}
