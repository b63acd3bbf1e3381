from .support import SHOP_TOOLS, entity, manual, pasted, query, reading
from .test_gate import CASE, GOOD, INVENTED

SIMPLE = reading(entity("buyer", "customer"), manual(1))


def test_a_batch_builds_its_context_once_and_a_bad_case_spares_the_rest(planner, shop):
    asked = []

    def answer(question):
        asked.append(question.name)
        if question.name == "knowledge-build":
            return {"entities": [{"name": "order"}]}
        assert question.context["businessContext"]["entities"][0]["name"] == "order"
        return INVENTED if question.context["case"]["id"] == "bad" else GOOD

    empty = {"sourceType": "paste", "id": "empty", "text": ""}
    sources = [
        CASE | {"id": "bad"},
        empty,
        CASE,
        CASE,
        pasted("Other", "Words", name="CASE"),
        CASE | {"id": "b"},
    ]
    request = {"sources": sources, "tools": SHOP_TOOLS, "requirements": "We take orders."}
    job = planner.perform(
        "cases.dispatch", request, answers={"knowledge-build": answer, "parse-case": answer}
    )
    assert (job.question.name, asked.count("knowledge-build"), shop.counts()) == ("gate", 1, [3, 2, 2])

    result = planner.reply(job, {"giveUp": True}).result
    assert (result["planned"], result["failed"]) == (2, 3)
    bad, empty, good, twin, _ = result["cases"]
    assert (
        "given up" in bad["error"]
        and empty["error"] == "empty: it is empty"
        and "has this name" in twin["error"]
    )
    assert planner.job(good["job"]).result["manifest"]["case"] == "case"


def test_several_cases_must_go_through_the_dispatcher(planner):
    assert (
        planner.plan({"sourceType": "paste", "text": "ID\tSteps\n1\tPay\n2\tLeave"}).error.code
        == "several_cases"
    )


def test_cases_and_plans_come_from_a_case_system(planner, service):
    steps = [{"content": "<p>Pay &amp; go</p>", "expected": "Paid"}]
    service.replies = {
        "/api/plans/9": (
            200,
            {"tests": [{"case_id": 1}, {"case_id": 404}], "links": {"next": "/api/plans/9?page=2"}},
        ),
        "/api/plans/9?page=2": (
            200,
            {"tests": [{"case_id": 3, "name": "Whole", "steps": "1. Leave"}], "links": {}},
        ),
        "/api/cases/1": (
            200,
            {"id": 1, "title": "Pay", "needs": "A customer", "custom_steps_separated": steps},
        ),
    }
    planner.add_connection("tms", f"{service.url}/api")
    system = {
        "connection": "tms",
        "case": {"path": "cases/{id}"},
        "plan": {"path": "plans/{id}", "data": "tests", "next": "links.next"},
        "fields": {"preconditions": "needs"},
    }
    tools = SHOP_TOOLS | {"caseSystem": system}
    job = planner.plan({"sourceType": "remote-case", "id": 1}, tools=tools)
    case = job.question.context["case"]
    assert (case["preconditions"], case["steps"]) == (
        ["A customer"],
        [{"step": 1, "text": "Pay & go", "expected": ["Paid"]}],
    )
    assert planner.reply(job, SIMPLE).result["manifest"]["caseSource"] == {
        "sourceType": "remote-case",
        "name": "1",
    }

    request = {"sources": [{"sourceType": "planId", "id": "9"}], "tools": tools}
    cases = planner.perform("cases.dispatch", request, answers={"parse-case": [SIMPLE]}).result["cases"]
    assert [(each["case"], each["error"] is None) for each in cases] == [
        ("1", True),
        ("404", False),
        ("3", True),
    ]
    assert "answered 404" in cases[1]["error"]
    assert "no `caseSystem.case`" in planner.plan({"sourceType": "remote-case", "id": "1"}).error.message


def test_a_case_system_may_be_a_database(planner, shop):
    query(shop.database, "create table written as select 'T''1' as id, '登录' as 用例标题, '1、登录' as 步骤")
    system = {"connection": "shop", "case": {"sql": "select * from written where id = :id"}}
    tools = SHOP_TOOLS | {"caseSystem": system}
    assert (
        planner.plan({"sourceType": "remote-case", "id": "T'1"}, SIMPLE, tools=tools).result["manifest"][
            "title"
        ]
        == "登录"
    )
    assert "no such case" in planner.plan({"sourceType": "remote-case", "id": "x"}, tools=tools).error.message
