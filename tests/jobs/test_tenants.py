"""Scopes that share one fleet."""

import itertools
import json

import pytest
from sqlalchemy import delete

from tests.support.api import ServeThread, assert_problem
from tests.support.databases import new_database
from tests.support.servers import eventually
from tests.support.toy_fleet import RealToyFleet
from tests.support.toy_verbs import ToyFleet, starts
from verbfleet.broker.publisher import own_list
from verbfleet.store.database.jobs import NewJob
from verbfleet.store.database.statements import INSERT_CHILD
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.updates import JobUpdates, QueuedJob


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with RealToyFleet(folder, database_url=new_database("postgresql", folder)) as fleet:
        fleet.start_worker(concurrency=1, queues=["verbfleet", "cheap"])
        fleet.start_worker(concurrency=2, queues=["limited"], max_running_jobs=1)
        with ServeThread(ToyFleet(fleet.settings)) as fleet.api:
            yield fleet


@pytest.mark.parametrize("way", ["client", "celery"])
def test_a_small_job_goes_next_behind_another_scopes_thousand(fleet, gate, trail, way):
    large, held = fleet.fleet.service(f"large-{way}"), {"gate": str(gate), "trail": str(trail)}
    backlog = [NewJob(f"{way}-{n}", large.scope, "echo", "verbfleet", json.dumps(held)) for n in range(1000)]
    with fleet.store.database.transaction() as connection:
        connection.execute(INSERT_CHILD, [new.columns() | {"brokered": True, "due_in": 5} for new in backlog])
    fleet.fleet.dispatcher.announce(JobUpdates(new=list(map(QueuedJob.of, backlog))))
    eventually(lambda: starts(trail))
    assert large.count_queued() == 999
    request = {"trail": str(trail), "meta": {"scope": "small"}}
    small = fleet.service.submit("echo", request) if way == "client" else fleet.send("echo", request)
    gate.touch()
    eventually(lambda: len(starts(trail)) > 1)
    fleet.store.database.run(delete(jobs).where(jobs.c.scope == large.scope))
    fleet.redis.client().delete(own_list("verbfleet"))
    assert starts(trail)[1].job_id == small.id


def test_a_scope_at_its_limit_leaves_a_slot_free_and_still_gets_through(fleet, gate, trail):
    greedy, meta = fleet.fleet.service("greedy"), {"meta": {"queue": "limited"}}
    sent = [greedy.submit("echo", {"gate": str(gate), "trail": str(trail), **meta}) for _ in range(6)]
    assert fleet.run("echo", meta).succeeded
    assert len(eventually(lambda: starts(trail))) == 1
    gate.touch()
    ended = [greedy.wait(job.id, 60) for job in sent]
    assert all(first.finished_at <= second.started_at for first, second in itertools.pairwise(ended))


def test_children_inherit_priority_and_labels_and_jobs_are_listed_by_label(fleet):
    meta = {"priority": 3, "labels": {"team": "Ops", "ticket": 'a "b"=%'}}
    with fleet.api.http(fleet.api.token()) as http:
        parent = http.post("/v1/verbs/fan?wait=60", json={"value": [["echo", {}]], "meta": meta}).json()
        http.post("/v1/verbs/echo", json={"meta": {"labels": {"team": "ops"}}})

        def listed(*labels):
            return http.get("/v1/jobs", params={"label": labels}).json()["jobs"]

        assert [(job["priority"], job["labels"]) for job in listed("team=Ops")] == [(3, meta["labels"])] * 2
        assert listed("team=Ops", 'ticket=a "b"=%')[1]["id"] == parent["id"]
        assert (len(listed("team=ops")), listed("team=O"), listed("eam=Ops")) == (1, [], [])
        for wrong in ({"priority": 10}, {"labels": {"two words": ""}}, {"labels": {"a": 1}}):
            assert http.post("/v1/verbs/echo", json={"meta": wrong}).json()["outcome"] == "blocked"


def test_a_token_keeps_to_its_queues(fleet):
    with fleet.api.http(fleet.api.tokens.create("guest", "guests", "submit", ["cheap"])) as http:
        assert http.post("/v1/verbs/echo?wait=60", json={}).json()["queue"] == "cheap"
        refused = http.post("/v1/verbs/echo", json={"meta": {"queue": "verbfleet"}})
        assert "it may use cheap" in assert_problem(refused, 403)
        theirs = fleet.fleet.service("guests")
        cancelled = theirs.cancel(theirs.submit("echo", {"meta": {"queue": "gpu"}}).id)
        assert_problem(http.post(f"/v1/jobs/{cancelled.id}/retry"), 403)


def test_a_job_on_a_queue_that_no_worker_serves_says_so(fleet):
    job = fleet.service.submit("echo", {"meta": {"queue": "verbflete"}})
    for seen in (job, fleet.service.job(job.id)):
        assert [warning.code for warning in seen.warnings] == ["queue_unserved"]
    assert fleet.service.submit("echo", {}).warnings == []


def test_a_failure_raises_a_counter_that_was_there_at_zero(fleet):
    def sample(name):
        with fleet.api.http() as http:
            lines = http.get("/metrics").text.splitlines()
        return next((float(line.split()[-1]) for line in lines if line.startswith(name)), None)

    failed = 'verbfleet_jobs_ended_total{outcome="",state="failed",verb="throw"}'
    assert sample(failed) == 0
    fleet.run("throw", {"value": ["Bug", "no"]})
    fleet.run("nap", {"value": 0.3})
    assert sample(failed) == sample(failed) == 1
    assert sample('verbfleet_job_duration_seconds_sum{verb="nap"}') >= 0.3
