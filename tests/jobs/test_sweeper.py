"""A worker's sweep and its runner, driven by hand."""

import pytest
from sqlalchemy import update

from tests.support.toy_fleet import RealToyFleet
from verbfleet.broker.publisher import own_list
from verbfleet.jobs.attempt import StopSignal
from verbfleet.jobs.runner import MAX_SETBACKS
from verbfleet.jobs.sweeper import sweep
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.tables.workers import workers
from verbfleet.store.database.workers import WorkerInfo, this_release

MESSAGES = own_list("verbfleet")


@pytest.fixture
def fleet(tmp_path):
    with RealToyFleet(tmp_path, lease_seconds=600) as fleet:
        worker = WorkerInfo("id", "name", ("verbfleet",), 1, this_release(), "none")
        fleet.round = lambda: sweep(fleet.store, fleet.fleet.dispatcher, fleet.settings, worker)
        yield fleet


def let_pass(fleet, seconds):
    fleet.store.database.run(update(jobs).values(due_at=jobs.c.due_at - seconds))


def test_a_backlog_is_sent_again_only_when_the_broker_has_lost_it(fleet):
    redis = fleet.redis.client()
    for _ in range(30):
        fleet.service.submit("echo", {})
    for harm in (lambda: None, redis.flushall, lambda: None):
        harm()
        let_pass(fleet, 600)
        fleet.round()
        fleet.round()
        assert redis.llen(MESSAGES) == 30


def test_jobs_on_their_way_to_a_slot_are_not_sent_again(fleet):
    redis, backlog = fleet.redis.client(), [fleet.service.submit("echo", {}) for _ in range(5)]
    let_pass(fleet, 600)
    for taken, job in enumerate(backlog[:4], 1):
        redis.rpop(MESSAGES)
        fleet.round()
        assert redis.llen(MESSAGES) == 5 - taken
        fleet.store.transitions.claim(job.id, "slot")


def test_after_a_partial_loss_the_oldest_jobs_still_go_first_and_the_rest_are_sent_again(fleet):
    redis, backlog = fleet.redis.client(), [fleet.service.submit("echo", {}).id for _ in range(6)]
    redis.rpop(MESSAGES, 4)
    redis.lpush("verbfleet", "a plain caller's message, which hides no loss")
    started = []
    for _ in "ab":
        while redis.rpop(MESSAGES):
            started.append(fleet.store.transitions.claim_next("verbfleet", None, "slot").version.job_id)
        let_pass(fleet, 201)
        fleet.round()
    assert started == backlog


def test_no_job_is_taken_back_until_the_database_has_been_there_for_a_lease(fleet):
    job = fleet.service.submit("echo", {})
    fleet.store.transitions.claim(job.id, "silent")
    let_pass(fleet, 601)
    fleet.round()
    assert fleet.service.job(job.id).state == "running"
    fleet.store.database.run(update(workers).values(steady_since=workers.c.steady_since - 600))
    fleet.round()
    assert fleet.service.job(job.id).state == "queued"


def test_what_stays_unavailable_fails_the_job_in_the_end_with_its_cause(tmp_path):
    with RealToyFleet(tmp_path, lease_seconds=0.05) as fleet:
        job = fleet.service.submit("throw", {"value": ["Unavailable", "the disk is full"]})
        runner = fleet.fleet.runner("name", StopSignal())
        while not fleet.service.job(job.id).ended:
            runner.run(job.id)
            assert fleet.service.job(job.id).state in ("waiting", "failed")  # It holds no slot meanwhile.
            fleet.store.database.run(update(jobs).values(wake_at=jobs.c.wake_at - 60))
            fleet.store.overdue.wake()
        runner.close()
        job = fleet.service.job(job.id)
    assert (job.state, job.attempt, job.error.message) == ("failed", MAX_SETBACKS, "the disk is full")
