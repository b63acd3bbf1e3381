"""Redis clients that fail quickly, and errors that name the server without its password."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from verbfleet.errors import Misconfigured, Unavailable, Unreachable

TIMEOUT_SECONDS = 2


def connect(url: str) -> redis.Redis:
    """Connects on first use, and again after a fork."""
    try:
        return redis.Redis.from_url(
            url,
            protocol=2,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
            # One retry replaces a connection that a restart closed. Timeouts are not retried.
            retry=Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
        )
    except ValueError:
        raise Misconfigured("a Redis URL must look like redis://[:password@]host:port/0") from None


def address(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


@contextmanager
def redis_errors(location: str) -> Iterator[None]:
    try:
        yield
    except (redis.ConnectionError, redis.TimeoutError, OSError) as error:
        raise Unreachable(f"Redis at {location} cannot be reached: {error}") from None
    except redis.RedisError as error:
        raise Unavailable(f"Redis at {location} refused: {error}") from None
