import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import assert_problem
from tests.support.servers import eventually


def held(http, gate):
    """A job that is running, and stays so until the gate opens."""
    job = http.post("/v1/verbs/echo", json={"gate": str(gate)}).json()
    eventually(lambda: http.get(f"/v1/jobs/{job['id']}").json()["progress"])
    return f"/v1/jobs/{job['id']}"


def events(response):
    name = None
    for line in response.iter_lines():
        if line.startswith("event: "):
            name = line.removeprefix("event: ")
        elif line.startswith("data: "):
            yield name, json.loads(line.removeprefix("data: "))


def test_a_job_is_202_until_a_wait_sees_it_end(http, gate):
    sent = http.post("/v1/verbs/echo?wait=0.05", json={"value": 7, "gate": str(gate)})
    assert (sent.status_code, sent.headers["location"]) == (202, f"/v1/jobs/{sent.json()['id']}")
    gate.touch()
    assert http.get(sent.headers["location"], params={"wait": 60}).json()["result"] == {"value": 7}
    waited = http.post("/v1/verbs/echo?wait=60", json={"value": 8})
    assert (waited.status_code, waited.json()["result"]) == (200, {"value": 8})


def test_a_waiter_is_woken_and_does_not_sit_out_its_poll(http, gate, monkeypatch, toys):
    monkeypatch.setattr("verbfleet.interfaces.api.waiting.POLL_SECONDS", 3600)
    job = held(http, gate)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(http.get, job, params={"wait": 3600})
        eventually(lambda: len(toys.app.state.waiters))
        gate.touch()
        assert waiting.result().json()["state"] == "done"


def test_a_request_that_its_verb_refuses_is_a_blocked_job(http):
    job = http.post("/v1/verbs/echo?wait=60", json={"valeu": 1}).json()
    assert job["outcome"] == "blocked" and "did you mean 'value'" in job["error"]["message"]


def test_an_idempotency_key_gives_one_job_however_it_is_sent(http):
    def send(value=1, **body):
        return http.post("/v1/verbs/echo", json={"value": value, **body}, headers={"Idempotency-Key": "k"})

    with ThreadPoolExecutor(8) as pool:
        ids = {response.json()["id"] for response in pool.map(lambda _: send(), range(8))}
    ids.add(http.post("/v1/verbs/echo", json={"value": 1, "meta": {"idempotency_key": "k"}}).json()["id"])
    assert len(ids) == 1 == len(http.get("/v1/jobs").json()["jobs"])
    assert_problem(send(2), 409)
    assert "differ" in assert_problem(send(meta={"idempotency_key": "other"}), 422)
    assert_problem(http.post("/v1/verbs/echo", json={}, headers={"Idempotency-Key": "k" * 201}), 422)


def test_jobs_are_filtered_and_paged_newest_first(http):
    ids = [http.post("/v1/verbs/echo?wait=60", json={}).json()["id"] for _ in range(5)]
    asking = http.post("/v1/verbs/ask?wait=60", json={}).json()["id"]
    seen, query = [], {"verb": "echo", "limit": 2}
    for _ in range(3):
        page = http.get("/v1/jobs", params=query).json()
        seen += [job["id"] for job in page["jobs"]]
        query["cursor"] = page["next_cursor"]
    assert (seen, page["next_cursor"]) == (ids[::-1], None)
    assert [job["id"] for job in http.get("/v1/jobs?state=waiting").json()["jobs"]] == [asking]


def test_a_question_ends_the_wait_and_takes_one_fitting_answer(http):
    asked = http.post("/v1/verbs/ask?wait=60", json={})
    assert (asked.status_code, asked.json()["question"]["prompt"]) == (202, "How many?")
    answer = asked.headers["location"] + "/answer?wait=60"
    assert_problem(http.post(answer, json="three"), 422, "answer_invalid")
    assert http.post(answer, json=3).json()["result"]["value"]["answer"] == 3
    assert_problem(http.post(answer, json=4), 409)


def test_a_cancelled_job_can_be_retried_once(http, gate):
    job = held(http, gate)
    assert_problem(http.post(f"{job}/retry"), 409)
    assert http.post(f"{job}/cancel").json()["state"] == "cancelled"
    gate.touch()
    first, second = (http.post(f"{job}/retry?wait=60").json() for _ in range(2))
    assert (first["state"], first["id"]) == ("done", second["id"])


def test_events_follow_a_job_to_its_end_and_users_text_cannot_forge_one(http, gate):
    forgery = "\n\nevent: job\ndata: {}\r\n\r\n\u2028data: {}\x85"
    job = http.post("/v1/verbs/echo", json={"gate": str(gate), "value": forgery}).json()
    seen = []
    with http.stream("GET", f"/v1/jobs/{job['id']}/events") as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        for _, data in events(response):
            seen.append(data)
            if data["progress"]:
                gate.touch()
    assert "at the gate" in [data["progress"]["label"] for data in seen if data["progress"]]
    assert (seen[-1]["state"], seen[-1]["result"]) == ("done", {"value": forgery})
    assert {data["id"] for data in seen} == {job["id"]}


def test_an_event_stream_tells_nothing_more_once_its_token_is_revoked(toys, gate):
    token = toys.token(name="watcher")
    with toys.http(token) as http, http.stream("GET", f"{held(http, gate)}/events") as response:
        stream = events(response)
        assert next(stream)[1]["state"] == "running"
        toys.tokens.revoke("watcher")
        gate.touch()
        assert [(name, data["status"]) for name, data in stream] == [("problem", 401)]


@pytest.mark.parametrize("suffix", ["?wait=3600", "/events"])
def test_waiters_hold_no_thread_and_are_dropped_when_they_hang_up(toys, http, gate, suffix):
    waiters = toys.app.state.waiters
    request = f"GET {held(http, gate)}{suffix} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()

    async def crowd():
        """More than the server has threads."""
        writers = []
        for count in range(1, 61):
            writers.append((await asyncio.open_connection("127.0.0.1", toys.port))[1])
            writers[-1].write(request)
            while len(waiters) < count:
                await asyncio.sleep(0.001)
        assert http.get("/v1/jobs").status_code == 200
        threads = threading.active_count()
        for writer in writers:
            writer.close()
        return threads

    before = threading.active_count()
    assert asyncio.run(crowd()) - before < 20
    eventually(lambda: not len(waiters), "the waiters to be dropped")


def test_a_scope_at_its_cap_gets_429_while_others_go_on(serve_toys, gate):
    toys = serve_toys(max_queued_jobs=3)
    with toys.http(toys.token()) as busy, toys.http(toys.token()) as other:
        held(busy, gate)
        keyed = {"json": {}, "headers": {"Idempotency-Key": "first"}}
        first = busy.post("/v1/verbs/echo", **keyed).json()["id"]
        with ThreadPoolExecutor(8) as pool:
            burst = list(pool.map(lambda _: busy.post("/v1/verbs/echo", json={}), range(8)))
        assert sorted(response.status_code for response in burst) == [202] * 2 + [429] * 6
        refused = busy.post("/v1/verbs/echo", json={})
        assert "MAX_QUEUED_JOBS" in assert_problem(refused, 429, "queue_full")
        assert int(refused.headers["retry-after"]) > 0
        assert busy.post("/v1/verbs/echo", **keyed).json()["id"] == first
        assert other.post("/v1/verbs/echo", json={}).status_code == 202
        busy.post(f"/v1/jobs/{first}/cancel")
        assert busy.post("/v1/verbs/echo", json={}).status_code == 202
        assert_problem(busy.post(f"/v1/jobs/{first}/retry"), 429)
