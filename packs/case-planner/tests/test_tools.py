import json

import pytest
from tests.support.servers import Postgres, free_port
from verbfleet import Refusal

from case_planner.tools.declared import OpenApi
from case_planner.tools.openapi import tools_of

from .support import HANG, action, entity, findings, manual, pasted, query, quoted, reading, shell
from .test_gate import CASE, GOOD

AWKWARD = "O'Brien \"x\" $(touch made) `touch made` $HOME \\n %s :name {a} ../b?c#d&e'); drop table t; -- 茶"
THING = reading(entity("thing", "thing"), manual(1))


def http_tool(method="POST", path="/things", http=None, **options):
    call = {"connection": "service", "method": method, "path": path, **(http or {})}
    return {"tools": [{"name": "make_thing", "makes": "thing", "http": call, **options}]}


def sql_tool(statement, connection="shop", **options):
    sql = {"connection": connection, "statement": statement}
    return {"tools": [{"name": "make_thing", "makes": "thing", "sql": sql, **options}]}


def plan_with(planner, tools, **arguments):
    """The same call as an entity and as an action. The user gives `lines`, since a quote has one line."""
    parts = entity("thing", "thing", **arguments), action(1, "make_thing", **arguments)
    case = pasted(f"A thing called {AWKWARD} at -5", "Make another")
    given = {"gate": {"values": {"thing.lines": "a\n\\b\t", "step 1.lines": "a\n\\b\t"}}}
    lacking = reading(
        *(
            part | {key: {**arguments, "lines": {"value": "?"}}}
            for part, key in zip(parts, ("attributes", "arguments"), strict=True)
        )
    )
    job = planner.plan(case, *[lacking] * 3, tools=tools, answers=given)
    assert job.succeeded, job.question or job.error
    manifest = job.result["manifest"]
    commands = [manifest["entities"][0]["invokeCmd"], manifest["actions"][0]["filledCmd"]]
    assert not any("\n" in command for command in commands)
    return job, commands


@pytest.mark.parametrize("body", ["json", "form"])
def test_a_cases_text_stays_text_in_a_request_and_its_command(planner, service, tmp_path, monkeypatch, body):
    monkeypatch.setenv("SERVICE_TOKEN", "a secret's text")
    planner.add_connection("service", f"{service.url}/v1", password_env="SERVICE_TOKEN", writable=True)
    service.replies = [(200, {"echo": "Bearer a secret's text", "session": "s3cr3t", "id": 1})]
    parameters = {"q": {"in": "query"}, "name": {}, "lines": {}}
    tools = http_tool(path="/things/{key}", http={"parameters": parameters, "body": body}, hide=["session"])
    text = quoted(AWKWARD)
    job, commands = plan_with(planner, tools, key=quoted('O\'Brien "x" $(touch made)'), q=text, name=text)
    for command in commands:
        shell(command, tmp_path)
    sent = [
        (each["path"], each["body"], each["headers"]["Authorization"], each["headers"]["Content-Type"])
        for each in service.requests
    ]
    assert sent == [sent[0]] * 3 and not (tmp_path / "made").exists()
    assert sent[0][0].startswith("/v1/things/O%27Brien%20%22x%22%20%24%28touch%20made%29?q=O%27Brien")
    assert body == "form" or json.loads(sent[0][1]) == {"name": AWKWARD, "lines": "a\n\\b\t"}
    assert "secret's" not in job.model_dump_json() and "s3cr3t" not in job.model_dump_json()


STATEMENT = "insert into t -- it's :not one\n values (:name, :lines, 1-:n, ':kept') returning *"
ROW = (AWKWARD, "a\n\\b\t", 6, ":kept")


def test_a_cases_text_stays_text_in_sqlite(planner, shop, tmp_path):
    query(shop.database, "create table t (name, lines, n, kept)")
    _, commands = plan_with(planner, sql_tool(STATEMENT), name=quoted(AWKWARD), n=quoted(-5))
    for command in commands:
        shell(command, tmp_path)
    assert query(shop.database, "select * from t") == [ROW] * 3 and not (tmp_path / "made").exists()


