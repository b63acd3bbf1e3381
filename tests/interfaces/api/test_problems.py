import socket

import pytest

from tests.support.api import assert_problem
from tests.support.servers import free_port


def test_every_mistake_is_a_problem_that_names_its_cause(http):
    echo = "/v1/verbs/echo"
    for method, path, body, status, cause in [
        ("GET", "/nowhere", None, 404, "nothing at '/nowhere'"),
        ("GET", "/docs", None, 404, "nothing at"),
        ("DELETE", "/v1/jobs", None, 405, "does not take DELETE"),
        ("GET", "/mcp", None, 405, "does not take GET"),
        ("POST", "/v1/verbs/ecko", "{}", 404, "did you mean 'echo'"),
        ("GET", "/v1/jobs?status=done", None, 422, "'status' in the query: there is no such parameter"),
        ("GET", "/v1/jobs?state=over", None, 422, "'queued'"),
        ("GET", "/v1/jobs?cursor=%00", None, 422, "cursor"),
        ("GET", "/v1/jobs/%00%0d%0a", None, 404, "no job"),
        ("POST", f"{echo}?wait=nan", "{}", 422, "'wait'"),
        ("POST", f"{echo}?wait=-1", "{}", 422, "'wait'"),
        ("POST", echo, "", 400, "empty"),
        ("POST", echo, "{", 400, "not valid JSON"),
        ("POST", echo, b'{"value": "\xff"}', 400, "not valid JSON"),
        ("POST", echo, '{"value": 1, "value": 2}', 400, "twice"),
        ("POST", echo, '{"value": NaN}', 400, "nan"),
        ("POST", echo, '{"value": 1e999}', 400, "inf"),
        ("POST", echo, r'{"value": "\ud800"}', 400, "surrogate"),
        ("POST", echo, r'{"\ud800": 1, "\ud800": 2}', 400, "twice"),
        ("POST", echo, "[]", 422, "one JSON object"),
        ("POST", echo, "[" * 100_000, 413, "nested"),
        ("POST", "/mcp", '{"id": 1, "id": 2}', 400, "twice"),
    ]:
        assert cause in assert_problem(http.request(method, path, content=body), status), path
    assert http.get("/v1/jobs").json()["jobs"] == []


def test_a_form_or_an_encoded_body_is_not_stored_as_if_it_were_the_file(http):
    assert "--data-binary" in assert_problem(http.post("/v1/blobs", files={"file": b"a,b"}), 415)
    assert_problem(http.post("/v1/blobs", content=b"a,b", headers={"Content-Encoding": "gzip"}), 415)


@pytest.mark.parametrize("path", ["/v1/verbs/echo", "/v1/nouns", "/v1/blobs", "/mcp"])
def test_a_body_past_its_limit_is_refused_before_it_has_all_arrived(serve_toys, path):
    toys = serve_toys(max_request_bytes=1000, max_input_bytes=1000)
    for unfinished in (
        "Content-Length: 1001\r\n\r\n",
        f"Transfer-Encoding: chunked\r\n\r\n3e9\r\n{'1' * 1001}\r\n",
    ):
        with socket.create_connection(("127.0.0.1", toys.port), 60) as connection:
            connection.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{unfinished}".encode())
            reply = connection.makefile().read()
        assert reply.startswith("HTTP/1.1 413") and "1,000 bytes" in reply
    with toys.http() as http:
        assert http.post(path, content='{"value": 1}'.ljust(1000)).status_code != 413


def test_an_upload_that_is_cut_short_stores_nothing(toys, http):
    with socket.create_connection(("127.0.0.1", toys.port), 60) as connection:
        connection.sendall(b"POST /v1/blobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\na,b\n")
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1000)
    whole = http.post("/v1/blobs", content=b"a,b\n1,2\n").json()["pin"]
    assert [blob.pin for blob in toys.fleet.blobs.list()] == [whole]


def test_a_fault_of_the_servers_own_is_a_problem_that_quotes_nothing(toys, http, monkeypatch):
    def fail(*_, **__):
        raise ValueError("a secret cell")

    monkeypatch.setattr(toys.fleet.store.jobs, "page", fail)
    assert "secret" not in assert_problem(http.get("/v1/jobs"), 500, "internal_error")


def test_without_its_database_the_server_is_alive_but_not_ready(serve_toys):
    toys = serve_toys(database_url=f"postgresql://nobody:hush@127.0.0.1:{free_port()}/hidden")
    with toys.http() as http:
        assert http.get("/healthz").status_code == 200
        assert "verbfleet_database_up 0.0" in http.get("/metrics").text
        for response in (http.get("/readyz"), http.post("/v1/verbs/echo", json={})):
            assert "hidden" not in assert_problem(response, 503, "database_unavailable")
            assert "retry-after" in response.headers
