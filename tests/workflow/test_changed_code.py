"""Code that changes under a waiting job stops it, and never repeats an effect."""

import pytest
from pydantic import BaseModel

from tests.support.flows import value_of
from verbfleet import Refusal


class Parcel(BaseModel):
    weight: int


def workflow(lab, change=""):
    def parcel() -> Parcel:
        return Parcel(weight=1)

    def order(flow, request):
        if change == "refuses":
            raise Refusal("closed")
        if change == "returns early":
            return "early"
        if change == "new step":
            flow.step("audit", lab.counted("audit"))
        if change == "other kind":
            flow.sleep("charge", 1)
        elif change != "step removed":
            charge = parcel if change == "other type" else lab.counted("charge", "paid")
            try:
                flow.step(
                    "bill" if change == "renamed" else "charge", charge, 11 if change == "arguments" else 10
                )
            except BaseException:
                if change != "arguments":
                    raise
        agreed = flow.ask("approve", bool, prompt="Ship two?" if change == "prompt" else "Ship one?")
        return agreed and flow.step("ship", lab.counted("ship", "shipped"))

    return order


@pytest.mark.parametrize(
    "change",
    [
        "arguments",
        "renamed",
        "new step",
        "step removed",
        "other kind",
        "other type",
        "prompt",
        "refuses",
        "returns early",
    ],
)
def test_a_change_stops_the_job_and_a_retry_with_the_old_code_finishes_it(lab, change):
    waiting = lab.start(workflow(lab))
    lab.install(workflow(lab, change))
    stopped = lab.wait(lab.answer(waiting, True))
    assert (stopped.state, stopped.error.code, lab.calls) == ("failed", "workflow_changed", {"charge": 1})
    lab.install(workflow(lab))
    assert (value_of(lab.wait(lab.retry(stopped))), lab.calls) == ("shipped", {"charge": 1, "ship": 1})


def test_recorded_calls_may_change_places_and_new_ones_may_follow_them(lab):
    def workflow(names, *later):
        def order(flow, request):
            found = {name: flow.step(name, lab.counted(name, name)) for name in names}
            flow.ask("approve", bool, prompt="?")
            return found | {name: flow.step(name, lab.counted(name, name)) for name in later}

        return order

    waiting = lab.start(workflow("ab"))
    lab.install(workflow("ba", "c"))
    assert value_of(lab.wait(lab.answer(waiting, True))) == {"a": "a", "b": "b", "c": "c"}
    assert lab.calls == {"a": 1, "b": 1, "c": 1}


def test_a_job_waits_for_the_version_that_began_it(lab):
    waiting = lab.start(workflow(lab))
    lab.install(workflow(lab, "renamed"), version="2")
    with pytest.raises(TimeoutError, match="is queued"):
        lab.wait(lab.answer(waiting, True))
    assert lab.job(waiting).needs == "lab@1"
    lab.install(workflow(lab))
    assert value_of(lab.wait(waiting.id)) == "shipped"


def test_a_workflow_that_catches_its_suspension_can_do_nothing_more(lab):
    def careless(flow, request):
        try:
            return flow.ask("approve", bool, prompt="?")
        except BaseException:
            return "caught"
        finally:
            flow.step("tidy", lab.counted("tidy"))

    waiting = lab.start(careless)
    assert waiting.question and not lab.calls
    assert (value_of(lab.wait(lab.answer(waiting, True))), lab.calls) == (True, {"tidy": 1})
