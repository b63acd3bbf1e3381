import json

import pytest
from tests.support.model_server import ModelServer, says
from verbfleet import Refusal

from .support import SHOP_TOOLS, action, entity, findings, manual, pasted, query, quoted, reading

CASE = pasted("A gold customer has ordered a lamp at 25.50", "Refund 10")
BUYER = entity("buyer", "customer", tier=quoted("gold", "A gold customer"))
ITEM = entity("item", "product", price=quoted(25.5, "at 25.50"))
PURCHASE = entity("purchase", "order", customer_id={"from": "buyer.id"}, product_id={"from": "item.id"})
REFUND = action(1, "refund_order", order_id={"from": "purchase.id"}, amount=quoted(10, "Refund 10"))
GOOD = reading(PURCHASE, BUYER, ITEM, REFUND)
INVENTED = reading(BUYER, entity("item", "product", price=quoted(99, "at 99")), PURCHASE, REFUND)


def test_entities_are_made_in_dependency_order_and_say_where_each_value_came_from(planner):
    buyer, item, purchase = planner.plan(CASE, GOOD).result["manifest"]["entities"]
    assert buyer["sources"] == {
        "tier": {"source": "case", "quote": "A gold customer"},
        "name": {"source": "default"},
        "email": {"source": "default"},
    }
    assert purchase["sources"]["product_id"] == {"source": "entity", "from": "item.id"}
    # The envelope's `code` is gone, and the order's own is kept.
    assert (purchase["fields"]["code"], purchase["fields"]["total"]) == ("SO-1001", 22.95)
    assert not {"message", "data"} & purchase["fields"].keys()
    assert item["invokeCmd"].startswith("sqlite3 ")


def test_an_invented_amount_makes_nothing_and_after_three_rounds_the_user_decides(planner, shop):
    job = planner.plan(CASE)
    for number in (1, 2, 3):
        assert (job.question.name, job.question.context["round"]) == ("parse-case", number)
        job = planner.reply(job, INVENTED)
        assert findings(job) == {
            ("unsourced_value", "item.price"),
            ("blocked", "purchase.product_id"),
            ("blocked", "step 1.order_id"),
        }
    assert (job.question.name, job.result, shop.counts()) == ("gate", None, [1, 0, 0])
    assert "is not in the case" in job.question.context["draft"]["entities"][1]["failReason"]

    with pytest.raises(Refusal, match="waive"):
        planner.answer(job, {"waive": ["item.price"]})
    job = planner.reply(job, {})
    assert job.question.name == "gate" and ("unsourced_value", "item.price") in findings(job)
    job = planner.reply(job, {"values": {"itme.price": 30}})
    assert "the places are buyer, item" in job.question.diagnostics[0]["message"]

    item = planner.reply(job, {"values": {"item.price": 30}}).result["manifest"]["entities"][1]
    assert (item["fields"]["price"], item["sources"]["price"]) == (30, {"source": "user"})
    assert shop.counts() == [1, 1, 1]
    assert planner.plan(CASE).result["manifest"]["entities"][1] == item


def test_a_case_can_be_given_up_and_says_what_was_left(planner):
    job = planner.plan(CASE, *[INVENTED] * 3, answers={"gate": {"giveUp": True}})
    assert (job.outcome, job.error.code, job.result) == ("blocked", "case_given_up", None)
    assert "buyer (id 1)" in job.error.message
    assert planner.plan(CASE).question.name == "parse-case"


def test_each_kind_of_fault_is_found(planner, shop):
    def found(*parts):
        return {each for each in findings(planner.plan(CASE, reading(*parts))) if each[0] != "blocked"}

    assert found(action(1, "refund_order", order_id=quoted(7, "Refund 10"))) == {
        ("unsourced_value", "step 1.order_id")
    }
    assert found(action(1, "refund_order", order_id={"value": 10})) == {
        ("unsourced_value", "step 1.order_id")
    }
    assert found(REFUND) == {("unknown_reference", "step 1.order_id")}
    assert found(action(1, "refund_order")) == {("missing_argument", "step 1.order_id")}
    assert found(manual(2)) == {("step_uncovered", "step 1"), ("unknown_step", "step 2")}
    assert found(BUYER, BUYER, manual(1)) == {("duplicate_name", "buyer")}
    assert found(entity("buyer", "customer", rank=quoted("gold")), manual(1)) == {
        ("unknown_argument", "buyer.rank")
    }
    assert found(entity("buyer", "customer", tier=quoted("lamp")), manual(1)) == {("tool_refused", "buyer")}
    assert shop.counts() == [0, 0, 0]
    assert found(BUYER, action(1, "get_order", order_id={"from": "buyer.no"})) == {
        ("unknown_reference", "step 1.order_id")
    }


def test_a_cycle_is_named_and_the_rest_is_made_once(planner, shop):
    first, second = (entity(a, "customer", name={"from": f"{b}.name"}) for a, b in ("ab", "ba"))
    job = planner.plan(CASE, reading(first, second, ITEM, manual(1)))
    assert "a needs b needs a" in job.question.diagnostics[0]["message"]
    assert shop.counts() == [0, 1, 0]
    assert planner.reply(job, GOOD).succeeded and shop.counts() == [1, 1, 1]


def test_an_entity_that_a_repair_replaces_is_reported(planner):
    job = planner.plan(CASE, reading(entity("buyer", "customer")), GOOD)
    assert [warning.message for warning in job.warnings] == [
        "buyer (id 1) was made for an earlier answer, and is not used"
    ]


