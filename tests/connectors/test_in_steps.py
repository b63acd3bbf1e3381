"""`flow.database` and `flow.request`."""

import pytest

from tests.support.flows import value_of
from tests.support.servers import free_port
from verbfleet import ConnectionFailed, Refusal


def in_a_step(lab, work, **options):
    def verb(flow, request):
        return flow.step("work", lambda: work(flow), **options)

    return lab.start(verb)


def code_of(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except (Refusal, ConnectionFailed) as error:
        return error.code


def test_a_block_commits_at_its_end_and_values_stay_values(lab, database):
    database("create table t (a integer primary key, b text)")
    lab.add_connection("shop", database.url, writable=True)
    text = "'); drop table t; -- :a 100% $1"

    def work(flow):
        with flow.database("shop") as db:
            db.execute("insert into t values (:a, :b)", [{"a": 1, "b": text}, {"a": 2, "b": None}])
            found = db.execute("select ':no' as \":c\", b from t where a = :a and :a > 0 -- :d", {"a": 1})
        with pytest.raises(Refusal, match=r"(?i)unique"), flow.database("shop") as db:
            db.execute("insert into t values (3, 'lost')")
            db.execute("insert into t values (1, 'twice')")
        return found

    assert value_of(in_a_step(lab, work)) == [{":c": ":no", "b": text}]
    assert database("select * from t order by a") == [(1, text), (2, None)]


def test_once_gives_the_first_runs_rows_when_its_step_runs_again(lab, database):
    database("create table t (a integer)")
    lab.add_connection("shop", database.url, writable=True)
    lab.crash(repeat_steps=True)

    def work(flow):
        lab.calls["work"] += 1
        with flow.database("shop") as db:
            insert = "insert into t values (:a) returning a"
            return db.once(flow.idempotency_key, insert, {"a": lab.calls["work"]})

    assert value_of(in_a_step(lab, work)) == [{"a": 1}]
    assert (lab.calls["work"], database("select a from t")) == (2, [(1,)])


def test_nothing_is_written_through_a_read_only_connection(lab, database, tmp_path):
    database("create table t (a integer)", "insert into t values (1)")
    lab.add_connection("shop", database.url)
    statements = [
        "delete from t",
        "/* */ commit",
        "select 1; commit; delete from t",
        "set transaction read write",
    ]
    statements += [
        f"attach '{tmp_path}/new.db' as new",
        f"vacuum into '{tmp_path}/new.db'",
        "pragma user_version=1",
    ]

    def run(flow, statement):
        with flow.database("shop") as db:
            return db.execute(statement)

    def work(flow):
        return [run(flow, "select a from t"), [code_of(run, flow, each) for each in statements]]

    rows, codes = value_of(in_a_step(lab, work))
    assert rows == [{"a": 1}] and all(codes) and codes[0] == "connection_read_only"
    assert database("select a from t") == [(1,)] and not (tmp_path / "new.db").exists()


def test_a_statement_stops_at_its_timeout(lab, database):
    database("create table t (a integer)")
    lab.add_connection("shop", database.url)

    def work(flow):
        with flow.database("shop", timeout=0.1) as db:
            db.execute("with recursive n(i) as (select 1 union all select i from n) select count(*) from n")

    error = in_a_step(lab, work).error
    assert error.code == "connection_lost" and "timeout" in error.message


def test_a_request_carries_the_secret_and_stays_under_the_url(lab, site, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", "hunter2")
    site.pages = {"/api/cases?a=1&b=x+y": (409, {}, b'{"ok": false}'), "/api/hang": (None, {}, b"")}
    lab.add_connection("crm", f"{site.url}/api", password_env="CRM_TOKEN", writable=True)
    lab.add_connection("view", f"{site.url}/api", password_env="CRM_TOKEN", header="X-Key")
    lab.add_connection("down", f"http://127.0.0.1:{free_port()}")

    def work(flow):
        reply = flow.request("crm", "POST", "/cases?a=1", params={"b": "x y"}, json=[1], headers={"K": "v"})
        paths = ("../admin", "a/%2e%2e/%2E%2E/admin", f"{site.url}/admin", "a/..;/..;/admin")
        return {
            "reply": [reply.status_code, reply.json(), "hunter2" in str(reply.request.headers.raw)],
            "outside": sorted({code_of(flow.request, "crm", "GET", path) for path in paths}),
            "read": flow.request("view", "GET").status_code,
            "codes": [
                code_of(flow.request, "view", "POST", "cases"),
                code_of(flow.request, "crm", "GET", headers={"K": "a\r\nB: c"}),
                code_of(flow.request, "other", "GET"),
                code_of(flow.request, "down", "GET"),
                code_of(flow.request, "crm", "POST", "hang"),
            ],
        }

    found = value_of(in_a_step(lab, work))
    assert (found["reply"], found["read"]) == ([409, {"ok": False}, False], 404)
    assert found["outside"] == ["connection_forbidden"]
    assert found["codes"] == [
        "connection_read_only",
        "request_invalid",
        "connection_not_found",
        "connection_unreachable",
        "connection_lost",
    ]
    (_, _, headers, body), (_, _, of_view, _), _ = site.requests
    assert (headers["Authorization"], headers["K"], body) == ("Bearer hunter2", "v", b"[1]")
    assert (of_view["X-Key"], of_view["Authorization"]) == ("hunter2", None)
