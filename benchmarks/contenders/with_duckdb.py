"""Plain DuckDB on the files where they lie. It keeps nothing."""

from collections.abc import Mapping
from pathlib import Path

import duckdb

from benchmarks.contenders import Answers, Work


class Queries(Work):
    def __init__(self, folder: Path, tables: Mapping[str, Path]) -> None:
        self._database = duckdb.connect()
        for name, path in tables.items():
            self._database.execute(f"create view {name} as from '{path}'")

    def write(self, queries: Mapping[str, str]) -> None:
        self._queries = queries

    def run(self) -> int:
        self._rows = {name: self._database.execute(text).fetchall() for name, text in self._queries.items()}
        return len(self._rows)

    def answers(self) -> Answers:
        return self._rows

    def close(self) -> None:
        self._database.close()