def test_a_cases_text_stays_text_in_postgresql_and_is_written_once(planners, tmp_path):
    import psycopg

    planner = planners(repeat_steps=True)
    with Postgres() as postgres:
        postgres.execute(
            "create table t (name text, lines text, n int, kept text, price numeric default 1.10)"
        )
        url = postgres.url().replace("+psycopg", "")
        planner.add_connection("pg", url, writable=True)
        job, commands = plan_with(planner, sql_tool(STATEMENT, "pg"), name=quoted(AWKWARD), n=quoted(-5))
        for command in commands:
            shell(command, tmp_path)
        with psycopg.connect(url) as db:
            assert db.execute("select name, lines, n, kept from t").fetchall() == [ROW] * 3
    assert job.result["manifest"]["entities"][0]["fields"]["price"] == "1.10"


def test_crashes_after_every_entry_make_nothing_twice(planners, shop):
    job = planners(crash=True, repeat_steps=True).plan(CASE, GOOD)
    assert shop.counts() == [1, 1, 1]
    guards = [each["resumeGuard"] for each in job.result["manifest"]["entities"]]
    assert guards == ["transaction", "transaction", "idempotency-key"]


def test_a_crash_between_the_targets_commit_and_ours_makes_nothing_twice(planner, shop, monkeypatch):
    from verbfleet.errors import Crashed

    from case_planner.tools import making

    crashed, unwrapped = [], making._unwrapped

    def crash_once(reply, envelope):
        if reply not in crashed and reply not in [each.get("data") for each in crashed]:
            crashed.append(reply)
            raise Crashed("the worker died")
        return unwrapped(reply, envelope)

    monkeypatch.setattr(making, "_unwrapped", crash_once)
    assert planner.plan(CASE, GOOD).succeeded
    assert (len(crashed), shop.counts()) == (3, [1, 1, 1])


def test_a_tool_that_hangs_goes_to_the_user_and_the_manifest_admits_the_doubt(planner, service):
    service.replies = [(201, {"id": "first"}), HANG]
    both = reading(entity("other", "thing"), entity("thing", "thing"), manual(1))
    job = planner.plan(CASE, both, tools=http_tool(timeout=0.3))
    assert (job.question.name, findings(job)) == ("gate", {("tool_unavailable", "thing")})
    assert "timed out. It may have made the entity" in job.question.diagnostics[0]["message"]
    other, thing = planner.reply(job, {}).result["manifest"]["entities"]
    assert (other["fields"], other["safeToResume"], "mayBeDuplicated" in other) == (
        {"id": "first"},
        False,
        False,
    )
    assert thing["mayBeDuplicated"] and len(service.requests) == 3


def test_a_statement_that_hangs_is_stopped(planner):
    endless = "with recursive n(i) as (select 1 union all select i + 1 from n) select max(i) from n"
    job = planner.plan(CASE, THING, tools=sql_tool(endless, timeout=0.1))
    assert job.question.name == "gate" and "timeout of 0.1 s" in job.question.diagnostics[0]["message"]


def test_a_busy_service_is_tried_again_only_under_a_key(planner, service):
    service.replies = [(503, "busy"), (201, {"id": 1}), (503, "busy")]
    assert planner.plan(CASE, THING, tools=http_tool(http={"idempotencyHeader": "X-Once"})).succeeded
    assert len({each["headers"]["X-Once"] for each in service.requests}) == 1
    job = planner.plan(CASE | {"id": "other"}, THING, tools=http_tool())
    assert "answered 503" in job.question.diagnostics[0]["message"] and len(service.requests) == 3


