"""SQLMesh through its Python API. A plan builds only the models that changed, and a run only new days."""

from collections.abc import Mapping
from datetime import date, timedelta
from pathlib import Path

from sqlmesh import Context
from sqlmesh.core.config import Config, DuckDBConnectionConfig, GatewayConfig, ModelDefaultsConfig

from benchmarks.contenders import DAILY, TOTAL, Answers, Work
from benchmarks.contenders.models import reading, save

NEW_FILES = """
    (select * from read_csv('{inbox}/*.csv', filename = true)
     where filename between '{inbox}/' || @start_ds || '.csv' and '{inbox}/' || @end_ds || '.csv')
    as events"""


class Project(Work):
    def __init__(self, folder: Path, start: str | None = None) -> None:
        self._folder = folder
        config = Config(
            gateways={
                "local": GatewayConfig(connection=DuckDBConnectionConfig(database=f"{folder}/db.duckdb"))
            },
            model_defaults=ModelDefaultsConfig(dialect="duckdb", start=start),
            disable_anonymized_analytics=True,
        )
        self._context = Context(paths=folder, config=config, load=False)

    def _model(self, name: str, kind: str, query: str) -> None:
        save(self._folder / f"models/{name}.sql", f"MODEL (name bench.{name}, kind {kind});\n{query}")

    def _rows(self, *models: str) -> Answers:
        return {name: self._context.engine_adapter.fetchall(f"select * from bench.{name}") for name in models}

    def close(self) -> None:
        self._context.close()


class Queries(Project):
    def __init__(self, folder: Path, tables: Mapping[str, Path]) -> None:
        super().__init__(folder)
        self._files = {name: f"read_parquet('{path}')" for name, path in tables.items()}

    def write(self, queries: Mapping[str, str]) -> None:
        self._names = list(queries)
        for name, text in queries.items():
            self._model(name, "FULL", reading(text, self._files))

    def run(self) -> int:
        self._context.load()
        return len(self._context.plan(auto_apply=True, no_prompts=True).new_snapshots)

    def answers(self) -> Answers:
        return self._rows(*self._names)


class Days(Project):
    def __init__(self, folder: Path, inbox: Path) -> None:
        super().__init__(folder, start=min(inbox.iterdir()).stem)
        daily = DAILY.format(events=NEW_FILES.format(inbox=inbox))
        self._model("daily", "INCREMENTAL_BY_TIME_RANGE (time_column day)", daily)
        self._model("summary", "FULL", TOTAL.format(daily="bench.daily"))
        self._context.load()
        self._planned = False

    def run(self, day: str) -> None:
        next_morning = f"{date.fromisoformat(day) + timedelta(1)} 06:00:00"
        if self._planned:
            self._context.run(execution_time=next_morning, skip_janitor=True)
        else:
            self._context.plan(auto_apply=True, no_prompts=True, execution_time=next_morning)
            self._planned = True

    def answers(self) -> Answers:
        return self._rows("summary")
