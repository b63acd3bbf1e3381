"""A Prefect flow on its temporary local server, with a task for each query, cached by inputs and source."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import duckdb
from prefect import flow, task
from prefect.cache_policies import INPUTS, TASK_SOURCE

from benchmarks.contenders import Answers, Work

REST_SECONDS = 1.5
"""Before a run, and not timed. A server still recording the last run makes the next sleep and retry."""


@task(cache_policy=INPUTS + TASK_SOURCE - "database", persist_result=True)
def query(database: duckdb.DuckDBPyConnection, text: str, project: str) -> list[tuple[Any, ...]]:
    return database.execute(text).fetchall()


@flow
def all_queries(queries: dict[str, str], tables: dict[str, Path], project: str) -> tuple[Answers, int]:
    with duckdb.connect() as database:
        for name, path in tables.items():
            database.execute(f"create view {name} as from '{path}'")
        states = {name: query(database, text, project, return_state=True) for name, text in queries.items()}
    ran = sum(state.name != "Cached" for state in states.values())
    return {name: state.result() for name, state in states.items()}, ran


class Queries(Work):
    def __init__(self, folder: Path, tables: Mapping[str, Path]) -> None:
        self._project, self._tables = str(folder), dict(tables)

    def write(self, queries: Mapping[str, str]) -> None:
        self._queries = dict(queries)
        time.sleep(REST_SECONDS)

    def run(self) -> int:
        self._rows, ran = all_queries(self._queries, self._tables, self._project)
        return ran

    def answers(self) -> Answers:
        return self._rows
