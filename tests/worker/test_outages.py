"""Nothing accepted is lost when Redis, the database or the blob store is away."""

import time

import pytest

from tests.support.servers import Postgres, eventually
from tests.support.toy_fleet import RealToyFleet
from tests.support.toy_verbs import starts
from verbfleet.errors import Unavailable

LEASE = 1.5


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as postgres:
        yield postgres


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, postgres):
    folder = tmp_path_factory.mktemp("fleet")
    with RealToyFleet(folder, database_url=postgres.new_database(), lease_seconds=LEASE) as fleet:
        fleet.start_worker(concurrency=2)
        yield fleet


@pytest.mark.parametrize(("harm", "mend"), [("kill", "start"), ("freeze", "resume")])
def test_with_redis_away_submitting_is_prompt_and_the_jobs_run_when_it_is_back(fleet, harm, mend):
    fleet.run("echo", {})
    getattr(fleet.redis, harm)()
    try:
        began = time.monotonic()
        jobs = [fleet.service.submit("echo", {"value": value}) for value in range(3)]
        assert time.monotonic() - began < 10
    finally:
        getattr(fleet.redis, mend)()
    assert [(job.result["value"], job.attempt) for job in map(fleet.settled, jobs)] == [
        (0, 1),
        (1, 1),
        (2, 1),
    ]


def test_a_result_that_could_not_be_published_is_published_later(fleet, tmp_path):
    gate, trail = tmp_path / "gate", tmp_path / "trail"
    job = fleet.service.submit("echo", {"gate": str(gate), "trail": str(trail)})
    eventually(lambda: starts(trail))
    fleet.redis.kill()
    try:
        gate.touch()
        assert fleet.settled(job).outcome == "ready"
    finally:
        fleet.redis.start()
    assert fleet.celery.AsyncResult(job.id).get(60)["outcome"] == "ready"
    assert eventually(fleet.fleet.publisher.fleet_id) == fleet.fleet.identity.fleet_id


def test_a_database_outage_is_named_costs_no_attempt_and_loses_no_plain_message(fleet, postgres, tmp_path):
    [worker], gate, trail = fleet.workers, tmp_path / "gate", tmp_path / "trail"
    running = fleet.service.submit("echo", {"gate": str(gate), "trail": str(trail)})
    eventually(lambda: starts(trail))
    known = len(fleet.service.jobs().jobs)
    postgres.stop()
    try:
        with pytest.raises(Unavailable, match=f"127.0.0.1:{postgres.port}.* is unavailable"):
            fleet.service.submit("echo", {})
        sent = fleet.send("echo", {"value": "sent meanwhile"})
        eventually(lambda: worker.output().count(sent.id) > 6, "the message to be put back for over a lease")
    finally:
        postgres.start()
    assert sent.get(60)["result"] == {"value": "sent meanwhile"}
    assert len(fleet.service.jobs().jobs) == known + 1
    fleet.run("nap", {"value": LEASE / 2})
    gate.touch()
    assert (fleet.settled(running).outcome, len(starts(trail))) == ("ready", 1)


def test_a_job_that_finds_something_unavailable_says_so_and_is_tried_again(fleet, tmp_path):
    gate, trail = tmp_path / "gate", tmp_path / "trail"
    request = {"value": ["Unavailable", "the disk is full"], "gate": str(gate), "trail": str(trail)}
    job = fleet.service.submit("throw", request)
    eventually(lambda: len(starts(trail)) > fleet.settings.max_crashes)
    assert fleet.service.job(job.id).error.message == "the disk is full"
    gate.touch()
    assert (fleet.settled(job).outcome, fleet.settled(job).error) == ("ready", None)


def test_something_on_the_queue_that_is_no_message_does_not_end_the_worker(fleet):
    fleet.redis.client().lpush("verbfleet", "no message")
    assert fleet.run("echo", {}).outcome == "ready"
