"""`verbfleet serve` and `verbfleet token`, as an operator runs them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import ServeProcess, assert_problem
from tests.support.copies import Installation
from tests.support.fleet import environment
from tests.support.recipes import AB, TRIAGE
from tests.support.servers import eventually, free_port
from verbfleet import Client
from verbfleet.errors import Conflict, Misconfigured, NotFound, Refusal
from verbfleet.interfaces.api.server import run_server
from verbfleet.jobs.fleet import Fleet
from verbfleet.settings import Settings
from verbfleet.store.database.jobs import NewJob


def test_with_no_broker_it_runs_jobs_itself_and_never_loads_polars(tmp_path):
    here, home = Installation(tmp_path), tmp_path / "home"
    with Fleet(Settings(home=home, lease_seconds=0.3)) as earlier:
        earlier.store.jobs.accept(NewJob("left", "sales", "run-recipe", "verbfleet", f'{{"recipe":"{AB}"}}'))
    with ServeProcess(environment(home=home), tmp_path / "log") as server:
        created = here.cli("token", "create", "etl", "--scope", "sales", "--role", "review", home=home)
        token = created.stdout.removesuffix("\n")
        with server.http(token) as http:
            assert http.get("/v1/me").json() == {"name": "etl", "scope": "sales", "role": "review"}
            assert http.get("/v1/jobs/left?wait=80").json()["outcome"] == "run_complete"
            job = http.post("/v1/verbs/run-recipe?wait=80", json={"recipe": TRIAGE}).json()
            assert job["result"]["output_matches_expected"]
            assert http.get("/v1/jobs/left/outputs/train_rows?format=csv").status_code == 200
            assert not [mapped.path for mapped in server.process.memory_maps() if "polars" in mapped.path]

            (listed,) = json.loads(here.cli("token", "list", "--json", home=home).stdout)
            assert listed["id"] in here.cli("token", "revoke", "etl", home=home).stdout
            assert_problem(http.get("/v1/me"), 401)
        assert server.stop() == 0
    kept = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert listed["id"].encode() in kept and token.encode() not in kept
    assert "Traceback" not in server.output() and '"warning"' not in server.output()


def test_a_client_waits_through_a_restart_of_the_server(real, tmp_path):
    port, token = f"--port={free_port()}", real.token()
    with (
        ServeProcess(real.fleet.env, tmp_path / "first", port) as first,
        Client(url=first.url, token=token, lease_seconds=60) as client,
        first.http(token) as http,
        ThreadPoolExecutor() as pool,
    ):
        job = client.submit("run-recipe", {"recipe": AB, "meta": {"queue": "unserved"}})
        waiting = pool.submit(client.wait, job, timeout=90)
        with http.stream("GET", f"/v1/jobs/{job.id}/events") as events:
            lines = events.iter_lines()
            assert next(lines) == "event: job"
            assert first.stop() == 0
            assert "queued" in "".join(lines)  # The stream was ended, not cut.
        with ServeProcess(real.fleet.env, tmp_path / "second", port):
            eventually(lambda: client.cancel(job))
            assert waiting.result().state == "cancelled"


def test_a_port_in_use_is_named(toys, http):
    assert http.get("/healthz").is_success
    with pytest.raises(Misconfigured, match="it is in use"):
        run_server(toys.app, toys.fleet, "127.0.0.1", toys.port)


def test_tokens_are_not_made_in_a_stray_database_when_the_fleet_is_remote(tmp_path):
    done = Installation(tmp_path).cli("token", "create", "etl", url=f"http://127.0.0.1:{free_port()}")
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (2, "", [])


def test_a_token_is_revoked_by_id_or_by_name_within_one_scope(toys):
    tokens = toys.tokens
    old, new, namesake = (tokens.create("etl", scope, "submit") for scope in ("a", "a", "b"))
    tokens.revoke(tokens.find(old).id)
    assert [bool(tokens.find(secret)) for secret in (old, new, namesake)] == [False, True, True]
    with pytest.raises(Conflict, match="--scope"):
        tokens.revoke("etl")
    tokens.revoke("etl", "a")
    assert [bool(tokens.find(secret)) for secret in (new, namesake)] == [False, True]
    with pytest.raises(NotFound):
        tokens.revoke("%")
    with pytest.raises(Refusal, match="scope"):
        tokens.create("etl", "../b", "submit")
