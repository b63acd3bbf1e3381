"""Redis clients that fail quickly, and errors that name the server without its password."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from verbfleet.errors import Misconfigured, Unavailable, Unreachable

TIMEOUT_SECONDS = 2

Command = tuple[str | bytes | int, ...]


def connect(url: str) -> redis.Redis:
    """Connects on first use, and again after a fork."""
    try:
        return redis.Redis.from_url(
            url,
            protocol=2,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
            # One more try replaces a connection that a restart closed. A timeout is not worth a second.
            retry=Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
        )
    except ValueError:
        raise Misconfigured("a Redis URL must look like redis://[:password@]host:port/0") from None


class Line:
    """Commands over connections that are kept at hand, at half the cost of the client's layers."""

    def __init__(self, client: redis.Redis) -> None:
        self._pool: Any = client.connection_pool
        self._idle: defaultdict[int, list[Any]] = defaultdict(list)
        """By process, since a forked child must not use its parent's."""

    def call(self, *command: str | bytes | int) -> Any:
        return self.call_all([command])[0]

    def call_all(self, commands: Sequence[Command]) -> list[Any]:
        """In one round trip. They are sent again if the connection turns out to be closed."""
        idle = self._idle[os.getpid()]
        try:
            connection = idle.pop()
        except IndexError:
            connection = self._pool.connection_class(**self._pool.connection_kwargs)
        try:
            with suppress(redis.ConnectionError):  # A restart may have closed it since its last use.
                return _exchange(connection, commands)
            return _exchange(connection, commands)
        finally:
            idle.append(connection)

    def close(self) -> None:
        for connection in self._idle.pop(os.getpid(), ()):
            connection.disconnect()


def _exchange(connection: Any, commands: Sequence[Command]) -> list[Any]:
    try:
        connection.send_packed_command([b"".join(connection.pack_commands(commands))])
        return [connection.read_response() for _ in commands]
    except BaseException:
        connection.disconnect()  # Or a late reply would be taken for the next command's.
        raise


def address(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


@contextmanager
def faults(location: str) -> Iterator[None]:
    try:
        yield
    except (redis.ConnectionError, redis.TimeoutError, OSError) as error:
        raise Unreachable(f"Redis at {location} cannot be reached: {error}") from None
    except redis.RedisError as error:
        raise Unavailable(f"Redis at {location} refused: {error}") from None