def test_a_question_carries_what_its_answerer_needs(planner):
    context = {"entities": [{"name": "order"}], "rules": [{"text": "A limit", "quote": "at most 500"}]}
    job = planner.plan(CASE, requirements="Refund at most 500.", answers={"knowledge-build": context})
    question = planner.reply(job, INVENTED).question
    shown = question.context
    assert shown["case"]["steps"] == [{"step": 1, "text": "Refund 10"}]
    assert shown["businessContext"]["rules"][0]["quote"] in shown["requirements"]
    assert shown["tools"][1]["arguments"]["price"] == {"isRequired": True}
    assert shown["findings"] == question.diagnostics != []
    assert shown["last_answer"]["entities"][1]["attributes"]["price"]["value"] == 99
    assert {"entities", "actions"} < question.answer_schema["properties"].keys()


def test_a_value_may_come_from_the_requirements_or_their_saved_context(planner):
    context = {"rules": [{"text": "A limit", "quote": "at most 500"}]}
    answer = reading(entity("item", "product", price=quoted(500, "at most 500")), manual(1))
    wrong = {"rules": [{"text": "A limit", "quote": "at most 900", "entities": ["x"]}]}
    job = planner.plan(CASE, requirements="Refund at most 500.", answers={"knowledge-build": wrong})
    assert len(job.question.diagnostics) == 2
    built = planner.reply(planner.reply(job, context), answer).result
    assert built["manifest"]["entities"][0]["sources"]["price"]["source"] == "requirements"
    assert planner.plan(CASE, context=built["context"]).result == built
    assert ("unsourced_value", "item.price") in findings(planner.plan(CASE, answer))


def test_a_tool_is_asked_for_only_where_none_or_several_fit(planner):
    second = SHOP_TOOLS["tools"][0] | {"name": "create_member"}
    tools = SHOP_TOOLS | {"tools": [*SHOP_TOOLS["tools"], second]}
    job = planner.plan(CASE, reading(BUYER, ITEM, PURCHASE, REFUND | {"type": "pay_back"}), tools=tools)
    assert [(each["for"], each["fitting"]) for each in job.question.context["choices"]] == [
        ("buyer", ["create_customer", "create_member"]),
        ("step 1", []),
    ]
    with pytest.raises(Refusal, match="block_customer"):  # It would be run, and it makes nothing.
        planner.answer(job, {"tools": {"buyer": "block_customer", "step 1": None}})
    job = planner.reply(job, {"tools": {"buyer": "create_member", "step 1": None}})
    assert (job.question.name, findings(job)) == ("parse-case", {("no_tool", "step 1")})
    assert planner.reply(job, GOOD).result["manifest"]["entities"][0]["tool"] == "create_member"


def test_planning_again_asks_nothing_and_makes_nothing_unless_it_is_fresh(planner, shop):
    first = json.dumps(planner.plan(CASE, GOOD).result)
    assert (json.dumps(planner.plan(CASE).result), shop.counts()) == (first, [1, 1, 1])
    more = SHOP_TOOLS | {"tools": [*SHOP_TOOLS["tools"], SHOP_TOOLS["tools"][2] | {"name": "x", "does": "x"}]}
    assert json.dumps(planner.plan(CASE, tools=more).result) == first
    fresh = json.dumps(planner.plan(CASE, fresh=True).result)
    assert fresh != first and shop.counts() == [2, 2, 2]
    assert json.dumps(planner.plan(CASE).result) == fresh
    assert planner.plan(CASE, askAgain=True).question.name == "parse-case"


def test_a_technical_step_blocks_the_document_until_it_is_reworded(planner, shop):
    case = pasted("Environment: ready", "curl -X POST http://10.1.1.1:8080/pay with 10")
    case["text"] += "\n## Links\n\nhttps://tracker.example/T-1\n"
    job = planner.plan(case, reading(manual(1)))
    assert findings(job) == {("not_business_only", "step 1")}
    job = planner.reply(job, reading(manual(1), wording={"step 1": "Pay 25"}))
    assert findings(job) == {("unsourced_value", "step 1")}
    document = planner.reply(job, reading(manual(1), wording={"step 1": "Pay 10"})).result["document"]
    assert "1. Pay 10\n" in document and "http" not in document


def test_technical_data_is_left_to_the_manifest(planner, shop):
    case = pasted("A customer called /etc/motd <b>now</b>", "Greet customer {buyer.id}")
    result = planner.plan(
        case, reading(entity("buyer", "customer", name=quoted("/etc/motd")), manual(1))
    ).result
    assert query(shop.database, "select name from customers") == [("/etc/motd",)]
    assert "motd" not in result["document"]
    assert (
        r"called (see the manifest) \<b>now" in result["document"]
        and "Greet customer 1" in result["document"]
    )


def test_the_fleets_model_drafts_and_repairs_but_the_gate_is_the_users(planners, shop):
    with ModelServer() as model:
        planner = planners(model_url=model.url)
        model.script(
            says({}), says(INVENTED), says(reading(BUYER, ITEM, PURCHASE, REFUND | {"type": "pay_back"}))
        )
        model.replies.append(says({"tools": {"step 1": "refund_order"}}))
        assert planner.plan(CASE, requirements="We sell lamps.").succeeded and shop.counts() == [1, 1, 1]
        assert "is not in the case" in model.requests[2]["messages"][1]["content"]

        model.script(*[says(INVENTED)] * 4)
        assert planner.plan(CASE | {"id": "other"}).question.name == "gate" and len(model.requests) == 3
