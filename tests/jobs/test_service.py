"""The rules of acceptance, which every way in shares."""

import io
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import reduce

import pytest

from tests.support.toy_verbs import starts
from verbfleet.errors import Conflict, Forbidden, Misconfigured, NotFound, Refusal, TooLarge
from verbfleet.settings import load_settings

circular = []
circular += [circular, circular]


def run(service, verb, **request):
    return service.wait(service.submit(verb, request).id, 60)


def test_a_job_carries_its_meta_and_keeps_the_order_of_keys(fleet, service):
    job = run(
        service, "echo", value={"z": 1, "a": 2}, meta={"scope": "lab", "actor": "author", "queue": "long"}
    )
    assert (job.state, job.scope, job.actor, job.queue, job.attempt) == ("done", "lab", "author", "long", 1)
    assert job.created_at <= job.started_at <= job.finished_at
    stored = fleet.service("lab").job(job.id)
    assert stored == job and list(stored.result["value"]) == ["z", "a"]


def test_an_untrusted_caller_cannot_choose_scope_or_actor(fleet):
    job = run(fleet.service("mine", "me", trusted=False), "echo", meta={"scope": "theirs", "actor": "owner"})
    assert (job.scope, job.actor) == ("mine", "me")


@pytest.mark.parametrize(
    ("request_", "code", "cause"),
    [
        ([], "request_invalid", "must be a JSON object"),
        ({"valeu": 1}, "request_invalid", "did you mean 'value'"),
        ({"meta": {"scope": "../up"}}, "request_invalid", "meta is not valid: scope"),
        ({"meta": {"actor": "\ud800"}}, "request_invalid", "meta is not valid: actor"),
        ({"meta": {"\ud800": 1}}, "request_invalid", "meta"),
        ({"meta": []}, "request_invalid", "should be an object"),
        ({"meta": {"queue": "unacked"}}, "request_invalid", "keeps the name"),
        ({"value": float("nan")}, "request_invalid", "holds nan"),
        ({"value": date(2020, 1, 1)}, "request_invalid", "holds a date"),
        ({"value": {1: 2}}, "request_invalid", "key that is not text"),
        ({"value": "\ud800"}, "request_invalid", "surrogate"),
        ({"value": circular}, "request_invalid", "Circular"),
        ({"value": reduce(lambda inner, _: [inner], range(5000), [])}, "too_large", "more than 64 levels"),
        ({"value": "x" * (8 << 20)}, "too_large", "VERBFLEET_MAX_REQUEST_BYTES"),
    ],
)
def test_a_bad_request_becomes_a_blocked_job_that_names_the_cause(service, request_, code, cause):
    job = service.wait(service.submit("echo", request_).id, 60)
    assert (job.state, job.outcome, job.error.code) == ("done", "blocked", code)
    assert cause in job.error.message
    with pytest.raises(Conflict, match="its request must change"):
        service.retry(job.id)


def test_an_unknown_verb_is_refused_with_the_nearest_one(service):
    with pytest.raises(NotFound, match="did you mean 'echo'"):
        service.submit("ecko", {})
    assert service.jobs().jobs == []


def test_one_key_gives_one_job_and_refuses_another_request(fleet, service, trail):
    request = {"value": 1, "trail": str(trail), "meta": {"idempotency_key": "k"}}
    with ThreadPoolExecutor(6) as pool:
        [job_id] = {job.id for job in pool.map(lambda _: service.submit("echo", request), range(6))}
    assert service.wait(job_id, 60) == service.submit("echo", dict(reversed(request.items())))
    assert len(starts(trail)) == 1
    for verb, value in (("echo", 2), ("echo", True), ("deaf", 1)):
        with pytest.raises(Conflict, match=job_id):
            service.submit(verb, request | {"value": value})
    assert fleet.service("other").submit("echo", request).id != job_id


def test_nothing_of_another_scope_can_be_seen_or_changed(fleet, service):
    job, noun, blob = (
        run(service, "ask"),
        service.put_noun({"b": 1, "a": 2}),
        service.upload(io.BytesIO(b"x")),
    )
    assert (service.noun(noun), b"".join(service.blob(blob))) == (b'{"a":2,"b":1}', b"x")
    other = fleet.service("other")
    for reach, name in (
        *((method, job.id) for method in (other.job, other.cancel, other.retry)),
        (lambda job_id: other.wait(job_id, 1), job.id),
        (lambda job_id: other.answer(job_id, 1), job.id),
        (other.noun, noun),
        (other.blob, blob),
    ):
        with pytest.raises(NotFound):
            reach(name)
    assert other.jobs().jobs == []


def test_an_answer_is_checked_and_then_resumes_the_job_with_its_memory(fleet, service):
    job = run(service, "ask", value={"not_by": ["author"]})
    assert (job.state, job.question.prompt) == ("waiting", "How many?")
    for actor, value, kind, cause in (
        (None, 3, Forbidden, "somebody with a name"),
        ("author", 3, Forbidden, "'author' may not answer"),
        ("reviewer", "3", Refusal, "'3' is not of type 'integer'"),
        ("reviewer", "3" * (8 << 20), TooLarge, "the answer has"),
    ):
        with pytest.raises(kind, match=cause):
            fleet.service(actor=actor).answer(job.id, value)
    assert service.job(job.id) == job

    assert not fleet.service(actor="reviewer").answer(job.id, 3).settled
    assert service.wait(job.id, 60).result["value"] == {
        "answer": 3,
        "by": "reviewer",
    }
    with pytest.raises(Conflict, match="no question to answer: it is done"):
        fleet.service(actor="reviewer").answer(job.id, 4)


def test_a_retry_is_one_new_job_with_the_same_request_credited_to_who_asked(fleet, service, gate):
    job = service.submit("echo", {"value": 7, "gate": str(gate), "meta": {"actor": "author"}})
    with pytest.raises(Conflict, match="only a failed or cancelled job"):
        service.retry(job.id)
    assert fleet.service(actor="owner").cancel(job.id).error.message == "cancelled by owner"
    gate.touch()
    again = service.wait(fleet.service(actor="owner").retry(job.id).id, 60)
    assert (again.result, again.actor) == ({"value": 7}, "owner")
    repeated = service.retry(job.id)
    assert (repeated.id, [warning.code for warning in repeated.warnings]) == (again.id, ["already_retried"])
    assert again == service.cancel(again.id)
    assert service.job(job.id).state == "cancelled"


def test_a_database_is_used_with_one_blob_root(open_fleet, service, tmp_path):
    run(service, "echo")
    with pytest.raises(Misconfigured, match="blob root belongs to no fleet"):
        open_fleet(blob_url=str(tmp_path / "private")).service().submit("echo", {})
    with pytest.raises(Misconfigured, match="blob root belongs to fleet"):
        open_fleet(database_url=f"sqlite:///{tmp_path}/private.db").service().submit("echo", {})


def test_a_bad_scope_page_size_or_setting_is_named(fleet, service, monkeypatch):
    with pytest.raises(Refusal, match="scope"):
        fleet.service("no spaces")
    with pytest.raises(Refusal, match="from 1 to 1000"):
        service.jobs(limit=0)
    monkeypatch.setenv("VERBFLEET_LEASE_SECONDS", "inf")
    with pytest.raises(Misconfigured, match=r"VERBFLEET_LEASE_SECONDS: .*; hoem: there is no such setting"):
        load_settings(hoem="x")
