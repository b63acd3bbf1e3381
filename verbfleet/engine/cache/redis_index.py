"""The cache's index in Redis, shared by a fleet. Every key expires."""

from collections.abc import Sequence
from typing import Any

from verbfleet.broker.connection import address, connect, redis_errors
from verbfleet.broker.url import RedisUrl
from verbfleet.engine.cache.index import INLINE_BYTES, IndexItem
from verbfleet.settings import Settings

PREFIX = "verbfleet:cache:"
ENTRY = f"{PREFIX}entry:"
AGES = f"{PREFIX}ages"
SIZES = f"{PREFIX}sizes"
"""A hash of each entry's size, with their sum under the empty name."""
LOCK = "verbfleet:cache-lock:"
PUT_AT_ONCE = 25
"""A script holds up the whole server, and for a wide file would outlast the embedded broker's timeout."""
SHARED_FILL = 0.7
"""In the broker's Redis the cache fills memory only this far, or Redis would evict results to make room."""

_FORGET = f"""
local ages, sizes = KEYS[1], KEYS[2]
-- A Redis short of memory may have evicted one of the pair, which makes the other wrong.
if redis.call('EXISTS', ages, sizes) == 1 then redis.call('DEL', ages, sizes) end
local total = tonumber(redis.call('HGET', sizes, '') or 0)
local function forget(key)
    local size = tonumber(redis.call('HGET', sizes, key) or 0)
    redis.call('DEL', '{ENTRY}' .. key)
    redis.call('ZREM', ages, key)
    redis.call('HDEL', sizes, key)
    total = total - size
    return size
end
"""

_PUT = f"""{_FORGET}
local ttl, bound, clock = tonumber(ARGV[1]), tonumber(ARGV[2]), redis.call('TIME')
local now = tonumber(clock[1]) + tonumber(clock[2]) / 1e6
local dropped, expired = {{}}, 0
local function forget_oldest(key)
    if forget(key) > {INLINE_BYTES} then dropped[#dropped + 1] = key end
end
local room, memory = math.huge, ARGV[3] ~= '0' and redis.pcall('INFO', 'memory')
local limit = type(memory) == 'string' and tonumber(memory:match('\\nmaxmemory:(%d+)')) or 0
if limit > 0 then room = limit * tonumber(ARGV[3]) - tonumber(memory:match('used_memory:(%d+)')) end
for i = 4, #ARGV, 3 do
    room = room - #ARGV[i + 1]
    while room < 0 do
        local oldest = redis.call('ZRANGE', ages, 0, 0)[1]
        if not oldest then break end
        room = room + redis.call('STRLEN', '{ENTRY}' .. oldest) + 3 * #oldest
        forget_oldest(oldest)
    end
    local key, size = ARGV[i], ARGV[i + 2]
    if room < 0 then
        forget(key)
        if tonumber(size) > {INLINE_BYTES} then dropped[#dropped + 1] = key end
    else
        redis.call('SET', '{ENTRY}' .. key, ARGV[i + 1], 'EX', ARGV[1])
        total = total + tonumber(size) - tonumber(redis.call('HGET', sizes, key) or 0)
        redis.call('HSET', sizes, key, size)
        redis.call('ZADD', ages, string.format('%.6f', now), key)
    end
end
while true do
    local oldest = redis.call('ZRANGE', ages, 0, 0, 'WITHSCORES')
    if #oldest == 0 then break end
    if total <= bound then
        expired = expired + 1
        if tonumber(oldest[2]) > now - ttl or expired > 100 then break end
    end
    forget_oldest(oldest[1])
end
redis.call('HSET', sizes, '', string.format('%.0f', total))
redis.call('EXPIRE', ages, ARGV[1])
redis.call('EXPIRE', sizes, ARGV[1])
return dropped
"""

_DELETE = f"""{_FORGET}
for i = 1, #ARGV do forget(ARGV[i]) end
if redis.call('EXISTS', sizes) == 1 then redis.call('HSET', sizes, '', string.format('%.0f', total)) end
"""

_LOCK = """
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
"""

_UNLOCK = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"


class RedisIndex:
    def __init__(self, url: str, settings: Settings) -> None:
        self._redis: Any = connect(url)
        self.location = address(url)
        fill = SHARED_FILL if settings.broker_url and _server(settings.broker_url) == _server(url) else 0
        self._limits = (settings.cache_ttl_seconds, int(settings.cache_max_bytes), fill)
        self._lease_ms = max(1, round(settings.lease_seconds * 1000))

    def get(self, keys: Sequence[str]) -> list[bytes | None]:
        with redis_errors(self.location):
            return list(self._redis.mget([ENTRY + key for key in keys]))

    def put(self, entries: Sequence[IndexItem]) -> list[str]:
        dropped = []
        with redis_errors(self.location):
            for start in range(0, len(entries), PUT_AT_ONCE):
                fields = (field for entry in entries[start : start + PUT_AT_ONCE] for field in entry)
                dropped += self._redis.eval(_PUT, 2, AGES, SIZES, *self._limits, *fields)
        return [key.decode() for key in dropped]

    def delete(self, keys: Sequence[str]) -> None:
        with redis_errors(self.location):
            self._redis.eval(_DELETE, 2, AGES, SIZES, *keys)

    def lock(self, key: str, holder: str) -> bool:
        with redis_errors(self.location):
            return bool(self._redis.eval(_LOCK, 1, LOCK + key, holder, self._lease_ms))

    def unlock(self, key: str, holder: str) -> None:
        with redis_errors(self.location):
            self._redis.eval(_UNLOCK, 1, LOCK + key, holder)

    def sizes(self) -> dict[str, int]:
        with redis_errors(self.location):
            live = {key.decode().removeprefix(ENTRY) for key in self._redis.scan_iter(f"{ENTRY}*", 1000)}
            known = {key.decode(): int(size) for key, size in self._redis.hscan_iter(SIZES, count=1000)}
        return {key: known.get(key, 0) for key in live}

    def erase(self, scope: str) -> None:
        with redis_errors(self.location):
            names = self._redis.scan_iter(f"{ENTRY}*:{scope}:*", 1000)
            keys = [name.decode().removeprefix(ENTRY) for name in names]
        for start in range(0, len(keys), 1000):
            self.delete(keys[start : start + 1000])

    def clear(self) -> None:
        with redis_errors(self.location):
            keys = list(self._redis.scan_iter(f"{PREFIX}*", 1000))
            for start in range(0, len(keys), 1000):
                self._redis.unlink(*keys[start : start + 1000])


def _server(url: str) -> object:
    parsed = RedisUrl.parse(url)
    return parsed.hosts, parsed.socket_path, parsed.options.master_name
