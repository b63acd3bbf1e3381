"""A server that has no tokens yet, and how it stops being one."""

import pytest
from starlette.testclient import TestClient

from tests.support.api import assert_problem


def test_with_no_token_only_direct_requests_to_localhost_are_served(toys, http):
    for host in ("localhost", f"LOCALHOST:{toys.port}", "127.0.0.1:1", "[::1]:8000"):
        assert http.get("/v1/me", headers={"Host": host}).json()["role"] == "owner"
    for headers in (
        {"Host": "rebound.example"},
        {"Host": "localhost.rebound.example"},
        {"Host": "127.0.0.1.rebound.example:80"},
        {"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"Forwarded": "for=192.0.2.1"},
    ):
        for path in ("/v1/jobs", "/metrics", "/openapi.json"):
            assert_problem(http.get(path, headers=headers), 403, "loopback_only")
    assert_problem(http.get("/healthz", headers={"Host": "rebound.example"}), 403)


def test_another_machine_gets_only_the_probes_until_it_has_a_token(toys):
    outside = TestClient(toys.app, base_url="http://192.0.2.1", client=("192.0.2.2", 5))  # In memory.
    assert [outside.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
    assert_problem(outside.get("/v1/jobs", headers={"Host": "localhost"}), 403, "loopback_only")
    headers = {"Authorization": f"Bearer {toys.token()}", "Host": "fleet.example"}
    assert outside.get("/v1/jobs", headers=headers).status_code == 200


@pytest.mark.parametrize("with_token", [False, True])
def test_pages_of_other_origins_are_refused(toys, with_token):
    with toys.http(toys.token() if with_token else None) as http:
        for origin in ("https://elsewhere.example", "null", "http://127.0.0.1:1", ""):
            for path in ("/v1/verbs/echo", "/mcp"):
                assert_problem(http.post(path, json={}, headers={"Origin": origin}), 403, "foreign_origin")
        assert http.get("/v1/jobs", headers={"Origin": toys.url}).json()["jobs"] == []


def test_once_a_token_was_created_one_is_always_needed(serve_toys, toys, http):
    assert http.get("/v1/jobs").status_code == 200
    toys.token(name="only")
    toys.tokens.revoke("only")
    assert_problem(http.get("/v1/jobs"), 401)
    with serve_toys().http() as restarted:
        assert_problem(restarted.get("/v1/jobs"), 401)


def test_credentials_that_mean_nothing_are_refused_even_where_none_are_needed(http):
    for header in ("Bearer vf_unknown", "Bearer", "Basic dXNlcjpwYXNz", b"Bearer \xff"):
        refused = http.get("/v1/jobs", headers={"Authorization": header})
        assert_problem(refused, 401)
        assert refused.headers["www-authenticate"] == "Bearer"


def test_a_caller_names_itself_only_while_there_are_no_tokens(toys, http):
    claims = {
        "json": {"meta": {"scope": "other", "actor": "owner"}},
        "headers": {"Verbfleet-Actor": "r%C3%A9"},
    }
    job = http.post("/v1/verbs/echo", **claims).json()
    assert (job["scope"], job["actor"]) == ("default", "ré")
    with toys.http(toys.token(scope="mine", name="service")) as named:
        job = named.post("/v1/verbs/echo", **claims).json()
    assert (job["scope"], job["actor"]) == ("mine", "service")
