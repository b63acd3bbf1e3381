"""Kills workers before, during and after a sink's commit, while a reader watches the target."""

import contextlib
import io
import os
import sqlite3
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import boto3
import polars as pl

from tests.support.connections import UserDatabase, write
from tests.support.datasets import sql
from tests.support.fleet import RealFleet
from tests.support.packs import register
from tests.support.recipes import recipe, step
from tests.support.servers import S3, Postgres, eventually, shared
from verbfleet.schemas.connections import NewConnection

ROWS = 50_000
KINDS = ("postgresql", "sqlite", "folder", "s3")
POINTS = ("before", "during", "after")
PLAN = [
    *((kind, "append", point) for kind in KINDS for point in POINTS),
    *((kind, "append", "loading") for kind in KINDS[:2]),
    *((kind, "append", "frozen") for kind in KINDS if kind != "sqlite"),
    *((kind, "replace", point) for kind in KINDS[:2] for point in ("loading", "during")),
    *((kind, "replace", "during") for kind in KINDS[2:]),
    *((kind, "merge", "after") for kind in KINDS[:2]),
]
"""A slot frozen in SQLite's transaction holds the file's lock until it thaws, so that is left out."""


class Tables:
    def __init__(self, kind, folder):
        self.database = UserDatabase(kind, folder)
        self.url = self.database.url
        self.database("select 1")

    def target(self, mode):
        return f"by_{mode}"

    def batches(self, mode):
        """Each batch's rows and distinct rows, as one statement sees them."""
        with contextlib.suppress(sqlite3.OperationalError):  # Its readers wait for a writer, and may give up.
            if self.target(mode) not in self.database.tables():
                return {}
            found = self.database(f"select batch, count(*), count(distinct n) from by_{mode} group by 1")
            return {batch: counts for batch, *counts in found}
        return None


class Files:
    def __init__(self, kind, folder):
        self.root = folder / "lake"
        self.url = shared(S3).new_bucket() if kind == "s3" else str(self.root)
        self.s3 = boto3.client("s3") if kind == "s3" else None

    def target(self, mode):
        return "append/" if mode == "append" else f"{mode}/all.parquet"

    def batches(self, mode):
        if self.s3:
            bucket = {"Bucket": self.url.split("/")[2]}
            listed = self.s3.list_objects_v2(**bucket, Prefix=f"fleet/{mode}/").get("Contents", ())
            files = [self.s3.get_object(**bucket, Key=each["Key"])["Body"].read() for each in listed]
        else:
            files = [path.read_bytes() for path in self.root.glob(f"{mode}/*.parquet")]
        if not files:
            return {}
        rows = pl.concat(pl.read_parquet(io.BytesIO(data)) for data in files)
        return {
            batch: counts for batch, *counts in rows.group_by("batch").agg(pl.len(), pl.n_unique("n")).rows()
        }


def sink_storm(folder, *, lease_seconds, plan=PLAN, say=lambda _: None):
    """Raises if a promise is broken."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, shared(S3).env))
        database = shared(Postgres).new_database()
        fleet = stack.enter_context(RealFleet(folder, database_url=database, lease_seconds=lease_seconds))
        fleet.store.database.migrate()
        (faults := folder / "faults").mkdir()
        fleet.env["PYTHONPATH"] = register(folder / "packs", "faults", "tests.chaos.sink_faults:pack")
        fleet.env["SINK_FAULTS"] = str(faults)
        workers, began, figures = fleet.start_workers(2), time.monotonic(), Counter()
        stores = {kind: (Tables if kind in KINDS[:2] else Files)(kind, folder) for kind in KINDS}
        for kind, store in stores.items():
            fleet.service.add_connection(NewConnection(name=kind, url=store.url, writable=True))

        for batch, (kind, mode, point) in enumerate(plan, 1):
            store = stores[kind]
            before = store.batches(mode)
            after = (before if mode == "append" else {}) | {batch: [ROWS, ROWS]}
            (faults / point).touch()
            with _watching(store, mode, before, after, figures):
                job = fleet.run("run-recipe", _request(batch, kind, store.target(mode), mode))
                assert job.succeeded and job.attempt > 1, job
                (faults / "struck").unlink()
                if point == "frozen":
                    for worker in workers:
                        worker.resume()
                    _await_superseded(workers, job)
            assert store.batches(mode) == after, f"{kind}, {mode}, {point}: {store.batches(mode)}"
            found = "was found committed" if job.details["writes"][0]["already_written"] else "was sent again"
            figures[f"{point}: the write {found}"] += 1
            say(f"{time.monotonic() - began:6.1f} s  {kind} {mode}, {point}: the write {found}")

        for kind, store in stores.items():
            before = store.batches("append")
            job = fleet.run("run-recipe", _request(0, kind, store.target("append"), "append"))
            assert job.error.code == "gate_failed" and store.batches("append") == before
            figures["failed gates, which wrote nothing"] += 1
        return dict(sorted(figures.items()))


def _request(batch, connection, target, mode):
    """Batch 0 fails its gate."""
    steps = [
        sql(
            "query",
            f"select $batch as batch, range as n, md5(range::text) as t from range({ROWS})",
            batch=batch,
        ),
        step("gate", "validate.query", sql="from query where batch = 0"),
    ]
    return {
        "recipe": recipe(*steps, outputs=["query.rows"]),
        "inputs": {},
        "write": [write(connection, target, mode, *["n"] * (mode == "merge"))],
    }


@contextlib.contextmanager
def _watching(store, mode, before, after, figures):
    over = threading.Event()

    def read():
        while not over.wait(0.05):
            seen = store.batches(mode)
            assert seen in (before, after, None), f"a reader saw {seen}"
            figures["reads during the writes, each of a whole table"] += seen is not None

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read)
        try:
            yield
        finally:
            over.set()
        reading.result()


def _await_superseded(workers, job):
    def ended():
        records = (record for worker in workers for record in worker.records())
        return any(each.get("job_id") == job.id and each.get("state") == "superseded" for each in records)

    eventually(ended, "the thawed attempt to end")
