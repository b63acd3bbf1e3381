import pytest
from pydantic import BaseModel, field_validator

from tests.support.flows import Lab, trail, value_of
from tests.support.model_server import ModelServer, fails, says
from verbfleet import Refusal, Unanswered
from verbfleet.errors import Conflict, Forbidden


class Amount(BaseModel):
    cents: int

    @field_validator("cents")
    @classmethod
    def whole_euros(cls, cents):
        if cents % 100:
            raise ValueError("give whole euros")
        return cents


def two_approvals(flow, request):
    return [flow.ask(name, bool, prompt=f"{name}?") for name in ("pay", "delete")]


def test_an_answer_sent_twice_approves_one_question(lab):
    first = lab.start(two_approvals)
    lab.answer(first, True)
    lab.answer(first, True)
    second = lab.wait(first.id)
    assert lab.answer(first, True).question == second.question != first.question
    with pytest.raises(Conflict, match="answered already by tester, and differently"):
        lab.answer(first, False)
    for wrong in (f"{first.id}:3", "other:1", "", "nonsense\0"):
        with pytest.raises(Conflict):
            lab.answer(first.id, True, question_id=wrong)
    done = lab.wait(lab.answer(first.id, False))
    assert value_of(done) == [True, False] and lab.answer(first, True) == done
    assert [(entry.name, entry.actor, entry.value) for entry in lab.entries(done)] == [
        ("pay", "tester", True),
        ("delete", "tester", False),
    ]


def test_a_bad_answer_is_refused_or_asked_about_and_the_job_keeps_waiting(lab):
    def check(amount):
        lab.calls[amount.cents] += 1
        return ["that is too much"] if amount.cents > 500 else []

    def refund(flow, request):
        amount = flow.ask("amount", Amount, prompt="How much?", check=check)
        flow.sleep("pause", 5)
        return amount.cents

    lab.crash()
    job = lab.start(refund)
    for bad, why in (
        ({"cents": "5"}, "not of type 'integer'"),
        ({"cents": 1, "euro": 1}, "'euro' was unexpected"),
    ):
        with pytest.raises(Refusal, match=why):
            lab.answer(job, bad)
    for cents, why in ((150, "cents: give whole euros"), (900, "that is too much")):
        job = lab.wait(lab.answer(job, {"cents": cents}))
        assert [fault["message"] for fault in job.question.diagnostics] == [why]
        assert job.question.context["last_answer"] == {"cents": cents}
    job = lab.wait(lab.answer(job, Amount(cents=200)))
    assert (value_of(job), lab.calls) == (200, {900: 1, 200: 1})
    assert [state for _, state in trail(job)] == ["refused", "refused", "done", "done"]


def test_rounds_are_bounded(lab):
    def picky(flow, request):
        return flow.ask(
            "word", str, prompt="?", check=lambda word: None if word == "right" else "wrong", rounds=2
        )

    assert value_of(lab.start(picky, answers={"word": ["a", "right"]})) == "right"
    job = lab.start(picky, answers={"word": ["a", "b", "right"]})
    assert (job.outcome, job.error.code) == ("blocked", "rounds_exhausted")


def test_a_timeout_returns_the_default_or_raises_and_a_late_answer_is_refused(lab):
    def patient(flow, request):
        first = flow.ask("first", bool, prompt="?", timeout=3600, default=False)
        try:
            flow.ask("second", bool, prompt="?", timeout=60)
        except Unanswered:
            return [first, flow.ask("third", bool, prompt="?", timeout=60)]

    job = lab.start(patient)
    assert (job.state, job.error.code) == ("failed", "question_expired")
    with pytest.raises(Conflict, match="is not open"):
        lab.answer(job.id, True, question_id=f"{job.id}:1")
    again = lab.wait(lab.retry(job))
    assert again.question.name == "third" and again.wake_at
    assert value_of(lab.wait(lab.answer(again, True))) == [False, True]


def test_the_sender_can_be_barred_from_answering(lab):
    def four_eyes(flow, request):
        flow.ask("approve", bool, prompt="?", not_by=[flow.actor])
        return flow.answered_by("approve")

    job = lab.start(four_eyes)
    for actor in ("tester", None):
        with pytest.raises(Forbidden):
            lab._fleet.service(job.scope, actor).answer(job.id, True)
    lab._fleet.service(job.scope, "grace").answer(job.id, True)
    assert value_of(lab.wait(job.id)) == "grace"


def test_the_model_drafts_and_mends_and_then_leaves_the_question_to_a_person():
    def drafted(flow, request):
        amount = flow.ask("amount", Amount, prompt="How much?", context={"order": 7}, draft=True)
        return [amount.cents, flow.answered_by("amount"), flow.ask("count", int, prompt="?", draft=True)]

    with ModelServer() as server, Lab(model_url=server.url, model_name="m", crash=True) as lab:
        server.script(says({"cents": 150}), says({"cents": 100}), says({"answer": 3}))
        assert value_of(lab.start(drafted)) == [100, "model m", 3]
        assert (
            len(server.requests) == 3 and "give whole euros" in server.requests[1]["messages"][-1]["content"]
        )

        server.script(says("words"), says({"cents": "x"}), says({"cents": 1}), fails(401))
        job = lab.start(drafted)
        assert len(server.requests) == 3 and [entry.kind for entry in job.entries] == ["draft"] * 3 + ["ask"]
        job = lab.wait(lab.answer(job, {"cents": 100}))
        assert [fault["code"] for fault in job.question.diagnostics] == ["model_unavailable"]
        assert value_of(lab.wait(lab.answer(job, 4))) == [100, "tester", 4]
