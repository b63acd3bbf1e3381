"""Webhooks against a receiver on loopback, on both databases."""

import socket
import threading
import time

import pytest
from sqlalchemy import update
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

from tests.support.receiver import Receiver
from tests.support.servers import eventually, free_port
from verbfleet.errors import Forbidden, Refusal
from verbfleet.jobs.pipelines import delivery
from verbfleet.jobs.pipelines.delivery import Deliverer, retry_seconds
from verbfleet.store.database.connection import NOW
from verbfleet.store.database.tables.webhooks import deliveries
from verbfleet.store.maintenance.gc import remove_old


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def webhooks(still):
    return still.service().pipelines.webhooks


def end_a_job(fleet, scope="default"):
    fleet.end(job := fleet.service(scope).submit("echo", {"value": "a private value"}))
    return job


def deliver(fleet, **settings):
    deliverer = Deliverer(fleet.store, fleet.settings.model_copy(update=settings))
    deliverer.deliver()
    deliverer.join()


def let_pass(fleet, seconds):
    earlier = {name: deliveries.c[name] - seconds for name in ("due_at", "first_tried_at")}
    fleet.store.database.run(update(deliveries).values(earlier))


def test_it_gets_its_scopes_events_from_then_on_signed_and_without_data(still, webhooks, receiver):
    end_a_job(still)
    secret = webhooks.add({"name": "done", "url": f"{receiver.url}/hook"}).secret
    job, _ = end_a_job(still), end_a_job(still, "other")
    deliver(still)
    deliver(still)
    (sent,) = receiver.received
    event = Webhook(secret).verify(sent.body, sent.headers)
    assert event["type"] == "job.ended"
    ids = {"job_id": job.id, "parent_id": None, "scope": "default", "verb": "echo"}
    assert event["data"] == ids | {"state": "done", "outcome": "ready"}
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(sent.body.replace(b"done", b"DONE"), sent.headers)
    assert secret not in webhooks.get("done").model_dump_json()


def test_it_arrives_after_its_receiver_has_been_down_and_gc_has_run(still, webhooks):
    port = free_port()
    webhooks.add({"name": "done", "url": f"http://127.0.0.1:{port}"})
    end_a_job(still)
    deliver(still)
    (first,) = webhooks.deliveries("done")
    assert first.state == "pending" and first.error.startswith("cannot connect")
    assert remove_old(still.store.database, still.blobs, -1, 0).jobs == 0
    with Receiver(port) as receiver:
        let_pass(still, 9)
        deliver(still)
    assert [sent.headers["webhook-id"] for sent in receiver.received] == [first.id]
    assert [(each.state, each.tries, each.error) for each in webhooks.deliveries("done")] == [
        ("delivered", 2, None)
    ]


def test_a_redirect_is_a_failure_that_is_tried_for_a_day_and_can_be_resent(still, webhooks, receiver):
    webhooks.add({"name": "done", "url": f"{receiver.url}/status/307"})
    end_a_job(still)
    for seconds, state in ((0, "pending"), (86_000, "pending"), (3600, "failed"), (3600, "failed")):
        let_pass(still, seconds)
        deliver(still)
        assert webhooks.deliveries("done")[0].state == state
    assert [sent.path for sent in receiver.received] == ["/status/307"] * 3
    assert len({sent.body for sent in receiver.received}) == 1
    assert webhooks.get("done").failed == webhooks.resend("done").pending == 1
    assert [retry_seconds(tries) for tries in (1, 2, 3, 10_000)] == [3, 4.5, 6.75, 3600]


def test_a_receiver_that_hangs_holds_up_no_other(still, webhooks, receiver):
    for name in ("hang", "fine"):
        webhooks.add({"name": name, "url": f"{receiver.url}/{name}"})
    for _ in range(8):
        end_a_job(still)
    deliverer = Deliverer(still.store, still.settings)
    deliverer.deliver()
    eventually(lambda: len(receiver.at("/fine")) == 8 and len(receiver.at("/hang")) == 4, seconds=8)
    receiver.closing.set()
    deliverer.join()
    assert (webhooks.get("hang").pending, webhooks.get("fine").pending) == (8, 0)


def test_a_receiver_that_answers_a_byte_at_a_time_is_cut_off(still, webhooks, monkeypatch):
    def drip(listener):
        with listener, listener.accept()[0] as connection, pytest.raises(OSError):
            for byte in b"HTTP/1.1 200 OK\r\n" + b"x" * 2000:
                connection.send(bytes([byte]))
                time.sleep(0.01)

    monkeypatch.setattr(delivery, "TIMEOUT_SECONDS", 0.3)
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=drip, args=(listener,), daemon=True).start()
    webhooks.add({"name": "slow", "url": f"http://127.0.0.1:{listener.getsockname()[1]}"})
    webhooks.test("slow")
    deliver(still)
    assert webhooks.deliveries("slow")[0].error == "no answer within 0.3 s"


def test_what_a_dead_worker_was_sending_is_sent_again(still, webhooks, receiver):
    webhooks.add({"name": "done", "url": receiver.url})
    end_a_job(still)
    assert still.store.deliveries.take(still.store.webhooks.all("default")[0].id, 20)
    deliver(still)
    assert receiver.received == []
    still.store.database.run(update(deliveries).values(due_at=NOW))
    deliver(still)
    assert len(receiver.received) == 1


def test_the_host_is_checked_when_it_is_added_and_at_every_try(still, webhooks, receiver, monkeypatch):
    webhooks.add({"name": "done", "url": receiver.url})
    end_a_job(still)
    deliver(still, allowed_hosts="")
    assert "VERBFLEET_ALLOWED_HOSTS" in webhooks.deliveries("done")[0].error and receiver.received == []
    with pytest.raises(Refusal, match="no user or password"):
        webhooks.add({"name": "other", "url": receiver.url.replace("//", "//me:secret@")})
    monkeypatch.setattr(still, "settings", still.settings.model_copy(update={"allowed_hosts": ""}))
    with pytest.raises(Forbidden, match="loopback"):
        webhooks.add({"name": "other", "url": receiver.url})
