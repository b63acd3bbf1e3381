"""How PostgreSQL is opened, directly or through a pooler such as PgBouncer."""

import math
from typing import Any

import psycopg
from psycopg.errors import _WaitTimeout
from sqlalchemy import URL, Engine, create_engine, event

_LIBPQ_DEFAULTS = {
    "application_name": "verbfleet",
    "client_encoding": "utf8",
    "connect_timeout": "4",
    "keepalives_idle": "10",
    "keepalives_interval": "2",
    "tcp_user_timeout": "15000",
}
# Requests and results are long enough to be compressed, and PostgreSQL's default method is slow.
_PREFER_LZ4 = (
    "SELECT set_config(name, 'lz4', false) FROM pg_settings "
    "WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)"
)


class TimedConnection(psycopg.Connection[Any]):
    """A frozen server's host still answers keepalives, so only the client can bound the wait for a reply."""

    reply_seconds = math.inf

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or self.reply_seconds)
        except _WaitTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError(
                f"no reply within {self.reply_seconds:g} s (VERBFLEET_DATABASE_TIMEOUT_SECONDS)"
            ) from None


def open_postgresql(url: URL, reply_seconds: float, options: dict[str, Any]) -> Engine:
    url = url.set(drivername="postgresql+psycopg", query={**_LIBPQ_DEFAULTS, **url.query})
    engine = create_engine(url, **options)

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, args: Any, kwargs: Any) -> TimedConnection:
        connection = TimedConnection.connect(*args, **kwargs, autocommit=True, prepare_threshold=None)
        connection.reply_seconds = reply_seconds
        # A pooler reports a process id of its own. Behind one, each transaction may get another session,
        # which lacks our prepared statements and would pass our settings on to other apps.
        if connection.execute("SELECT pg_backend_pid()").fetchone() == (connection.info.backend_pid,):
            connection.prepare_threshold = 5
            connection.execute(_PREFER_LZ4)
        return connection

    return engine
