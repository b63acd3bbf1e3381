"""One suite for the cache in a local file, in Redis and in the embedded broker."""

import multiprocessing
import resource
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.operating import EmbeddedBroker, age_files
from tests.support.servers import Redis, eventually, free_port, shared
from verbfleet.broker.connection import TIMEOUT_SECONDS, connect
from verbfleet.engine.cache import stores
from verbfleet.engine.cache.stores import open_cache
from verbfleet.errors import Unavailable
from verbfleet.settings import Settings
from verbfleet.store.blobs.store import open_blobs

LARGE = bytes(range(256)) * 400


class CacheRedis(Redis):
    """Apart from `shared(Redis)`, since these tests flush it."""


@pytest.fixture(params=[None, CacheRedis, EmbeddedBroker], ids=["file", "redis", "embedded"])
def opened(request, tmp_path):
    url = request.param and shared(request.param).url
    if url:
        connect(url).flushall()
    return lambda **settings: open_cache(Settings(home=tmp_path, broker_url=url, **settings))


@pytest.fixture
def cache(opened):
    return opened()


@pytest.fixture
def redis():
    with Redis() as server:
        yield server


def spilled(home):
    return [path for path in (home / "blobs" / "cache").rglob("*") if path.is_file()]


def test_values_of_any_size_come_back_to_another_process(opened, tmp_path):
    items = {"empty": b"", "small": b"\x00@1", "at the limit": LARGE[: 64 << 10], "large": LARGE}
    opened().set_many(items)
    assert opened().get_many([*items, "absent", "small"]) == [*items.values(), None, b"\x00@1"]
    assert [path.read_bytes() for path in spilled(tmp_path)] == [LARGE]


def test_nothing_and_very_much_can_be_asked_for(cache):
    cache.set_many({})
    cache.delete([])
    assert cache.get_many([]) == []
    items = {str(number): b"%d" % number for number in range(600)}
    cache.set_many(items)
    assert cache.get_many(list(items)) == list(items.values())


def test_a_value_is_replaced_and_deleted(cache, tmp_path):
    cache.set_many({"a": b"old", "b": b"old", "c": b"kept"})
    cache.set_many({"a": LARGE, "b": b"new"})
    assert cache.get_many(["a", "b"]) == [LARGE, b"new"]
    cache.delete(["a", "b", "absent"])
    assert cache.get_many(["a", "b", "c"]) == [None, None, b"kept"]
    assert (cache.stats().entries, cache.stats().bytes, spilled(tmp_path)) == (1, 4, [])


@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_bytes(LARGE[:100])])
def test_a_lost_or_cut_file_is_a_miss(cache, tmp_path, harm):
    cache.set_many({"large": LARGE})
    harm(*spilled(tmp_path))
    assert cache.get_many(["large"]) == [None]


def test_the_oldest_values_go_at_the_size_bound(opened, tmp_path):
    cache = opened(cache_max_bytes=2 * len(LARGE) + 10)
    for key in "abac":
        cache.set_many({key: LARGE})
    assert cache.get_many(["a", "b", "c"]) == [LARGE, None, LARGE]
    assert cache.stats()[1:4] == (2, 2 * len(LARGE), 2 * len(LARGE))
    assert len(spilled(tmp_path)) == 2


def test_a_value_past_the_bound_displaces_nothing(opened):
    cache = opened(cache_max_bytes=100)
    cache.set_many({"small": b"x", "replaced": b"stale"})
    cache.set_many({"replaced": LARGE})
    assert cache.get_many(["small", "replaced"]) == [b"x", None]


def test_values_expire_and_their_files_are_collected(opened, tmp_path):
    brief, lasting = opened(cache_ttl_seconds=1), opened()
    brief.set_many({"brief": LARGE})
    eventually(lambda: brief.get_many(["brief"]) == [None], "the value to expire")
    assert lasting.collect(time.time() - 3600) == []
    assert lasting.collect(time.time()) == [len(LARGE)]
    lasting.set_many({"lasting": LARGE})
    assert lasting.collect(time.time() + 1) == []
    assert lasting.get_many(["lasting"]) == [LARGE]


def test_a_lock_has_one_holder_until_it_is_released(cache):
    with ThreadPoolExecutor(8) as pool:
        [winner] = [name for name, won in pool.map(lambda n: (n, cache.lock("step", n)), "abcdefgh") if won]
    cache.unlock("step", "another")
    assert (cache.lock("step", winner), cache.lock("step", "another")) == (True, False)
    cache.unlock("step", winner)
    assert cache.lock("step", "another")


def test_a_dead_holders_lock_expires(opened):
    assert opened(lease_seconds=0.1).lock("step", "dead")
    eventually(lambda: opened().lock("step", "next"), "the lock to expire")


def test_forked_processes_share_it(cache):
    def fill(name):
        for number in range(30):
            cache.set_many({f"{name}{number}": name.encode()})

    cache.set_many({"parent": b"p"})
    children = [multiprocessing.get_context("fork").Process(target=fill, args=[name]) for name in "abc"]
    for child in children:
        child.start()
    fill("d")
    for child in children:
        child.join(60)
    assert cache.stats()[1:3] == (121, 121)


