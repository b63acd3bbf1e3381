"""Plain Polars: the same SQL over lazy scans, on its streaming engine. It keeps nothing."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from benchmarks.contenders import Answers, Work

SCANS = {".csv": pl.scan_csv, ".parquet": pl.scan_parquet}


class Queries(Work):
    def __init__(self, folder: Path, tables: Mapping[str, Path]) -> None:
        self._context = pl.SQLContext({name: SCANS[path.suffix](path) for name, path in tables.items()})

    def write(self, queries: Mapping[str, str]) -> None:
        self._queries = queries

    def run(self) -> int:
        self._frames = {
            name: self._context.execute(text).collect(engine="streaming")
            for name, text in self._queries.items()
        }
        return len(self._frames)

    def answers(self) -> Answers:
        return {name: frame.rows() for name, frame in self._frames.items()}
