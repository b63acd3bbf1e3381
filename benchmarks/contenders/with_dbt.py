"""dbt-duckdb, called in this process, with external files as sources and partial parsing on."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

import duckdb
from dbt.cli.main import dbtRunner

from benchmarks.contenders import DAILY, TOTAL, Answers, Work
from benchmarks.contenders.models import reading, save

NEW_FILES = """
    (select * from read_csv('{inbox}/*.csv', filename = true)
     {{% if is_incremental() and execute %}}
     where filename > '{inbox}/{{{{ run_query("select max(day) from " ~ this)[0][0] }}}}.csv'
     {{% endif %}})"""
"""A constant filter on the name lets DuckDB skip the old files. The usual one, on `day`, reads them all."""


class Project(Work):
    def __init__(self, folder: Path) -> None:
        self._folder, self._database = folder, folder / "bench.duckdb"
        output = {"type": "duckdb", "path": str(self._database), "threads": os.cpu_count()}
        project = {"name": "bench", "profile": "bench", "models": {"+materialized": "table"}}
        save(folder / "profiles.yml", json.dumps({"bench": {"target": "dev", "outputs": {"dev": output}}}))
        save(folder / "dbt_project.yml", json.dumps(project))

    def _run(self, *options: str) -> int:
        folders = ["--project-dir", str(self._folder), "--profiles-dir", str(self._folder)]
        done = dbtRunner().invoke(["run", "--quiet", *folders, *options])
        if not done.success:
            raise RuntimeError(done.exception or [result.message for result in done.result])
        return len(done.result)

    def _rows(self, *models: str) -> Answers:
        with duckdb.connect(self._database) as database:
            return {name: database.table(name).fetchall() for name in models}


class Queries(Project):
    """After the first run, `state:modified` picks the models whose text has changed."""

    def __init__(self, folder: Path, tables: Mapping[str, Path]) -> None:
        super().__init__(folder)
        self._sources = {name: f"{{{{ source('files', '{name}') }}}}" for name in tables}
        listed = [{"name": name, "meta": {"external_location": str(path)}} for name, path in tables.items()]
        save(folder / "models/sources.yml", json.dumps({"sources": [{"name": "files", "tables": listed}]}))

    def write(self, queries: Mapping[str, str]) -> None:
        self._names, self._selection = list(queries), []
        for name, text in queries.items():
            save(self._folder / f"models/{name}.sql", reading(text, self._sources))
        if (target := self._folder / "target").exists():
            state = shutil.copytree(target, self._folder / "state", dirs_exist_ok=True)
            self._selection = ["--select", "state:modified+", "--state", str(state)]

    def run(self) -> int:
        return self._run(*self._selection)

    def answers(self) -> Answers:
        return self._rows(*self._names)


class Days(Project):
    def __init__(self, folder: Path, inbox: Path) -> None:
        super().__init__(folder)
        incremental = "{{ config(materialized='incremental', incremental_strategy='append') }}\n"
        save(folder / "models/daily.sql", incremental + DAILY.format(events=NEW_FILES.format(inbox=inbox)))
        save(folder / "models/summary.sql", TOTAL.format(daily="{{ ref('daily') }}"))

    def run(self, day: str) -> None:
        self._run()

    def answers(self) -> Answers:
        return self._rows("summary")
