"""Datasets of several files: how their columns merge, and how the emitted module runs a step on each."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from verbfleet.data.datasets.database import DATABASE, Database, path_pattern, select_from
from verbfleet.data.datasets.storage import write_dataset
from verbfleet.data.datasets.values import Columns, Dataset, Partition, partition_columns
from verbfleet.data.datasets.widening import widest
from verbfleet.data.steps import note


class FileSchema(NamedTuple):
    name: str
    columns: Columns
    empty: Sequence[str]
    """The columns that hold no value, whose types therefore say nothing."""


def empty_columns(database: Database, dataset: Dataset) -> list[str]:
    if not dataset.rows or dataset.partitions:
        return [] if dataset.rows else dataset.names
    found = database.fetch(
        f"SELECT path_in_schema FROM parquet_metadata({path_pattern(dataset.paths[0])}) "
        "GROUP BY ALL HAVING bool_and(stats_null_count IS NOT DISTINCT FROM num_values)"
    )
    return [name for name in dataset.names if (name,) in found]


def merge_schemas(database: Database, schemas: Sequence[FileSchema]) -> tuple[Columns, list[Columns]]:
    """The columns of the whole, matched by name, and those that a step with `each` sees in each file.

    A file keeps its own types, so that a later file with wider ones does not change its results.
    """
    first: dict[str, tuple[str, str]] = {}
    files_by_type: dict[str, dict[str, str]] = {}
    for schema in schemas:
        for name, kind in schema.columns:
            first.setdefault(name.lower(), (name, kind))
            if name not in schema.empty:
                files_by_type.setdefault(name.lower(), {}).setdefault(kind, schema.name)
    merged = []
    for key, (name, kind) in first.items():
        found = files_by_type.get(key, {kind: ""})
        kind, losses = widest(database, list(found))
        merged.append((name, kind))
        if losses:
            where = ", and ".join(f"{own} in {file}" for own, file in list(found.items())[:4])
            note(f"column {name!r} is {where}; so it is {kind}, and {' and '.join(sorted(losses))}")
    present = [{name.lower() for name, _ in schema.columns} for schema in schemas]
    for name, _ in merged:
        if lacking := next(
            (s for s, has in zip(schemas, present, strict=True) if name.lower() not in has), None
        ):
            note(f"column {name!r} is not in every file, such as {lacking.name}; there it is null")
    return tuple(merged), [_as_seen(tuple(merged), schema) for schema in schemas]


def _as_seen(merged: Columns, schema: FileSchema) -> Columns:
    """In the order of the whole, up to the last column that the file has."""
    own = {name.lower(): None if name in schema.empty else kind for name, kind in schema.columns}
    width = max(place for place, (name, _) in enumerate(merged, 1) if name.lower() in own)
    return tuple((name, own.get(name.lower()) or kind) for name, kind in merged[:width])


def merge(datasets: Sequence[Dataset], names: Sequence[str] = ()) -> Dataset:
    database = DATABASE.get()
    datasets = [as_one_file(dataset) for dataset in datasets]
    names = names or [f"partition {number}" for number in range(1, len(datasets) + 1)]
    schemas = [
        FileSchema(name, dataset.columns, empty_columns(database, dataset))
        for name, dataset in zip(names, datasets, strict=True)
    ]
    columns, seen = merge_schemas(database, schemas)
    partitions = (
        Partition(dataset.rows, None if own == columns else own)
        for dataset, own in zip(datasets, seen, strict=True)
    )
    paths = tuple(dataset.paths[0] for dataset in datasets)
    return Dataset(columns, sum(dataset.rows for dataset in datasets), paths, tuple(partitions))


def as_one_file(dataset: Dataset) -> Dataset:
    """For code that reads the Parquet by itself."""
    is_one = len(dataset.paths) == 1 and not dataset.partitions
    return dataset if is_one else write_dataset(DATABASE.get(), select_from(dataset))


def for_each(port: str, node: Callable[..., dict[str, Any]], /, **arguments: Any) -> dict[str, Dataset]:
    """Call a node once for each partition at `port`."""
    whole: Dataset = arguments[port]
    results = []
    for path, partition in zip(whole.paths, whole.partitions or [Partition(whole.rows)], strict=True):
        columns = partition_columns(whole.columns, partition.columns, arguments.get("sql"))
        one = Dataset(columns, partition.rows, (path,), (Partition(partition.rows),))
        results.append(node(**{**arguments, port: one}))
    return {name: merge([result[name] for result in results]) for name in results[0]}
