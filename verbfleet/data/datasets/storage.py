"""Writes a query's rows as Parquet, in a layout that depends on nothing but those rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import duckdb

from verbfleet.data.datasets.database import Database, select_from
from verbfleet.data.datasets.values import Columns, Dataset, identifier, literal
from verbfleet.data.steps import note

RESULT = '"verbfleet result"'
ROW_GROUP_ROWS = 122_880
FINER_THAN_MILLISECONDS = r":\d\d\.\d{4}"


def write_dataset(
    database: Database,
    sql: str,
    params: Mapping[str, Any] | Sequence[Any] = (),
    *,
    names: Sequence[str] | None = None,
    unsigned_zeros: bool = False,
) -> Dataset:
    """`unsigned_zeros` writes -0.0 as 0.0: a sort takes them for equal, and leaves their order to chance."""
    try:
        [(rows,)] = database.fetch(f"CREATE OR REPLACE TEMP TABLE {RESULT} AS {sql}", params)
        found = database.columns_of(RESULT)
        columns: Columns = tuple(
            zip(
                distinct_names(names or [name for name, _ in found]), (kind for _, kind in found), strict=True
            )
        )
        cells = [
            f"{_stored(database, own, name, kind, unsigned_zeros)} AS {identifier(name)}"
            for (own, _), (name, kind) in zip(found, columns, strict=True)
        ]
        # DuckDB ends a row group wherever a chunk of rows happens to end, which varies with the threads.
        # Beside `range`, the rows come in full chunks, and to a single thread.
        evenly = f"SELECT {', '.join(cells)} FROM range({rows}) POSITIONAL JOIN {RESULT} AS result"
        path = database.new_path()
        database.fetch(
            f"COPY ({evenly}) TO {literal(path)} (FORMAT parquet, ROW_GROUP_SIZE {ROW_GROUP_ROWS})"
        )
    finally:
        database.fetch(f"DROP TABLE IF EXISTS {RESULT}")
    return Dataset(columns, rows, (path,))


def head_of(database: Database, dataset: Dataset, rows: int) -> Dataset:
    return (
        dataset if dataset.rows <= rows else write_dataset(database, f"{select_from(dataset)} LIMIT {rows}")
    )


def distinct_names(names: Sequence[str]) -> list[str]:
    taken: dict[str, str] = {}
    for name in names:
        given, count = name, 0
        while given.lower() in taken:
            count += 1
            given = f"{name}_{count}"
        if count:
            note(f"Two columns are called {name!r}, so the later one became {given!r}.")
        taken[given.lower()] = given
    return list(taken.values())


def _stored(database: Database, own: str, name: str, kind: str, unsigned_zeros: bool) -> str:
    """The column in a type that Parquet holds exactly. DuckDB by itself would write a HUGEINT as a float."""
    cell = f"result.{identifier(own)}"
    if unsigned_zeros and kind in ("DOUBLE", "FLOAT"):
        return f"{cell} + 0::{kind}"

    def with_type(old: str, new: str) -> str:
        return f"replace_type({cell}, NULL::{old}, NULL::{new})"

    for huge in ("UHUGEINT", "HUGEINT"):
        if huge in kind:
            narrow = (with_type(huge, new) for new in ("BIGINT", "DECIMAL(38, 0)"))
            cell = next((found for found in narrow if _fits(database, found)), with_type(huge, "VARCHAR"))
    if "INTERVAL" in kind:
        pattern = literal(f"-|{FINER_THAN_MILLISECONDS}")
        test = f"SELECT bool_or(regexp_matches({cell}::VARCHAR, {pattern})) FROM {RESULT} AS result"
        if database.fetch(test)[0][0]:
            note(
                f"Parquet has no negative intervals, and none finer than a millisecond. So the file holds "
                f"{name!r} as text; later steps still get intervals."
            )
            cell = with_type("INTERVAL", "VARCHAR")
    return cell


def _fits(database: Database, cell: str) -> bool:
    try:
        database.fetch(f"SELECT max(hash({cell})) FROM {RESULT} AS result")
    except duckdb.ConversionException:
        return False
    return True