def test_a_command_makes_up_a_key_that_the_service_requires(planner, service, tmp_path):
    key = {"name": "Idempotency-Key", "in": "header", "required": True}
    spec = {"paths": {"/things": {"post": {"parameters": [key]}}}}
    tools = {"tools": [{"openapi": {"connection": "service", "spec": spec}}]}
    (thing,) = planner.plan(CASE, THING, tools=tools).result["manifest"]["entities"]
    shell(f"{thing['invokeCmd']}; {thing['invokeCmd']}", tmp_path)
    assert len({each["headers"]["Idempotency-Key"] for each in service.requests} - {None}) == 3


def test_a_connection_can_be_mended_at_the_gate(planner, service):
    planner.add_connection("service", service.url)
    job = planner.plan(CASE, THING, tools=http_tool())
    assert job.question.name == "gate" and "--writable" in job.question.diagnostics[0]["message"]
    planner.add_connection("service", f"http://127.0.0.1:{free_port()}", writable=True)
    job = planner.reply(job, {})
    assert "cannot reach" in (message := job.question.diagnostics[0]["message"]) and "may have" not in message
    planner.add_connection("service", moved := f"{service.url}/moved", writable=True)
    (thing,) = planner.reply(job, {}).result["manifest"]["entities"]
    assert "mayBeDuplicated" not in thing and moved in thing["invokeCmd"]


def test_an_envelope_tells_a_failure_and_only_it_is_dropped(planner, service):
    service.replies = [
        (200, {"code": 17, "message": "no stock"}),
        (200, {"code": 0, "message": "ok", "points": 5, "data": {"code": "C1", "message": "hi"}}),
    ]
    tools = http_tool(envelope={"data": "data", "drop": ["message"], "success": {"code": 0}})
    job = planner.plan(CASE, THING, tools=tools)
    assert "no stock" in job.question.diagnostics[0]["message"]
    (thing,) = planner.reply(job, THING).result["manifest"]["entities"]
    assert thing["fields"] == {"points": 5, "code": "C1", "message": "hi"}
    assert len({each["headers"]["Idempotency-Key"] for each in service.requests}) == 2


def test_a_faulty_tools_file_is_refused_before_any_question(planner):
    def refused(tools):
        return planner.plan(CASE, tools=tools).error.message

    assert "nowhere" in refused(sql_tool("select 1", "nowhere"))
    assert "needs a database" in refused(sql_tool("select 1", "service"))
    assert "two tools are called" in refused({"tools": http_tool()["tools"] * 2})
    assert "which it does not take" in refused(sql_tool("select :a", defaults={"b": 1}))
    assert "--password-env" in refused(http_tool(http={"headers": {"Authorization": "Bearer x"}}))
    assert "no `paths`" in refused({"tools": [{"openapi": {"connection": "service", "spec": {}}}]})


def test_openapi_operations_become_tools():
    node = {"$ref": "#/components/schemas/Category"}
    category = {
        "allOf": [
            {"properties": {"id": {"readOnly": True}, "name": {"type": "string"}}, "required": ["id", "name"]}
        ],
        "properties": {"parent": node, "rank": {"anyOf": [{"type": "integer"}, {"type": "null"}]}},
    }
    body = {"requestBody": {"content": {"application/json": {"schema": node}}}}
    spec = {
        "paths": {
            "/categories": {"post": body},
            "/categories/{name}/archive": {"post": body | {"operationId": "archive"}},
        },
        "components": {"schemas": {"Category": category}},
    }
    create, archive = tools_of(spec, OpenApi(connection="api"))
    assert (create.name, create.makes, archive.makes) == ("post_categories", "category", None)
    assert {name: each.required for name, each in create.parameters.items()} == {
        "name": True,
        "parent": False,
        "rank": False,
    }
    assert create.parameters["rank"].shape == {"type": "integer"} and json.dumps(create.summary())

    node["$ref"] = "file:///nowhere.json#/x"
    with pytest.raises(Refusal, match="bundle the description"):
        tools_of(spec, OpenApi(connection="api"))
