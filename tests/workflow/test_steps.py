import asyncio
import subprocess
import sys
import threading
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import partial

import pytest
from pydantic import BaseModel, SecretStr

from tests.support.flows import Lab, trail, value_of
from verbfleet import BlobRef, Refusal, Retry, StepFailed
from verbfleet.errors import Crashed
from verbfleet.workflow.replay import Replay
from verbfleet.workflow.values import fingerprint


class Quote(BaseModel):
    price: Decimal
    day: date
    tags: tuple[str, ...] = ()


@dataclass
class Point:
    x: float


QUOTE = Quote(price=Decimal("12.50"), day=date(2026, 1, 2), tags=("a",))


def returning(value, annotation=None):
    def function():
        return value

    if annotation is not None:
        function.__annotations__["return"] = annotation
    return function


def test_a_journaled_step_never_runs_again_however_often_the_job_crashes(lab):
    def loop(flow, request):
        return [flow.step("round", lab.counted(number, number), number) for number in range(6)]

    lab.crash()
    job = lab.start(loop)
    assert (value_of(job), job.attempt) == (list(range(6)), 7)
    assert lab.calls == dict.fromkeys(range(6), 1)
    assert [(entry.occurrence, entry.tries) for entry in job.entries] == [(n, 1) for n in range(1, 7)]


def test_crashes_are_counted_since_the_last_entry():
    crashed = set()

    def crash_once(number):
        if number not in crashed or number == 9:
            crashed.add(number)
            raise Crashed("it died")

    def loop(flow, request):
        for number in range(request["rounds"]):
            flow.step("round", crash_once, number)

    with Lab() as lab:
        assert lab.start(loop, request={"rounds": 9}).outcome == "complete"
        stuck = lab.start(loop, request={"rounds": 10})
    assert (stuck.error.code, stuck.attempt) == ("too_many_crashes", 4)


@pytest.mark.parametrize(
    ("value", "annotation", "seen"),
    [
        (QUOTE, Quote, QUOTE),
        ([QUOTE], list[Quote], [QUOTE]),
        (QUOTE, "Quote", QUOTE),
        (Point(1.5), Point, Point(1.5)),
        ({1: {"a"}}, dict[int, set[str]], {1: {"a"}}),
        ((1, 2), None, [1, 2]),
        ({"z": 1, "a": 2**70}, None, {"z": 1, "a": 2**70}),
        (b"\x00\xff", bytes, b"\x00\xff"),
        (b"\x00\xff", None, b"\x00\xff"),
        ("nul \0 é", str, "nul \0 é"),
        (["long"] * 20_000, None, ["long"] * 20_000),
        ({"$blob": "x", "spilled": "bytes"}, None, {"$blob": "x", "spilled": "bytes"}),
    ],
    ids=range(12),
)
def test_a_result_is_the_same_when_it_is_made_and_when_it_is_replayed(lab, value, annotation, seen):
    found = []

    def twice(flow, request):
        found.append(flow.step("make", returning(value, annotation)))
        flow.sleep("pause", 60)

    value_of(lab.start(twice))
    assert list(map(repr, found)) == [repr(seen)] * 2


@pytest.mark.parametrize(
    ("value", "annotation", "why"),
    [
        (QUOTE, None, "holds a Quote, which is not a JSON value; annotate"),
        (float("nan"), float, "holds nan"),
        ({1: 2}, None, "key that is not text"),
        ("text", Quote, "the result of 'make' is not valid"),
        (SecretStr("word"), SecretStr, "holds a secret"),
        (object(), threading.Thread, "cannot be written as JSON"),
    ],
)
def test_a_result_that_the_journal_would_alter_fails_the_job(lab, value, annotation, why):
    def make(flow, request):
        flow.step("make", returning(value, annotation))

    job = lab.start(make)
    assert job.state == "failed" and why in job.error.message


def test_a_step_that_repeats_has_one_key_and_no_other_step_has_it(lab):
    keys = []

    def pay(flow, request):
        for _ in range(2):
            flow.step("pay", lambda: keys.append(flow.idempotency_key))

    lab.crash(repeat_steps=True)
    lab.start(pay)
    lab.start(pay)
    assert keys[::2] == keys[1::2] and len(set(keys)) == 4


