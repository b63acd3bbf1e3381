"""Celery's options and canvas, with a verb among another app's tasks."""

import json
import subprocess
import sys
import time
import uuid
from base64 import b64decode

import pytest
from celery import chain, chord
from celery.exceptions import CeleryError, ChordError
from sqlalchemy import update

from tests.support.reference import ROOT
from tests.support.servers import eventually
from tests.support.toy_fleet import RealToyFleet
from tests.support.toy_verbs import starts
from verbfleet.broker.app import UNACKED_KEY
from verbfleet.schemas.job import JobError
from verbfleet.store.database.tables.jobs import jobs


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with RealToyFleet(tmp_path_factory.mktemp("fleet"), lease_seconds=2) as fleet:
        command = [sys.executable, "-m", "tests.support.other_app", fleet.redis.url]
        with subprocess.Popen(
            command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as other:
            try:
                fleet.start_worker()
                yield fleet
            finally:
                other.kill()


@pytest.fixture
def busy(fleet, tmp_path):
    """Takes the one slot until `busy.gate` exists."""
    gate, trail = tmp_path / "gate", tmp_path / "trail"
    sent = fleet.send("echo", {"gate": str(gate), "trail": str(trail)})
    eventually(lambda: starts(trail))
    sent.gate = gate
    yield sent
    gate.touch()


def verb(fleet, name, **request):
    return fleet.celery.signature(f"verbfleet.{name}", kwargs=request, queue="verbfleet")


def note(fleet, label):
    return fleet.celery.signature("other.note", kwargs={"label": label})


def notes(fleet, label):
    return [json.loads(text) for text in fleet.redis.client().lrange(f"notes:{label}", 0, -1)]


@pytest.mark.parametrize(
    ("name", "value", "fired"),
    [("echo", 1, "link"), ("throw", ["Refusal", "no"], "link"), ("throw", ["Bug", "no"], "link_error")],
)
def test_a_done_job_fires_its_link_and_a_failed_one_its_link_error_once(fleet, name, value, fired):
    task_id = str(uuid.uuid4())
    options = {kind: note(fleet, f"{kind}{task_id}") for kind in ("link", "link_error")}
    job = fleet.send(name, {"value": value}, task_id=task_id, **options).get(60)
    eventually(lambda: notes(fleet, f"{fired}{task_id}"))
    fleet.send(name, {"value": value}, task_id=task_id, **options)
    assert chain(verb(fleet, "echo"), note(fleet, "later")).delay().get(60)
    expected = {"link": [], "link_error": []} | {fired: [job if fired == "link" else task_id]}
    assert {kind: notes(fleet, f"{kind}{task_id}") for kind in options} == expected


def test_a_task_feeds_a_verb_and_the_verb_a_task(fleet):
    fed = note(fleet, "first").clone(args=[{"value": 7, "meta": {"scope": "fed"}}])
    job = chain(fed, verb(fleet, "echo"), note(fleet, "last")).delay().get(60)
    assert (job["result"], job["scope"], notes(fleet, "last")) == ({"value": 7}, "fed", [job])


def test_a_verb_follows_a_verb_if_its_signature_is_immutable(fleet):
    second = verb(fleet, "echo", value=2)
    assert "immutable" in chain(verb(fleet, "echo"), second.clone()).delay().get(60)["error"]["message"]
    assert chain(verb(fleet, "echo"), second.set(immutable=True)).delay().get(60)["result"] == {"value": 2}


def test_a_chord_gets_its_jobs_in_order(fleet):
    header = [verb(fleet, "echo", value=number) for number in range(3)]
    found = chord(header, note(fleet, "chord"), app=fleet.celery).delay().get(60)
    assert [job["result"]["value"] for job in found] == [0, 1, 2]


def test_a_failed_job_fails_the_rest_of_its_chain_or_chord(fleet):
    failing = verb(fleet, "throw", value=["Bug", "no"])
    with pytest.raises(CeleryError, match="is failed: internal_error"):
        chain(failing.clone(), note(fleet, "never")).delay().get(60)
    with pytest.raises(ChordError, match="is failed: internal_error"):
        chord([verb(fleet, "echo"), failing.clone()], note(fleet, "never"), app=fleet.celery).delay().get(60)
    assert notes(fleet, "never") == []


def test_a_callback_that_nobody_sent_is_sent_by_a_sweep(fleet):
    sent = fleet.send("ask", {}, link_error=note(fleet, "swept"))
    job = eventually(lambda: (job := fleet.store.jobs.get(sent.id)) and job.question and job)
    assert fleet.store.transitions.cancel(job, JobError(code="cancelled", message=""))
    assert eventually(lambda: notes(fleet, "swept")) == [sent.id]


def test_a_countdown_is_accepted_at_once_and_starts_no_sooner(fleet):
    sent = fleet.send("echo", {}, countdown=3600)
    job = eventually(lambda: fleet.store.jobs.get(sent.id))
    assert (job.state, round((job.wake_at - job.created_at).total_seconds() / 3600)) == ("waiting", 1)
    eventually(lambda: not fleet.redis.client().exists(UNACKED_KEY), "the message to be acknowledged")
    assert fleet.run("echo", {}).succeeded and fleet.service.job(sent.id).attempt == 0
    fleet.store.database.run(update(jobs).where(jobs.c.id == sent.id).values(wake_at=time.time()))
    assert sent.get(60)["outcome"] == "ready"


def test_a_job_that_expires_before_it_starts_is_cancelled(fleet):
    for options in ({"expires": -1}, {"countdown": 3600, "expires": 0.1}):
        job = fleet.send("echo", {}, **options).get(60)
        assert (job["state"], job["error"]["code"], job["attempt"]) == ("cancelled", "expired", 0)
    assert fleet.send("echo", {}, expires=3600).get(60)["outcome"] == "ready"


def test_celerys_priority_orders_a_scopes_jobs(fleet, busy):
    sent = [fleet.send("echo", {}, priority=priority) for priority in (2, 1, None)]
    sent.append(fleet.send("echo", {"meta": {"priority": 1}}))
    busy.gate.touch()
    ended = sorted((each.get(60) for each in sent), key=lambda job: job["started_at"])
    assert [job["priority"] for job in ended] == [1, 0, -1, -2]


def test_revoke_cancels_in_any_open_state_and_flower_is_told(fleet, tmp_path):
    events = fleet.redis.client().pubsub(ignore_subscribe_messages=True)
    events.psubscribe("*celeryev/task*")
    delayed, asking = fleet.send("echo", {}, countdown=3600), fleet.send("ask", {})
    running = fleet.send("echo", {"gate": str(tmp_path / "never"), "trail": str(tmp_path / "trail")})
    eventually(lambda: starts(tmp_path / "trail"))
    queued = fleet.celery.AsyncResult(fleet.service.submit("echo", {}).id)
    [slot] = fleet.workers[0].slots()
    for sent, state in ((delayed, "waiting"), (asking, "waiting"), (queued, "queued"), (running, "running")):
        assert fleet.service.job(sent.id).state == state
        sent.revoke(terminate=True)
        # Not `get`: the other app's worker hears the broadcast too, and may store REVOKED first.
        eventually(lambda sent=sent: fleet.service.job(sent.id).state == "cancelled")
    assert fleet.run("echo", {}).succeeded and fleet.workers[0].slots() == [slot]
    last = {}
    while len([kind for kind in last.values() if kind == "task-revoked"]) < 4:
        message = eventually(lambda: events.get_message(timeout=0.1))
        last |= {e["uuid"]: e["type"] for e in json.loads(b64decode(json.loads(message["data"])["body"]))}
