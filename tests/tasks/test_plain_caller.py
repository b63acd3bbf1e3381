"""What a service with only Celery gets from a fleet."""

import json
import uuid
from base64 import b64decode, b64encode

import pytest

from tests.support.servers import eventually
from tests.support.toy_fleet import RealToyFleet
from tests.support.toy_verbs import starts
from verbfleet.broker.publisher import own_list
from verbfleet.jobs import service as service_module
from verbfleet.schemas.job import Job
from verbfleet.store.database.workers import WorkerInfo, this_release


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    settings = {"lease_seconds": 3, "max_request_bytes": 100_000, "log_level": "DEBUG"}
    with RealToyFleet(tmp_path_factory.mktemp("fleet"), **settings) as fleet:
        fleet.start_worker(concurrency=2, queues=["verbfleet", "second"])
        yield fleet


@pytest.fixture
def held(tmp_path):
    """A request whose job runs until `held.gate` exists."""

    class Held(dict):
        gate, trail = tmp_path / "gate", tmp_path / "trail"

    yield Held(gate=str(Held.gate), trail=str(Held.trail))
    Held.gate.touch()


def send_raw(fleet, body, content_type="application/json"):
    task_id = str(uuid.uuid4())
    route = {"exchange": "", "routing_key": "not where it was pushed"}
    message = {
        "body": b64encode(body).decode(),
        "content-type": content_type,
        "headers": {"task": "verbfleet.echo", "id": task_id},
        "properties": {"body_encoding": "base64", "delivery_tag": task_id, "delivery_info": route},
    }
    fleet.redis.client().lpush("verbfleet", json.dumps(message))
    return fleet.celery.AsyncResult(task_id)


def test_the_task_id_is_the_job_id_and_sending_it_again_runs_nothing(fleet, held):
    held.gate.touch()
    sent = fleet.send("echo", held | {"value": {"z": 1, "a": "é"}})
    job = sent.get(60)
    assert Job.model_validate(job) == fleet.service.job(sent.id)
    assert list(job["result"]["value"].items()) == [("z", 1), ("a", "é")]
    assert fleet.redis.client().ttl(f"celery-task-meta-{sent.id}") > 0
    sent.forget()
    assert fleet.send("echo", held, task_id=sent.id).get(60) == job
    assert len(starts(held.trail)) == 1


def test_callers_who_share_a_key_all_get_the_one_job(fleet, held):
    request = held | {"meta": {"idempotency_key": "shared"}}
    first = fleet.send("echo", request)
    eventually(lambda: starts(held.trail))
    meanwhile = fleet.send("echo", request)
    assert fleet.send("echo", request | {"value": 2}).get(60)["error"]["code"] == "conflict"
    held.gate.touch()
    assert first.get(60) == meanwhile.get(60) == fleet.send("echo", request).get(60)
    assert len(starts(held.trail)) == 1


@pytest.mark.parametrize(
    ("send", "cause"),
    [
        (lambda fleet: fleet.send("echo", {"self": 1}), "unknown key 'self'"),
        (lambda fleet: fleet.send("ecko", {}), "did you mean 'echo'"),
        (lambda fleet: fleet.send("echo", {}, args=[1]), "as the task's kwargs"),
        (lambda fleet: fleet.send("echo", {"value": float("inf")}), "holds inf"),
        (lambda fleet: fleet.send("echo", {"value": "x" * 100_000}), "VERBFLEET_MAX_REQUEST_BYTES"),
        (lambda fleet: fleet.send("echo", {}, task_id="two words"), "becomes the job's id"),
        (lambda fleet: fleet.send("echo", {}, serializer="pickle"), "not JSON"),
        (lambda fleet: send_raw(fleet, b"[" * 50_000), "more than 64 levels"),
        (lambda fleet: send_raw(fleet, b'{"value": 1}'), "[args, kwargs, options]"),
        (lambda fleet: send_raw(fleet, b'[[], {"value": "\xff"}, {}]'), "not valid Unicode"),
    ],
)
def test_a_bad_message_returns_a_blocked_job(fleet, send, cause):
    job = send(fleet).get(60)
    assert job["outcome"] == "blocked" and cause in job["error"]["message"]


def test_cells_that_look_like_celerys_type_markers_stay_as_they_are(fleet):
    value = {"__type__": "decimal", "__value__": "1.50"}
    assert (
        fleet.settled(eventually_known(fleet, fleet.send("echo", {"value": value}))).result["value"] == value
    )


def eventually_known(fleet, sent):
    return eventually(lambda: fleet.store.jobs.get(sent.id), "a worker to accept the job")


def test_a_callers_time_limit_cannot_get_to_the_result_first(fleet):
    job = fleet.send("nap", {"value": 0.5}, time_limit=0.1, soft_time_limit=0.05, ignore_result=False).get(60)
    assert (job["outcome"], job["attempt"]) == ("ready", 1)


