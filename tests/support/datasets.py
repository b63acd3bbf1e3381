"""Queries for tests: run in this process, as the sandbox runs them, or as steps of a recipe."""

import hashlib
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb

from verbfleet.data.datasets.database import DATABASE, Database, select_from
from verbfleet.data.datasets.files import read_input
from verbfleet.data.datasets.guard import read_query
from verbfleet.data.datasets.queries import run_query
from verbfleet.data.datasets.values import InputFile
from verbfleet.data.steps import collecting_notes


def sql(step_id, text, **params):
    return {"step_id": step_id, "sql": text, "params": params}


def parquet(path, select, **options):
    more = "".join(f", {name} {value}" for name, value in options.items())
    duckdb.connect().execute(f"copy ({select}) to '{path}' (format parquet{more})")
    return path


class Engine:
    def __init__(self, database, files):
        self.database = database
        self.tables = {name: read_input(InputFile(str(p), "auto", 1 << 30)) for name, p in files.items()}

    def run(self, text, **params):
        found = read_query(self.database.connection, text)
        assert "error" not in found, found
        named = {name: self.tables[name] for name in found["tables"]}
        with collecting_notes() as self.notes:
            return run_query(text, named | {f"${name}": value for name, value in params.items()})

    def rows(self, text, **params):
        return self.database.fetch(select_from(self.run(text, **params)))

    def digest(self, text):
        path = Path(self.run(text).paths[0])
        found = hashlib.sha256(path.read_bytes()).hexdigest()
        path.unlink()
        return found


@contextmanager
def engine(folder, files=(), **options):
    folder.mkdir(exist_ok=True)
    with closing(Database(str(folder), **options)) as database:
        token = DATABASE.set(database)
        try:
            yield Engine(database, dict(files))
        finally:
            DATABASE.reset(token)