def test_a_failing_step_is_tried_by_its_policy_and_waits_without_a_slot(lab):
    def flaky():
        lab.calls["flaky"] += 1
        if lab.calls["flaky"] < 4:
            raise ConnectionError("refused")
        return "at last"

    def patient(flow, request):
        return flow.step("call", flaky, retry=Retry(tries=5, delay=600, backoff=10, max_delay=7000))

    before = lab._journal.skipped_seconds
    job = lab.start(patient)
    assert (value_of(job), job.entries[0].tries, job.entries[0].error, job.attempt) == ("at last", 4, None, 4)
    assert lab._journal.skipped_seconds - before == pytest.approx(600 + 6000 + 7000, abs=120)


def test_a_failure_can_be_caught_and_is_replayed_as_one(lab):
    def fail(kind):
        lab.calls[kind] += 1
        raise {"key": KeyError("k"), "refusal": Refusal("no such order", code="no_order")}[kind]

    def saga(flow, request):
        try:
            flow.step("charge", fail, "key", retry=Retry(on=ConnectionError))
        except StepFailed as error:
            flow.step("undo", lab.counted("undo"), error.message)
        flow.step("look up", fail, "refusal", retry=5)

    lab.crash()
    job = lab.start(saga)
    assert (job.outcome, job.error.code, lab.calls) == (
        "blocked",
        "no_order",
        {"key": 1, "undo": 1, "refusal": 1},
    )
    assert "step 'charge' failed: KeyError: 'k' (test_steps.py:" in job.entries[0].error.message


def test_a_retry_goes_on_from_the_failed_step_with_the_same_key(lab):
    keys = []

    def ship(flow):
        keys.append(flow.idempotency_key)
        return 1 / (len(keys) > 2)

    def order(flow, request):
        flow.step("charge", lab.counted("charge"))
        return flow.step("ship", ship, flow)

    first = lab.start(order)
    assert (first.state, first.error.code) == ("failed", "step_failed")
    second = lab.wait(lab.retry(first))
    never_started = lab.cancel(lab.retry(second))
    last = lab.wait(lab.retry(never_started))
    assert (value_of(last), last.retry_of, lab.calls) == (1, never_started.id, {"charge": 1})
    assert len(keys) == 3 and len(set(keys)) == 1
    assert trail(lab.job(first)) == [("charge", "done"), ("ship", "failed")]


def test_a_step_past_its_timeout_fails_and_has_no_later_effect(lab):
    release, ended = threading.Event(), threading.Event()

    def stuck():
        try:
            release.wait()
            lab.calls["effect"] += 1
        finally:
            ended.set()

    def slow(flow, request):
        assert flow.step("quick", lambda: flow.idempotency_key, timeout=300)
        flow.step("stuck", stuck, timeout=0.3)

    job = lab.start(slow)
    release.set()
    assert job.state == "failed" and "ran past its timeout of 0.3 s" in job.error.message
    assert ended.wait(60) and not lab.calls


def test_a_step_may_be_async_or_partial(lab):
    async def add(first, second=0) -> int:
        await asyncio.sleep(0)
        return first + second

    def sums(flow, request):
        return flow.step("add", partial(add, second=2), 1)

    assert value_of(lab.start(sums)) == 3


SOLVED = []


def solve(flow, room) -> BlobRef:
    SOLVED.append(room)
    return flow.save(room.encode(), "plan.txt")


