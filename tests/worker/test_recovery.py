"""Nothing accepted is lost when workers are killed, frozen or stopped."""

import os
import signal

import pytest

from tests.support.databases import new_database
from tests.support.servers import eventually
from tests.support.toy_fleet import RealToyFleet
from tests.support.toy_verbs import starts
from verbfleet.jobs.sweeper import sweep_seconds
from verbfleet.settings import Settings

LEASE = 2


@pytest.fixture
def fleet(tmp_path):
    database = new_database("postgresql", tmp_path)
    with RealToyFleet(tmp_path, database_url=database, lease_seconds=LEASE, stop_seconds=0.3) as fleet:
        fleet.gate, fleet.trail = tmp_path / "gate", tmp_path / "trail"
        fleet.held = {"gate": str(fleet.gate), "trail": str(fleet.trail)}
        yield fleet


def nth_start(fleet, number):
    return eventually(lambda: starts(fleet.trail)[number - 1 :], f"start number {number}")[0]


def holder(fleet, start):
    return next(worker for worker in fleet.workers if worker.name == start.worker)


def test_a_job_outlives_a_frozen_worker_a_killed_slot_and_a_killed_worker(fleet):
    fleet.start_workers(2)
    sent = fleet.send("echo", fleet.held)
    frozen = holder(fleet, nth_start(fleet, 1))
    frozen.freeze()
    second = nth_start(fleet, 2)
    frozen.resume()
    eventually(lambda: "superseded" in frozen.output(), "the thawed worker to let go")
    os.kill(second.pid, signal.SIGKILL)
    killed = holder(fleet, nth_start(fleet, 3))
    killed.kill()
    last = nth_start(fleet, 4)
    fleet.gate.touch()
    job = sent.get(60)
    assert (job["outcome"], job["attempt"], job["worker"]) == ("ready", 4, last.worker)
    assert last.worker != killed.name


def test_by_default_a_rescue_is_due_within_30_seconds():
    settings = Settings.model_construct()
    assert settings.lease_seconds + 2 * sweep_seconds(settings) < 30


def test_a_poison_job_fails_after_four_crashes_while_the_others_go_on(fleet):
    fleet.start_worker(concurrency=2)
    poison = fleet.send("die", fleet.held)
    others = []
    while not poison.ready():
        others.append(fleet.run("nap", {"value": 0.1}))
    job = poison.get(60)
    assert (job["state"], job["error"]["code"], len(starts(fleet.trail))) == ("failed", "too_many_crashes", 4)
    assert {other.outcome for other in others} == {"ready"}


def test_a_job_that_outlasts_lease_and_visibility_timeout_runs_once_and_holds_up_no_other_queue(fleet):
    for worker in (fleet.launch_worker("slow", queues=["long"], concurrency=2), fleet.launch_worker("quick")):
        worker.wait_ready()
    first = fleet.send("echo", fleet.held, queue="long")
    nth_start(fleet, 1)
    eventually(lambda: not fleet.redis.client().hlen("unacked"), "the message to be delivered again")
    more = [fleet.service.submit("echo", fleet.held | {"meta": {"queue": "long"}}) for _ in range(2)]
    assert fleet.run("nap", {"value": LEASE}).worker == "quick"
    fleet.gate.touch()
    assert {(job.worker, job.attempt) for job in map(fleet.settled, [first, *more])} == {("slow", 1)}
    assert len(starts(fleet.trail)) == 3


@pytest.mark.long
def test_a_rolling_restart_under_load_loses_nothing_and_counts_no_crash(fleet):
    old = fleet.start_workers(2, max_crashes=1, lease_seconds=15)
    asking = fleet.run("ask", {})
    long = fleet.service.submit("echo", fleet.held)
    parent = fleet.service.submit("fan", {"value": [["nap", {"value": 0.05}]] * 30})
    sent = [fleet.send("nap", {"value": 0.05}) for _ in range(20)]
    nth_start(fleet, 1)
    for worker in old:
        fleet.launch_worker(max_crashes=1, lease_seconds=15)
        assert worker.stop() == 0
    fleet.gate.touch()
    assert fleet.settled(long).outcome == "ready" and fleet.settled(long).attempt > 1
    assert fleet.settled(parent).result["value"] == [["done", 0.05]] * 30
    assert {result.get(60)["outcome"] for result in sent} == {"ready"}
    assert fleet.settled(fleet.service.answer(asking.id, 1)).worker in ("worker-3", "worker-4")
    assert not {worker.name for worker in fleet.store.workers.alive()} & {"worker-1", "worker-2"}