def test_clearing_leaves_stored_blobs(cache, tmp_path):
    blobs = open_blobs(Settings(home=tmp_path))
    pin = blobs.put("default", LARGE)
    cache.set_many({"small": b"x", "large": LARGE})
    cache.clear()
    assert (cache.get_many(["small", "large"]), cache.stats().entries) == ([None, None], 0)
    assert (spilled(tmp_path), blobs.get("default", pin)) == ([], LARGE)


def test_every_redis_key_expires_and_clearing_leaves_the_brokers(redis, tmp_path):
    cache, client = open_cache(Settings(home=tmp_path, broker_url=redis.url)), redis.client()
    cache.delete(["absent"])
    cache.set_many({"small": b"x", "large": LARGE, "gone": b"y"})
    cache.delete(["gone"])
    cache.lock("step", "holder")
    assert [client.ttl(key) > 0 for key in client.scan_iter()] == [True] * 5
    cache.unlock("step", "holder")
    client.lpush("verbfleet", "message")
    client.set("verbfleet:fleet-id", "ours")
    cache.clear()
    assert sorted(client.scan_iter()) == [b"verbfleet", b"verbfleet:fleet-id"]


def test_each_call_is_one_round_trip_to_redis(redis, tmp_path):
    cache, client = open_cache(Settings(home=tmp_path, cache_url=redis.url)), redis.client()
    cache.get_many(["connect"])
    before = client.info("stats")["total_reads_processed"]
    cache.lock("a", "holder")
    cache.set_many({"a": b"1", "b": LARGE})
    cache.unlock("a", "holder")
    cache.get_many(["a", "b"])
    assert client.info("stats")["total_reads_processed"] - before == 4 + 1


def test_a_frozen_redis_costs_one_timeout_and_is_used_again_once_it_answers(redis, tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "PAUSE_SECONDS", 2)
    cache = open_cache(Settings(home=tmp_path, cache_url=redis.url))
    cache.set_many({"a": b"1"})
    redis.freeze()
    started = time.monotonic()
    for _ in range(13):
        assert (cache.get_many(["a"]), cache.lock("a", "holder")) == ([None], True)
        cache.set_many({"large": LARGE})
    assert time.monotonic() - started < 2 * TIMEOUT_SECONDS
    assert spilled(tmp_path) == []
    redis.resume()
    eventually(lambda: cache.get_many(["a"]) == [b"1"], "the cache to be used again")


def test_a_restart_of_redis_costs_no_pause(redis, tmp_path):
    cache = open_cache(Settings(home=tmp_path, cache_url=redis.url))
    cache.set_many({"a": b"1"})
    redis.restart()
    cache.set_many({"b": b"2"})
    assert cache.get_many(["a", "b"]) == [None, b"2"]


def test_a_full_redis_still_gives_hits_and_leaves_no_stray_file(redis, tmp_path):
    cache = open_cache(Settings(home=tmp_path, cache_url=redis.url))
    cache.set_many({"a": b"1"})
    redis.client().config_set("maxmemory", 1)
    cache.set_many({"large": LARGE})
    assert (cache.get_many(["a", "large"]), spilled(tmp_path)) == ([b"1", None], [])


def test_with_redis_down_operators_are_told_and_only_expired_files_go(redis, tmp_path):
    open_cache(Settings(home=tmp_path, cache_url=redis.url)).set_many({"large": LARGE})
    down = open_cache(Settings(home=tmp_path, cache_url=f"redis://:hunter2@127.0.0.1:{free_port()}/0"))
    with pytest.raises(Unavailable, match="cannot be reached") as raised:
        down.stats()
    assert "hunter2" not in raised.value.message
    assert down.collect(time.time() + 1) == []
    age_files(tmp_path, 8 * 86_400)
    assert down.collect(time.time()) == [len(LARGE)]


def test_a_corrupt_cache_file_is_started_afresh(tmp_path):
    (tmp_path / "cache.sqlite").write_bytes(LARGE)
    cache = open_cache(Settings(home=tmp_path))
    assert cache.get_many(["a"]) == [None]
    cache.set_many({"a": b"1"})
    assert cache.get_many(["a"]) == [b"1"]


def test_the_cache_can_be_cleared_when_nothing_can_be_written(tmp_path):
    def fill():
        open_cache(Settings(home=tmp_path)).set_many({"small": b"x", "large": LARGE})

    def clear():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        open_cache(Settings(home=tmp_path)).clear()

    for action in (fill, clear):
        process = multiprocessing.get_context("fork").Process(target=action)
        process.start()
        process.join(60)
        assert process.exitcode == 0
    assert (open_cache(Settings(home=tmp_path)).stats().entries, spilled(tmp_path)) == (0, [])


def test_a_home_that_cannot_be_written_gives_misses(tmp_path):
    (tmp_path / "home").touch()
    cache = open_cache(Settings(home=tmp_path / "home"))
    cache.set_many({"a": b"1", "large": LARGE})
    assert (cache.get_many(["a"]), cache.lock("a", "holder")) == ([None], True)
