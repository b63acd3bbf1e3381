"""A query sees only its inputs: the check refuses the rest, and the sandbox stands behind the check."""

import json
import socket

import duckdb
import pytest

from tests.support.copies import Installation
from tests.support.datasets import parquet
from verbfleet.data.datasets.guard import read_query

REFUSED = {
    "select * from read_csv('/etc/hostname')": "read_csv() is not available",
    "select * from 'orders.parquet'": "reads no file",
    "select * from orders.csv": "reads no file",
    "from 'http://127.0.0.1:9/a.csv'": "reads no file or URL",
    """with "a.csv" as (select * from 'a.csv') select 1""": "reads no file",
    "select (select count(*) from glob('*'))": "glob() is not available",
    "from query('select 1')": "query() is not available",
    "select current_setting('threads')": "settings",
    "select * from duckdb_settings()": "settings",
    "select * from information_schema.tables": "settings",
    "show tables": "SHOW",
    "set threads = 1": "this has SET",
    "install httpfs": "this has INSTALL",
    "select 1; load httpfs": "SELECT and LOAD",
    "attach 'other.db'": "this has ATTACH",
    "copy (select 1) to 'out.csv'": "this has COPY",
    "with gone as (delete from orders returning *) from gone": "this has DELETE",
    "with saved as (copy orders to 'out.csv') from saved": "this has COPY",
    "select now()": "pass the date as a parameter",
    "select 1 where current_date > date '2020-01-01'": "current_date reads the clock",
    "select age(timestamp '2020-01-01')": "reads the clock",
    "select system.main.today()": "reads the clock",
    "select ago(interval 1 day)": "reads the clock",
    "select random()": "is random",
    "select list_transform([1], lambda x: uuid())": "is random",
    "select * from orders using sample 5": "unless it has a seed",
    "pivot orders on region using sum(n)": "PIVOT must list its values",
    "select ?": "needs a name",
    "-- nothing": "empty",
    "select\n  é frm t x": "line 2, column 9: syntax error",
}


@pytest.fixture(scope="module")
def connection():
    return duckdb.connect()


@pytest.mark.parametrize("query", REFUSED)
def test_what_reaches_beyond_the_inputs_is_refused_by_name(connection, query):
    assert REFUSED[query] in read_query(connection, query)["error"]


def test_tables_and_parameters_are_found_wherever_they_stand(connection):
    query = """with recursive r as (from seed union all from r where false), orders as (from orders)
    select year(d), strftime(d, '%Y'), age(d, d), "current_date", (from sold.passed limit $n)
    from r, Orders, Rates;"""
    found = read_query(connection, query)
    assert (list(found["tables"]), found["params"]) == (["seed", "orders", "sold.passed", "rates"], ["n"])
    assert found["tables"]["seed"] == {"line": 1, "column": 27}


def test_every_volatile_function_of_this_duckdb_is_refused(connection):
    volatile = "select distinct function_name from duckdb_functions() where stability = 'VOLATILE'"
    names = {name for (name,) in connection.execute(volatile).fetchall()}
    assert {name for name in names if "error" not in read_query(connection, f"select {name}()")} == {"error"}


ATTEMPTS = """
import json, sys
from verbfleet import Client
with Client() as client:
    for query in json.loads(sys.argv[1]):
        steps = [{"step_id": "q", "sql": query}]
        job = client.run({"recipe_id": "a", "title": "a", "goal": "a", "steps": steps}, {})
        print(json.dumps([job.outcome, job.error and job.error.message]))
"""


def test_with_the_check_and_duckdbs_own_lock_switched_off_the_sandbox_still_stops_it(tmp_path):
    copy = Installation(tmp_path, copy=True)
    copy.edit(
        "data/datasets/guard.py", "for node, fault in _faults(statement, sql):", "for node, fault in ():"
    )
    copy.edit("data/datasets/database.py", "if self.readable is not None:", "if False:")
    copy.repin()
    secret, written = parquet(tmp_path / "secret.parquet", "select 'canary' as s"), tmp_path / "written.csv"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        attempts = {
            f"from read_parquet('{secret}')": "Permission denied",
            f"from read_blob('{tmp_path}/.verbfleet/verbfleet.db')": "Permission denied",
            f"with c as (copy (select 1) to '{written}') select 1": "",
            f"from read_csv('http://127.0.0.1:{listener.getsockname()[1]}/a.csv')": "httpfs",
            "select now()": "not available",
            "select current_date": "not available",
            "select random()": "not available",
            "select system.main.random()": "not repeatable",
        }
        said = copy.python("-c", ATTEMPTS, json.dumps(list(attempts))).stdout.splitlines()
        with pytest.raises(BlockingIOError):
            listener.accept()
    for (query, cause), (outcome, message) in zip(attempts.items(), map(json.loads, said), strict=True):
        assert outcome == "blocked" and cause in message and "canary" not in message, (query, message)
    assert not written.exists()
