"""`status`, `doctor` and `cache`."""

import json

import pytest

from tests.support.operating import command, command_json
from tests.support.recipes import AB, ab_variant, samples
from tests.support.servers import Postgres, Redis, free_port, shared
from verbfleet import Client
from verbfleet.errors import Misconfigured
from verbfleet.settings import Settings
from verbfleet.store.blobs.store import open_blobs
from verbfleet.store.database.jobs import NewJob
from verbfleet.store.database.workers import WorkerInfo
from verbfleet.store.store import Store


def diagnosis(**settings):
    done = command("doctor", "--json", **settings)
    report = json.loads(done.stdout)
    assert done.exit_code == (0 if report["ok"] else 1)
    assert all(bool(check["fix"]) == (check["result"] != "ok") for check in report["checks"])
    return {check["check"]: check for check in report["checks"]}


def failed(checks):
    return {name for name, check in checks.items() if check["result"] == "fail"}


@pytest.fixture
def unmigrated(tmp_path):
    """Settings under which the doctor leaves out its slow check of the code."""
    return {"home": tmp_path, "database_url": shared(Postgres).new_database()}


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_status_shows_workers_and_queues(tmp_path, database):
    url = shared(Postgres).new_database() if database == "postgresql" else None
    store = Store(Settings(home=tmp_path, database_url=url))
    store.workers.heartbeat(WorkerInfo("1", "[bold]w", ("verbfleet", "idle"), 4, 1, "process"), 600)
    store.workers.heartbeat(WorkerInfo("2", "dead", ("long",), 1, 1, "process"), -1)
    for number, queue in enumerate(["verbfleet", "verbfleet", "long", "long"]):
        store.jobs.accept(NewJob(str(number), f"scope{number}", "v", queue, "{}"))
    store.transitions.claim("0", "[bold]w")
    store.database.close()
    status = command_json("status", home=tmp_path, database_url=url)
    assert [(worker["name"], worker["running"]) for worker in status["workers"]] == [("[bold]w", 1)]
    queues = [
        (q["name"], q["depth"], q["workers"], q["oldest_seconds"] is not None) for q in status["queues"]
    ]
    assert queues == [("idle", 0, 1, False), ("long", 2, 0, True), ("verbfleet", 1, 1, True)]
    assert status["jobs"] == {"queued": 3, "running": 1, "waiting": 0}
    assert "[bold]w" in command("status", home=tmp_path, database_url=url).stdout


def test_a_healthy_home_its_hit_rate_and_clearing_its_cache(tmp_path):
    assert "no runs yet" in command("status", home=tmp_path).stdout
    checks = diagnosis(home=tmp_path)
    assert (failed(checks), checks["code"]["result"], "sandbox" in checks) == (set(), "ok", True)
    with Client(home=tmp_path) as client:
        client.run(AB)
        client.run(ab_variant(), samples(AB))
        assert (
            "hit rate 29% (7 of 24 steps reused in the last 2 runs)"
            in command("status", home=tmp_path).stdout
        )
        entries = command_json("cache", "stats", home=tmp_path)["entries"]
        assert f"{entries}, each kept for 7 days" in command("cache", "stats", home=tmp_path).stdout
        assert "Cleared the cache" in command("cache", "clear", home=tmp_path).stdout
        assert client.run(AB).receipt.memo_hits == []


def test_doctor_names_every_part_that_is_down_and_no_password(tmp_path):
    (tmp_path / "file").touch()
    nowhere = f":hunter2@127.0.0.1:{free_port()}"
    settings = {
        "home": tmp_path,
        "database_url": f"postgresql://user{nowhere}/fleet",
        "broker_url": f"redis://{nowhere}/0",
        "cache_url": f"redis://{nowhere}/1",
        "blob_url": tmp_path / "file" / "blobs",
    }
    assert failed(diagnosis(**settings)) == {"database", "blobs", "broker", "cache"}
    said = command("doctor", **settings).stdout
    assert (said.count("fix: "), "hunter2" in said) == (4, False)


@pytest.mark.parametrize(
    ("policy", "as_cache", "check", "result"),
    [
        ("allkeys-lru", False, "broker eviction", "fail"),
        ("noeviction", False, "broker eviction", "warn"),
        ("volatile-lru", False, "broker eviction", "ok"),
        ("noeviction", True, "broker eviction", "ok"),
        ("noeviction", True, "cache eviction", "warn"),
        ("allkeys-lru", True, "cache eviction", "ok"),
    ],
)
def test_doctor_judges_an_eviction_policy_by_what_redis_holds(unmigrated, policy, as_cache, check, result):
    with Redis("--maxmemory", "100mb", "--maxmemory-policy", policy) as redis:
        checks = diagnosis(**unmigrated, broker_url=redis.url, cache_url=redis.url if as_cache else None)
    assert checks[check]["result"] == result
    assert checks["broker persistence"]["result"] == "warn"
    assert checks["schema"]["fix"] == "Run `verbfleet migrate`."


def test_doctor_finds_parts_of_another_fleet_a_missing_key_and_no_worker(tmp_path):
    open_blobs(Settings(home=tmp_path)).claim_fleet_id("theirs")
    with Redis() as redis:
        redis.client().set("verbfleet:fleet-id", "theirs")
        checks = diagnosis(home=tmp_path, broker_url=redis.url, signing_key=tmp_path / "absent.pem")
    assert (failed(checks), checks["workers"]["result"]) == ({"blobs", "broker", "signing key"}, "warn")
    assert "belongs to fleet theirs" in checks["broker"]["detail"]


def test_an_operators_command_does_not_pass_a_local_folder_off_as_the_remote_fleet(tmp_path):
    with pytest.raises(Misconfigured, match="does not go through the HTTP API"):
        command("status", home=tmp_path, url=f"http://127.0.0.1:{free_port()}")
