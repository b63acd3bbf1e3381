"""A user's file as a dataset. Parquet is used as it is; anything else is read and typed."""

from collections.abc import Mapping
from pathlib import Path

from verbfleet.data.datasets.database import DATABASE, Database, data_errors, read_parquet
from verbfleet.data.datasets.parquet_inputs import note_lookalike_text, with_arrow_types
from verbfleet.data.datasets.storage import head_of, write_dataset
from verbfleet.data.datasets.values import Dataset, InputFile
from verbfleet.data.formats.tables import TableOptions
from verbfleet.data.formats.typed_files import typed_query
from verbfleet.data.steps import StepFailure

LITERAL_FORMATS = {"string": "text", "value": "json"}


def read_dataset(file: InputFile, options: TableOptions, types: Mapping[str, str]) -> Dataset:
    database, path = DATABASE.get(), Path(file.path)
    with data_errors():
        if _is_parquet(path, file.file_format):
            if types or options != TableOptions():
                raise StepFailure(
                    "a Parquet file has its types and takes no options; change them in a SQL step"
                )
            dataset = _parquet_dataset(database, file.path)
            dataset = dataset if file.head is None else head_of(database, dataset, file.head)
            note_lookalike_text(database, dataset)
            return with_arrow_types(database, dataset, path)
        scratch = Path(database.scratch)
        before = set(scratch.iterdir())
        file_format = LITERAL_FORMATS.get(file.file_format, file.file_format)
        typed = typed_query(
            database.connection,
            path,
            file_format,
            options,
            types=types,
            scratch=scratch,
            max_bytes=file.max_bytes,
            head=file.head,
        )
        left = set(scratch.iterdir()) - before - {typed}
        if isinstance(typed, Path):
            dataset = _parquet_dataset(database, str(typed))
        else:
            dataset = write_dataset(database, typed)
    for leftover in left:
        if not leftover.name.startswith("duckdb_temp"):
            leftover.unlink(missing_ok=True)
    return dataset


def read_input(file: InputFile) -> Dataset:
    """A file that is bound straight to a table, where no parameter can be set."""
    try:
        return read_dataset(file, TableOptions(), {})
    except StepFailure as failure:
        if not any(f"`{name}`" in str(failure) for name in (*TableOptions._fields, "types")):
            raise
        raise StepFailure(f"{failure}. To set parameters, read it with an `ingest.dataset` step") from None


def _parquet_dataset(database: Database, path: str) -> Dataset:
    source = read_parquet([path])
    [(rows,)] = database.fetch(f"SELECT count(*) FROM {source}")
    return Dataset(database.columns_of(f"FROM {source}"), rows, (path,))


def _is_parquet(path: Path, file_format: str) -> bool:
    with path.open("rb") as file:
        if file.read(4) != b"PAR1":
            return False
        file.seek(-4, 2)
        return file.read() == b"PAR1" or file_format == "parquet"
