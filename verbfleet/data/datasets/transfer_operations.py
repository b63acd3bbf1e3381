"""The executor's requests for sources and sinks."""

import json
from collections.abc import Callable
from pathlib import Path

from verbfleet.data.datasets import transfer
from verbfleet.data.datasets.conversions import as_dataset
from verbfleet.data.datasets.database import DATABASE, Database, data_errors
from verbfleet.data.datasets.operations import Json, dataset_of
from verbfleet.data.datasets.values import Dataset, schema_of
from verbfleet.data.steps import collecting_notes
from verbfleet.sandbox.wire import Frame


class TransferOperations:
    def do_import_rows(self, path: str, columns: list[tuple[str, list[str]]], longest_line: int) -> Frame:
        return _reply("dataset", lambda db: _described(transfer.import_rows(db, path, columns, longest_line)))

    def do_import_table(self, path: str) -> Frame:
        return _reply("dataset", lambda _: _described(as_dataset(json.loads(Path(path).read_bytes()))))

    def do_first_misfit(self, dataset: Json, name: str, target: str) -> Frame:
        return _reply("cell", lambda db: transfer.first_misfit(db, dataset_of(dataset), name, target))

    def do_export_rows(self, dataset: Json, dialect: str, types: dict[str, str], keys: list[str]) -> Frame:
        return _reply("path", lambda db: transfer.export_rows(db, dataset_of(dataset), dialect, types, keys))

    def do_export_file(self, dataset: Json, file_format: str) -> Frame:
        return _reply("path", lambda db: transfer.export_file(db, dataset_of(dataset), file_format))


def _reply(name: str, work: Callable[[Database], object]) -> Frame:
    with collecting_notes() as notes, data_errors():
        return Frame({name: work(DATABASE.get()), "notes": notes})


def _described(dataset: Dataset) -> Json:
    return {**schema_of(dataset), "paths": dataset.paths}
