"""A Redis that other apps and the step cache use too, and that can fill up."""

import json
import os

import pytest

from tests.support.servers import Redis, eventually
from tests.support.toy_fleet import RealToyFleet
from tests.support.toy_verbs import starts
from verbfleet.broker.app import UNACKED_KEY
from verbfleet.engine.cache.stores import open_cache
from verbfleet.settings import Settings


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with RealToyFleet(tmp_path_factory.mktemp("fleet"), lease_seconds=2) as fleet:
        fleet.start_worker()
        yield fleet


def test_another_apps_unacknowledged_message_is_not_delivered_again(fleet):
    redis = fleet.redis.client()
    held = json.dumps([{"body": "", "headers": {}, "properties": {}}, "", "theirs"])
    for messages, index in (("unacked", "unacked_index"), (UNACKED_KEY, f"{UNACKED_KEY}-index")):
        redis.hset(messages, "tag", held)
        redis.zadd(index, {"tag": 1})
    eventually(lambda: not redis.hexists(UNACKED_KEY, "tag"), "the worker to restore its own old messages")
    assert redis.hexists("unacked", "tag")


def test_a_full_redis_is_drained_and_costs_no_message(fleet, tmp_path):
    redis, gate, trail = fleet.redis.client(), tmp_path / "gate", tmp_path / "trail"
    first = fleet.service.submit("echo", {"gate": str(gate), "trail": str(trail)})
    eventually(lambda: starts(trail))
    queued = [fleet.service.submit("echo", {}) for _ in range(10)]
    plain = [fleet.send("echo", {"value": number}) for number in range(5)]
    redis.config_set("maxmemory", 1)
    try:
        gate.touch()
        eventually(lambda: all(fleet.store.jobs.get(sent.id) for sent in plain), "the plain messages")
        assert fleet.settled(first).succeeded and fleet.settled(queued[0]).succeeded
    finally:
        redis.config_set("maxmemory", 0)
    assert [sent.get(60)["result"]["value"] for sent in plain] == list(range(5))
    assert all(fleet.settled(job).attempt == 1 for job in queued)


def test_a_worker_reconnects_to_a_full_redis_and_leaks_no_connection(fleet):
    redis = fleet.redis.client()
    before = redis.info()["connected_clients"]
    redis.config_set("maxmemory", 1)
    try:
        redis.client_kill_filter(_type="normal", skipme=True)
        eventually(
            lambda: any(client["cmd"] == "brpop" for client in redis.client_list()), "it to consume", 30
        )
        assert redis.info()["connected_clients"] <= before + 4
    finally:
        redis.config_set("maxmemory", 0)
    assert fleet.run("echo", {}).succeeded


def test_cache_traffic_evicts_the_oldest_steps_and_no_result(tmp_path):
    with Redis("--maxmemory", "16mb", "--maxmemory-policy", "volatile-lru") as server:
        redis, cache = server.client(), open_cache(Settings(home=tmp_path, broker_url=server.url))
        redis.set("celery-task-meta-fresh", "result", ex=86_400)
        for step in range(100):
            cache.set_many({f"{step}-{column}": os.urandom(50_000) for column in range(10)})
        assert (redis.info()["evicted_keys"], redis.get("celery-task-meta-fresh")) == (0, b"result")
        assert [value is not None for value in cache.get_many(["0-0", "90-0", "99-9"])] == [False, True, True]
