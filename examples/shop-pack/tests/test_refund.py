from decimal import Decimal

from verbfleet import testing

from shop_pack import Decision, pack


def test_a_refund_is_paid_once_however_often_the_job_crashes():
    request = {"order": "A-1001", "addresses": ["ada@example.org", "no address"], "cooling_off": 86_400}
    answers = {"approve": [Decision(approve=True, amount=Decimal(60)), Decision(approve=True)]}
    with testing.Harness(pack, crash=True, repeat_steps=True) as fleet:
        job = fleet.perform("shop.refund", request, answers=answers)
        assert (job.result["refunded"], job.result["notified"], len(job.warnings)) == ("49.90", 1, 1)
        assert "| A-1001 | 1 | 7.97 |" in fleet.download(job.result["report"]).decode()


def test_a_refund_that_is_turned_down_pays_nothing():
    job = testing.run(pack, "refund", {"order": "A-1002"}, answers={"approve": {"approve": False}})
    assert [entry.name for entry in job.entries] == ["quote", "approve"]


def test_an_unknown_order_is_refused():
    assert testing.run(pack, "refund", {"order": "B-1"}).error.code == "order_not_found"
