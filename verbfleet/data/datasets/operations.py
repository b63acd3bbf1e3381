"""The executor's requests that need files. Results go back as the names of files in the scratch folder."""

import filecmp
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from verbfleet.data.datasets.conversions import as_dataset, as_records
from verbfleet.data.datasets.database import DATABASE, Database, data_errors
from verbfleet.data.datasets.differences import compare_datasets
from verbfleet.data.datasets.files import read_input
from verbfleet.data.datasets.guard import read_query
from verbfleet.data.datasets.pages import export, read_page
from verbfleet.data.datasets.partitions import FileSchema, as_one_file, empty_columns, merge_schemas
from verbfleet.data.datasets.profile import profile_dataset
from verbfleet.data.datasets.queries import run_query
from verbfleet.data.datasets.values import (
    HEAD_ROWS,
    Dataset,
    InputFile,
    Partition,
    columns_in,
    listed,
    schema_of,
)
from verbfleet.data.nodes.declare import node_function
from verbfleet.data.steps import StepFailure, UnknownColumn, collecting_notes
from verbfleet.sandbox.wire import Frame

Json = dict[str, Any]

MAX_HEAD_BYTES = 16 << 10
CONVERSIONS = {"dataset": as_dataset, "records": as_records}


class DatasetOperations:
    def __init__(self) -> None:
        self._database: Database | None = None
        self._options: Json | None = None
        self._subject: str | None = None
        """The value or step that a failure would be about."""

    @contextmanager
    def _using_database(self, options: Json | None) -> Iterator[None]:
        """The connection lasts for a job. It is made when a query first needs it, if not before."""
        if options and options != self._options:
            self._close_database()
            self._database, self._options = Database(**options), options
        token = DATABASE.set(self._database) if self._database else None
        try:
            yield
        finally:
            if token:
                DATABASE.reset(token)

    def _close_database(self) -> None:
        if self._database:
            self._database.close()

    def _renew_database(self) -> None:
        """Between jobs. Closing and connecting take 70 ms, for which the next job then need not wait."""
        if self._options:
            had_beside = "beside" in vars(self._database)
            self._close_database()
            self._database = Database(**self._options)
            for database in (self._database, *([self._database.beside] if had_beside else [])):
                database.fetch("SELECT 1")

    def do_read_queries(self, texts: list[str]) -> Frame:
        return Frame({"found": [read_query(DATABASE.get().connection, text) for text in texts]})

    def do_read_dataset(self, file: Json) -> Frame:
        with collecting_notes() as notes:
            dataset = read_input(InputFile(**file))
        return Frame({"notes": notes, "dataset": describe_partition(dataset)})

    def do_merge_schemas(self, schemas: list[Json]) -> Frame:
        files = [FileSchema(found["name"], columns_in(found["columns"]), found["empty"]) for found in schemas]
        with collecting_notes() as notes:
            columns, seen = merge_schemas(DATABASE.get(), files)
        return Frame({"columns": listed(columns), "seen": list(map(listed, seen)), "notes": notes})

    def do_head(self, dataset: Json) -> Frame:
        return Frame({"head": describe_dataset(dataset_of(dataset))["head"]})

    def do_check(self, schemas: Mapping[str, Json], steps: list[Json]) -> Frame:
        """Try steps on no rows, for a wrong column or type. Whatever else goes wrong may not on real rows."""
        database = DATABASE.get()
        values: Json = {
            name: dataset_of({**schema, "rows": 0, "paths": ()}) for name, schema in schemas.items()
        }
        database.schema_only = True
        try:
            for step in steps:
                self._subject = step["step_id"]
                if all(name in values for name in step["inputs"].values()):
                    outputs = _tried(step, {port: values[name] for port, name in step["inputs"].items()})
                    values |= {f"{step['step_id']}.{port}": value for port, value in outputs.items()}
        finally:
            database.schema_only = False
        return Frame({})

    def do_page(self, dataset: Json, offset: int, limit: int) -> Frame:
        with data_errors():
            rows = read_page(DATABASE.get(), dataset_of(dataset), offset, limit)
        return Frame({}, [json.dumps(rows).encode()])

    def do_profile(self, dataset: Json) -> Frame:
        with data_errors():
            return Frame(profile_dataset(DATABASE.get(), dataset_of(dataset)))

    def do_describe_query(self, sql: str, tables: Json, params: Json) -> Frame:
        """The columns that a query gives from tables that have these, each a type by name."""
        database = DATABASE.get()
        named = {name: Dataset(tuple(columns.items()), 0) for name, columns in tables.items()}
        database.schema_only = True
        try:
            return Frame({"columns": run_query(sql, named | params).columns})
        finally:
            database.schema_only = False

    def do_export(self, dataset: Json, file_format: str) -> Frame:
        with data_errors():
            return Frame({"path": export(DATABASE.get(), dataset_of(dataset), file_format)})

    def do_compare(self, old: Json, new: Json, keys: list[str]) -> Frame:
        with data_errors():
            return Frame(compare_datasets(DATABASE.get(), dataset_of(old), dataset_of(new), keys))


def dataset_of(described: Json) -> Dataset:
    partitions = tuple(Partition(rows) for rows in described.get("partition_rows", ()))
    return Dataset(columns_in(described["columns"]), described["rows"], tuple(described["paths"]), partitions)


def describe_partition(dataset: Dataset) -> Json:
    """With its `empty` columns, which have no say in the types when it is merged with others."""
    with data_errors():
        dataset = as_one_file(dataset)
        return {**schema_of(dataset), "paths": dataset.paths, "empty": empty_columns(DATABASE.get(), dataset)}


def describe_dataset(dataset: Dataset) -> Json:
    """With its first rows, so that they can be shown where there is no sandbox."""
    with data_errors():
        head = read_page(DATABASE.get(), dataset, 0, HEAD_ROWS)
    while len(json.dumps(head)) > MAX_HEAD_BYTES:
        head = head[: len(head) // 2]
    return {**schema_of(dataset), "paths": dataset.paths, "head": head}


def same_dataset(ours: Dataset, theirs: Dataset) -> bool:
    if (ours.columns, ours.rows, len(ours.paths)) != (theirs.columns, theirs.rows, len(theirs.paths)):
        return False
    return all(
        a == b or filecmp.cmp(a, b, shallow=False) for a, b in zip(ours.paths, theirs.paths, strict=True)
    )


def converted(inputs: Json, conversions: Mapping[str, str]) -> Json:
    return inputs | {port: CONVERSIONS[port_type](inputs[port]) for port, port_type in conversions.items()}


def _tried(step: Json, inputs: Json) -> Json:
    function = node_function(step["node"]["id"], step["node"]["function"])
    try:
        return function(**converted(inputs, step["conversions"]), **step["params"])
    except StepFailure as failure:
        if isinstance(failure, UnknownColumn) or hasattr(failure, "details"):
            raise
        return {}