def test_a_question_is_read_and_answered_through_the_broker(fleet):
    sent = fleet.send("ask", {"meta": {"scope": "lab"}})
    eventually_known(fleet, sent)
    eventually(lambda: fleet.send("job", {"job_id": sent.id}).get(60)["question"])
    assert not sent.ready()
    for task, kwargs, code in (
        ("answer", {"job_id": sent.id, "answer": "many"}, "answer_invalid"),
        ("answer", {"job_id": sent.id}, "request_invalid"),
        ("cancel", {"job_id": sent.id, "meta": {"scope": "other"}}, "not_found"),
        ("job", {"job_id": "nothing"}, "not_found"),
    ):
        assert fleet.send(task, kwargs).get(60)["error"]["code"] == code
    assert fleet.send("answer", {"meta": {"actor": "reviewer"}}, args=[sent.id, 3]).get(60)["id"] == sent.id
    assert sent.get(60)["result"]["value"]["by"] == "reviewer"


def test_the_caller_of_a_cancelled_job_gets_it_and_its_children_stop(fleet, held):
    sent = fleet.send("fan", {"value": [["echo", held]]})
    [start] = eventually(lambda: starts(held.trail))
    assert fleet.send("cancel", {"job_id": sent.id}).get(60) == sent.get(60)
    assert sent.get(60)["state"] == fleet.service.job(start.job_id).state == "cancelled"
    ended = {"job_id": start.job_id, "message": "attempt ended"}.items()
    eventually(lambda: any(ended <= record.items() for record in fleet.workers[0].records()), "the slot")


def test_a_task_that_celery_revoked_is_cancelled(fleet, held):
    assert fleet.celery.control.revoke(task_id := str(uuid.uuid4()), reply=True, limit=1, timeout=60)
    assert fleet.send("echo", held, task_id=task_id).get(60)["state"] == "cancelled"
    assert starts(held.trail) == []


def test_a_job_belongs_to_the_queue_it_names_or_else_came_on(fleet):
    assert fleet.send("echo", {}, queue="second").get(60)["queue"] == "second"
    assert fleet.send("echo", {"meta": {"queue": "second"}}).get(60)["queue"] == "second"
    assert send_raw(fleet, b"[[], {}, {}]").get(60)["queue"] == "verbfleet"
    unserved = fleet.send("echo", {"meta": {"queue": "unserved"}})
    eventually(lambda: fleet.redis.client().llen(own_list("unserved")))
    assert fleet.service.job(unserved.id).attempt == 0
    eventually(lambda: "no worker serves the job's queue" in fleet.workers[0].output())


def test_an_unknown_verb_is_left_to_a_newer_worker_while_one_is_alive(fleet):
    def pushes():
        return fleet.redis.client().info("commandstats")["cmdstat_lpush"]["calls"]

    fleet.store.workers.heartbeat(
        WorkerInfo("newer", "newer", ("verbfleet",), 1, this_release() + 1, "none"), 600
    )
    sent = fleet.send("later-verb", {})
    before = pushes()
    eventually(lambda: pushes() > before + 1, "the message to be put back")
    assert fleet.store.jobs.get(sent.id) is None
    fleet.store.workers.remove("newer")
    assert sent.get(60)["error"]["code"] == "verb_not_found"


def test_a_client_of_the_broker_is_woken_and_does_not_poll(fleet, monkeypatch):
    monkeypatch.setattr(service_module, "POLL_SECONDS", 3600)
    for verb in ("echo", "ask", "echo"):
        assert fleet.service.wait(fleet.service.submit(verb, {}).id, None).settled


def test_no_data_reaches_an_event_an_inspection_or_the_log(fleet, held):
    events = fleet.redis.client().pubsub(ignore_subscribe_messages=True)
    events.psubscribe("*celeryev*")
    running = fleet.send("echo", held | {"value": "CANARY"}, kwargsrepr="CANARY", shadow="CANARY")
    eventually(lambda: starts(held.trail))
    inspect = fleet.celery.control.inspect(timeout=60, limit=1)
    inspected = json.dumps([inspect.active(safe=False), inspect.query_task(running.id), inspect.conf()])
    assert running.id in inspected
    held.gate.touch()
    others = [fleet.send("throw", {"value": [kind, "CANARY"]}) for kind in ("Refusal", "Crashed", "Bug")]
    assert all("CANARY" in json.dumps(sent.get(60)) for sent in (running, *others))
    last = send_raw(fleet, b"CANARY")

    heard = []

    def heard_the_last():
        while message := events.get_message(timeout=0.05):
            heard.append(b64decode(json.loads(message["data"])["body"]).decode())
        return any(last.id in text and "task-failed" in text for text in heard)

    eventually(heard_the_last)
    assert any(running.id in text and "verbfleet.echo" in text for text in heard)
    assert "CANARY" not in inspected + "".join(heard) + fleet.workers[0].output()
