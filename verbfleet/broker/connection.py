"""Redis clients that fail quickly, and errors that name the server without its password."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from verbfleet.broker.url import RedisUrl
from verbfleet.errors import Unavailable, Unreachable

TIMEOUT_SECONDS = 2


def connect(url: str) -> redis.Redis:
    """Connects on first use, and again after a fork."""
    server = RedisUrl.parse(url)
    options = server.options
    arguments: dict[str, Any] = {
        "db": options.db,
        "username": options.username,
        "password": options.password,
        "ssl": options.ssl,
        "protocol": 2,
        "socket_timeout": TIMEOUT_SECONDS,
        "socket_connect_timeout": TIMEOUT_SECONDS,
        # One retry replaces a connection that a restart closed. Timeouts are not retried.
        "retry": Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
        **server.tls,
        **server.tuning,
    }
    if options.master_name:
        sentinels = redis.Sentinel(server.hosts, sentinel_kwargs=server.sentinel_arguments(TIMEOUT_SECONDS))
        master: redis.Redis = sentinels.master_for(options.master_name, **arguments)
        return master
    if server.socket_path is not None:
        return redis.Redis(unix_socket_path=server.socket_path, **arguments)
    return redis.Redis(*server.hosts[0], **arguments)


def address(url: str) -> str:
    return RedisUrl.parse(url).location


@contextmanager
def redis_errors(location: str) -> Iterator[None]:
    try:
        yield
    except (redis.ConnectionError, redis.TimeoutError, OSError) as error:
        raise Unreachable(f"Redis at {location} cannot be reached: {error}") from None
    except redis.RedisError as error:
        # A pipeline's error starts by quoting the command, which may hold a job's data.
        cause = str(error).rpartition("of pipeline caused error: ")[2]
        raise Unavailable(f"Redis at {location} refused: {cause}") from None
