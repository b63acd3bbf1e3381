import pytest

from case_planner.quotes import Sources, Unsourced
from case_planner.technical import technical


def origin(value, quote, text=None):
    return Sources({"case": text or quote}).origin(value, quote, {"金卡": "gold"})


@pytest.mark.parametrize(
    ("value", "quote", "text"),
    [
        ("gold", "A Gold-tier customer", None),
        ("gold", "a gold customer", "For a **gold**\ncustomer"),
        ("gold", "- a gold customer", "a gold customer"),
        ("gold", "一位金卡客户", None),
        ("A-1001", "order A-1001.", None),
        ("A-1001", "订单A-1001已支付", None),
        ("007", "agent 007", None),
        ("O'Brien", "O'Brien", "Mr O’Brien"),
        ("a*b*c", "a*b*c", None),
        (1200.5, "$1,200.50", None),
        ("49.90", "pays 49.9.", None),
        (49, "49.00", None),
        (-5, "balance -$5", None),
        (200, "单价２００元", None),
        (200, "数量1，200元", None),
        (5, "5kg", None),
        (2, "mug x2", None),
        (2, "Two mugs", None),
        (2, "买两件", None),
        (True, "active is TRUE", None),
    ],
)
def test_a_value_that_the_case_states_is_accepted(value, quote, text):
    assert origin(value, quote, text) == "case"


@pytest.mark.parametrize(
    ("value", "quote", "text"),
    [
        (500, "refund 500", "refund 50"),
        (500, "refund 50", None),
        (10, "refund 10", "refund 100"),
        (10, "refund 10", "refund 10.50, and 10 more"),
        (50, "12.50", None),
        (200, "1,200", None),
        (12, "12,50", None),
        (5, "balance -5", None),
        (5, "5", "balance -$5"),
        (-5, "balance 5", None),
        (5, "5万元", None),
        (5, "5k", None),
        (7, "agent 007", None),
        (1001, "order A-1001", None),
        (2026, "on 2026-01-05", None),
        (30, "at 10:30", None),
        (1, "true", None),
        (2, "twenty-two", None),
        (2, "two hundred", None),
        (2, "十二件", None),
        ("A-100", "order A-1001", None),
        ("a-1001", "order A-1001", None),
        ("old", "a gold customer", None),
        ("gold", "a non-gold customer", None),
        ("gold", "", "a gold customer"),
        (True, "an active customer", None),
    ],
)
def test_any_other_value_is_refused(value, quote, text):
    with pytest.raises(Unsourced):
        origin(value, quote, text)


@pytest.mark.parametrize(
    "text",
    [
        "Open https://shop.example/orders",
        "Call POST /orders/7/refund",
        "调用/api/orders接口",
        "Look in /tmp",
        r"Open C:\data\orders.xlsx",
        "Load fixtures/orders.json",
        "Run curl -X POST",
        "Run `python seed`",
        "Run python seed.py",
        "Run select * from orders",
        "Log in to staging.shop.com",
        "Log in to localhost",
        "连接10.0.0.12",
        "On db1:15432",
        "On port 8080",
        "端口：8080",
    ],
)
def test_commands_paths_hosts_and_ports_are_found(text):
    assert technical(text)


@pytest.mark.parametrize(
    "text",
    [
        "Select a product from the list, and/or delete from the cart",
        "Write to ada.dev@mail.example.com at 10:30 on 2026/01/05",
        "It costs $5/month, 3 kg / box, N/A, 50%/year",
        "单价5元/件，选择男/女，支持微信/alipay",
        "amount:1000, version 1.2.3.4, a cat - black",
        "Robert'); DROP TABLE customers; -- $(touch x)",
    ],
)
def test_business_words_are_not(text):
    assert technical(text) is None