def test_a_cached_step_is_shared_by_version_and_arguments_unless_the_data_is_personal(lab):
    def plan(flow, request):
        return flow.read(flow.step("solve", solve, flow, request["room"], cache=True)).decode()

    def solved_anew(room="hall", version="1", **more):
        before = len(SOLVED)
        assert value_of(lab.start(plan, request={"room": room, **more}, version=version)) == room
        return len(SOLVED) > before

    assert [solved_anew(), solved_anew(), solved_anew("study"), solved_anew(version="2")] == [
        True,
        False,
        True,
        True,
    ]
    assert solved_anew(inputs={"contains_personal_data": True})
    assert [solved_anew("den", contains_personal_data=True), solved_anew("den")] == [True, True]
    for blob in list(lab._fleet.blobs.list()):
        if blob.scope == lab._settings.scope:
            lab._fleet.blobs.delete_unused(blob.scope, blob.pin, float("inf"))
    assert solved_anew()
    lab.reset()
    assert solved_anew()


def test_the_store_lasts_between_jobs_within_a_scope(lab):
    def remember(flow, value):
        flow.store["latest"] = QUOTE
        return [flow.store.setdefault("first", value), flow.store.pop("latest")["price"], list(flow.store)]

    def keep(flow, request):
        return flow.step("remember", remember, flow, request["value"])

    assert value_of(lab.start(keep, request={"value": 1})) == [1, "12.50", ["first"]]
    assert value_of(lab.start(keep, request={"value": 2}))[0] == 1
    lab.reset()
    assert value_of(lab.start(keep, request={"value": 3}))[0] == 3


@pytest.mark.parametrize(
    ("misuse", "why"),
    [
        (
            lambda flow, _: flow.step("outer", lambda: flow.sleep("inner", 1)),
            "flow.sleep was called inside the step",
        ),
        (lambda flow, _: flow.store, "flow.store is for use inside a step"),
        (lambda flow, _: flow.step("sum", sum([1])), "takes a function"),
        (lambda flow, _: flow.step("", dict), "takes a name first"),
        (lambda flow, _: flow.step("read", len, threading.Lock()), "must be JSON values"),
        (lambda flow, _: flow.step("read", sum, iter([1])), "make a list"),
        (
            lambda flow, request: flow.step("hidden", lambda: request, cache=True),
            "may use only its arguments",
        ),
        (lambda flow, _: flow.sleep("back", -1), "a duration is"),
        (lambda flow, _: flow.ask("ok", bool, prompt="?", role="review", draft=True), "no model may draft"),
        (lambda flow, _: flow.call("child", "lab.wrogn", {}), "did you mean 'lab.wrong'"),
        (lambda flow, _: flow.step("far", dict, queue="a b"), "the queue is not valid"),
        (lambda flow, _: {}["gone"], "lab.wrong raised KeyError: 'gone'"),
        (lambda flow, _: sys.exit(3), "raised SystemExit"),
    ],
)
def test_a_mistake_in_a_workflow_fails_the_job_and_is_named(lab, misuse, why):
    def wrong(flow, request):
        return misuse(flow, request)

    job = lab.start(wrong)
    assert job.state == "failed" and why in job.error.message


def test_arguments_have_the_same_fingerprint_in_every_process_and_differ_where_they_differ():
    code = "from verbfleet.workflow.values import *; print(fingerprint([{'a', 'b', 'c', 'd'}], ''))"
    printed = subprocess.check_output([sys.executable, "-c", code], env={"PYTHONHASHSEED": "7"}, text=True)
    assert printed.strip() == fingerprint([{"d", "c", "b", "a"}], "")
    values = [1, "1", 1.0, True, [1], {1}, {1: 1}, {"1": 1}, b"1", Decimal(1), SecretStr("a"), SecretStr("b")]
    assert len({fingerprint(value, "") for value in values}) == len(values)


def test_a_worker_that_lost_the_job_right_after_claiming_it_runs_no_step(lab, monkeypatch):
    transitions, begin = lab._fleet.store.transitions, Replay.__init__

    def after_a_freeze(replay, context):
        if context.claim.version.attempt == 1:
            transitions.crash(context.claim.version, "its lease ran out")
        begin(replay, context)

    def pay(flow, request):
        return flow.step("pay", lab.counted("pay", "paid"))

    monkeypatch.setattr(Replay, "__init__", after_a_freeze)
    job = lab.start(pay)
    assert (value_of(job), job.attempt, lab.calls) == ("paid", 2, {"pay": 1})
