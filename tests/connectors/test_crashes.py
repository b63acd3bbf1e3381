"""An attempt that ends around a sink's commit. `make chaos` kills real workers at the same points."""

from contextlib import closing

import pytest

from tests.support.connections import UserDatabase, copy, query, source, write
from tests.support.servers import eventually
from verbfleet.connectors import sinks
from verbfleet.errors import Crashed, Unavailable


@pytest.fixture
def failing(monkeypatch):
    """Has a kind of sink's next commits raise, each `before` or `after` it has taken effect."""

    def arrange(sink, *moments, error=Crashed):
        commit, left = sink.commit, list(moments)

        def interrupted(self):
            moment = left.pop(0) if left else None
            if moment != "before":
                commit(self)
            if moment:
                raise error("the test ended this attempt")

        monkeypatch.setattr(sink, "commit", interrupted)

    return arrange


def test_append_writes_once_and_the_receipt_is_of_the_rows_written(client, database, failing, tmp_path):
    """The source is the sink's own table, so reading it again after the commit would give other rows."""
    database("create table t (n integer)", "insert into t values (1)")
    client.add_connection("shop", database.url, writable=True)
    client.add_connection("lake", tmp_path / "lake", writable=True)
    failing(sinks._DatabaseSink, "before", "after")
    failing(sinks._FileSink, "after")

    writes = [write("shop", "t"), write("lake", "log/*.csv")]
    job = client.run(query("select n + 1 as n from t"), source("shop", "select n from t"), write=writes)

    assert job.succeeded and job.attempt > 3, job.error
    assert [each["already_written"] for each in job.details["writes"]] == [True, True]
    assert database("select n from t order by n") == [(1,), (2,)] and client.to_polars(job).rows() == [(2,)]
    assert [path.read_bytes() for path in (tmp_path / "lake/log").iterdir()] == [b"n\r\n2\r\n"]


def test_a_retry_writes_only_what_the_failed_job_had_not(client, database, failing):
    database("create table t (n integer)", "insert into t values (1)")
    client.add_connection("shop", database.url, writable=True)
    failing(sinks._DatabaseSink, "after", "before", error=Unavailable)
    request = query(), source("shop", "select n from t")

    first = client.run(*request, write=[write("shop", "t")])
    second = client.wait(client.retry(first))
    third = client.wait(client.retry(second))

    assert (first.state, second.state, third.outcome) == ("failed", "failed", "run_complete")
    assert database("select count(*) from t") == [(2,)] and third.details["sources"][0]["rows"] == 1
    assert client.run(*request, write=[write("shop", "t")]).succeeded
    assert database("select count(*) from t") == [(4,)]


def test_a_reader_sees_the_old_rows_until_a_replace_commits(client, tmp_path, monkeypatch):
    shop, seen, commit = UserDatabase("postgresql", tmp_path), [], sinks._DatabaseSink.commit
    shop("create table t as select 1 as n")
    client.add_connection("shop", shop.url, writable=True)
    monkeypatch.setattr(
        sinks._DatabaseSink, "commit", lambda sink: (seen.append(shop("table t")), commit(sink))
    )
    with closing(shop.connect()) as reader:
        reader.execute("begin isolation level repeatable read; select 1")
        assert copy(client, "select 2 as n", write("shop", "t", "replace")).succeeded
        assert seen == [reader.execute("table t").fetchall()] == [[(1,)]]
    assert shop("table t") == [(2,)]


def test_cancelling_a_job_stops_its_query(client, tmp_path):
    shop = UserDatabase("postgresql", tmp_path)
    client.add_connection("shop", shop.url)
    sleeping = "select 1 from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'"
    job = client.submit("run-recipe", {"recipe": query(), "inputs": source("shop", "select pg_sleep(600)")})
    eventually(lambda: shop(sleeping))
    client.cancel(job)
    eventually(lambda: not shop(sleeping), "the query to stop", 20)
