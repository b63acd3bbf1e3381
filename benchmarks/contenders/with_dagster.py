"""Dagster assets that make tables through its DuckDB resource, materialized in this process.

Each asset's code version is the digest of its query. As with "Materialize unsynced" in Dagster's own pages,
only the assets whose last materialization had another version are run.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import dagster as dg
from dagster_duckdb import DuckDBResource

from benchmarks.contenders import Answers, Work

QUIET = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}


def table(name: str, query: str) -> dg.AssetsDefinition:
    @dg.asset(name=name, code_version=hashlib.sha256(query.encode()).hexdigest())
    def make(duckdb: DuckDBResource) -> None:
        with duckdb.get_connection() as database:
            database.execute(f"create or replace table {name} as {query}")

    return make


class Queries(Work):
    def __init__(self, folder: Path, tables: Mapping[str, Path]) -> None:
        self._instance = dg.DagsterInstance.local_temp(
            str(folder), overrides={"telemetry": {"enabled": False}}
        )
        self._duckdb = DuckDBResource(database=str(folder / "bench.duckdb"))
        with self._duckdb.get_connection() as database:
            for name, path in tables.items():
                database.execute(f"create view {name} as from '{path}'")

    def write(self, queries: Mapping[str, str]) -> None:
        self._assets = {name: table(name, text) for name, text in queries.items()}

    def run(self) -> int:
        assets = self._assets.values()
        last = self._instance.get_latest_materialization_code_versions([asset.key for asset in assets])
        unsynced = [asset for asset in assets if last[asset.key] != asset.code_versions_by_key[asset.key]]
        if unsynced:
            dg.materialize(
                unsynced, instance=self._instance, resources={"duckdb": self._duckdb}, run_config=QUIET
            )
        return len(unsynced)

    def answers(self) -> Answers:
        with self._duckdb.get_connection() as database:
            return {name: database.table(name).fetchall() for name in self._assets}

    def close(self) -> None:
        self._instance.dispose()
