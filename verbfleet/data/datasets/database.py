"""The DuckDB connection that dataset steps share, set up so that it sees only its own files."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import duckdb

from verbfleet.data.datasets.guard import CLOCK_FUNCTIONS, RANDOM_FUNCTIONS
from verbfleet.data.datasets.values import Columns, Dataset, identifier, literal
from verbfleet.data.steps import StepFailure

SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_persistent_secrets": False,
    # These two would turn a plain filter or UNION ALL into a plan that does not keep the order of rows.
    "disabled_optimizers": "in_clause,common_subplan",
    "enable_external_file_cache": False,
}
STORED_AS_ANOTHER_TYPE = re.compile(r"HUGEINT|INTERVAL|ENUM\(|TUPLE\(|\[\d+\]|TIMESTAMP_M?S|\bBIT\b|BIGNUM")
"""Types that Parquet lacks. A dataset's manifest keeps them, and reading it casts them back."""
BYTES_PER_THREAD = 100 << 20
ROW_NUMBER = "verbfleet row"


class OutOfDisk(Exception):
    """The quota for spilled data and results is used up."""


def is_past_quota(error: BaseException) -> bool:
    """DuckDB and Polars pass on the kernel's refusal only as text."""
    return "File too large" in str(error)


@dataclass
class Database:
    scratch: str
    readable: Sequence[str] | None = None
    """The only folders that queries can open, besides `scratch`. None allows any."""
    memory_bytes: int | None = None
    disk_bytes: int | None = None
    threads: int | None = None
    """Unset, one per core, but no more than the memory can serve."""
    records_bytes: int = 1 << 30
    """The most that a dataset may take up as records."""
    spills: bool = True
    schema_only: bool = False
    """Queries are only checked, and give datasets that have columns but no rows."""
    serial: Iterator[int] = field(default_factory=itertools.count)
    views: dict[str, str] = field(default_factory=dict)

    @cached_property
    def connection(self) -> duckdb.DuckDBPyConnection:
        sizes = {
            "memory_limit": self.memory_bytes,
            "max_temp_directory_size": self.spills and self.disk_bytes,
        }
        config = {**SETTINGS, **{name: f"{size}B" for name, size in sizes.items() if size}}
        config["temp_directory"] = self.scratch if self.spills else ""
        connection = duckdb.connect(config=config | ({"threads": self.threads} if self.threads else {}))
        setup = ["SET TimeZone = 'UTC'", "SET Calendar = 'gregorian'", "SET parquet_metadata_cache = true"]
        setup += ["SET python_enable_replacements = false", "SET enable_progress_bar = false"]
        # A second line of defence, behind the check that refuses these by name.
        for name in (*CLOCK_FUNCTIONS, *RANDOM_FUNCTIONS):
            setup.append(f"CREATE MACRO {identifier(name)}() AS error('{name}() is not available')")
        if self.readable is not None:
            folders = ", ".join(map(literal, (self.scratch, *self.readable)))
            setup += [f"SET allowed_directories = [{folders}]", "SET enable_external_access = false"]
        if self.memory_bytes and not self.threads:
            [(cores,)] = connection.execute("SELECT current_setting('threads')").fetchall()
            setup.append(f"SET threads = {min(cores, max(self.memory_bytes // BYTES_PER_THREAD, 1))}")
        connection.execute("; ".join(setup))
        return connection

    @cached_property
    def beside(self) -> "Database":
        """A small one for another thread, with a quarter of the memory."""
        memory = self.memory_bytes and self.memory_bytes // 4
        return replace(self, threads=1, spills=False, memory_bytes=memory, views={})

    @contextmanager
    def on_one_thread(self) -> Iterator["Database"]:
        """A database in which even a query that depends on the order of rows gives one result."""
        alone = replace(self, threads=1, spills=False, views={})
        try:
            yield alone
        finally:
            alone.close()

    def close(self) -> None:
        for name in ("connection", "beside"):
            if opened := vars(self).pop(name, None):
                opened.close()
        self.views.clear()

    def new_path(self) -> str:
        return f"{self.scratch}/part-{next(self.serial)}"

    def fetch(self, sql: str, params: Mapping[str, Any] | Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """Each thread holds memory that cannot spill, so a statement that runs out is tried again on one."""
        try:
            return self._fetch(sql, params)
        except MemoryError:
            [(threads,)] = self._fetch("SELECT current_setting('threads')")
            if threads == 1:
                raise
        self._fetch("SET threads = 1")
        try:
            return self._fetch(sql, params)
        finally:
            self._fetch(f"SET threads = {threads}")

    def _fetch(self, sql: str, params: Mapping[str, Any] | Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        try:
            return self.connection.execute(sql, params).fetchall()
        except duckdb.OutOfMemoryException as error:
            raise OutOfDisk if "max_temp_directory_size" in str(error) else MemoryError from None
        except duckdb.IOException as error:
            if is_past_quota(error):
                raise OutOfDisk from None
            raise

    def columns_of(self, sql: str, params: Mapping[str, Any] | Sequence[Any] = ()) -> Columns:
        return tuple((name, kind) for name, kind, *_ in self.fetch(f"DESCRIBE {sql}", params))

    def create_view(self, name: str, select: str) -> None:
        """`name` is a table's, or `step.port`."""
        if self.views.get(name) != select:
            schema, dot, _ = name.partition(".")
            if dot:
                self.fetch(f"CREATE SCHEMA IF NOT EXISTS {identifier(schema)}")
            self.fetch(f"CREATE OR REPLACE VIEW {'.'.join(map(identifier, name.split('.')))} AS {select}")
            self.views[name] = select


DATABASE: ContextVar[Database] = ContextVar("database")


def select_from(dataset: Dataset, *, numbered: bool = False) -> str:
    """A query for its rows. With `numbered`, a last column `ROW_NUMBER` counts them from 0."""
    if not dataset.paths:
        columns = [*dataset.columns, *([(ROW_NUMBER, "BIGINT")] if numbered else [])]
        return f"SELECT {', '.join(f'NULL::{kind} AS {identifier(name)}' for name, kind in columns)} LIMIT 0"
    if dataset.partitions:
        return _select_by_name(dataset, numbered)
    cells = [
        f"#{place}{f'::{kind}' if STORED_AS_ANOTHER_TYPE.search(kind) else ''} AS {identifier(name)}"
        for place, (name, kind) in enumerate(dataset.columns, 1)
    ]
    if numbered:
        # The reader's own count lets it work in parallel, but a column of that name would hide it.
        has_own = len(dataset.paths) == 1 and "file_row_number" not in map(str.lower, dataset.names)
        cells.append(
            f"{'file_row_number' if has_own else 'row_number() OVER () - 1'} AS {identifier(ROW_NUMBER)}"
        )
    return f"SELECT {', '.join(cells)} FROM {read_parquet(dataset.paths)}"


def _select_by_name(dataset: Dataset, numbered: bool) -> str:
    """The reader casts each file's columns to the types of the whole. One that a file lacks is null."""
    fields, cells = [], []
    for place, (name, kind) in enumerate(dataset.columns):
        fields.append(f"{literal(name)}: {{name: 'c{place}', type: {literal(kind)}, default_value: NULL}}")
        cells.append(f"c{place} AS {identifier(name)}")
    if numbered:
        starts = [0, *itertools.accumulate(partition.rows for partition in dataset.partitions)]
        cells.append(f"{starts}[file_index::BIGINT + 1] + file_row_number AS {identifier(ROW_NUMBER)}")
    source = read_parquet(dataset.paths, f"schema = MAP {{{', '.join(fields)}}}")
    return f"SELECT {', '.join(cells)} FROM {source}"


def read_parquet(paths: Sequence[str], *options: str) -> str:
    arguments = [f"[{', '.join(map(path_pattern, paths))}]", "hive_partitioning = false", *options]
    return f"read_parquet({', '.join(arguments)})"


def path_pattern(path: str) -> str:
    return literal(re.sub(r"[*?\[]", r"[\g<0>]", path))


@contextmanager
def data_errors() -> Iterator[None]:
    """What DuckDB finds wrong with the data, without the statement that it quotes."""
    try:
        yield
    except (duckdb.FatalException, duckdb.InternalException):
        raise
    except duckdb.Error as error:
        if isinstance(error, duckdb.IOException) and is_past_quota(error):
            raise OutOfDisk from None
        raise StepFailure(plain_message(str(error))) from None


def plain_message(text: str) -> str:
    text = re.split(r"\n+LINE \d+:", text)[0]
    text = re.sub(r"""(?: in)?(?: file)? ["']?\S*\b(?:inputs|scratch)/[\w-]+["']?""", " the file", text)
    return " ".join(re.sub(r"^[A-Za-z ]+ Error: ", "", text).split())
