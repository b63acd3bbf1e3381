"""How SQLite and PostgreSQL are opened. Both commit each statement unless a transaction is begun."""

import sqlite3
import time
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from verbfleet.errors import Misconfigured
from verbfleet.settings import Settings

LOCK_WAIT_SECONDS = 20
_OPTIONS: dict[str, Any] = {
    "isolation_level": "AUTOCOMMIT",
    "hide_parameters": True,
    "pool_size": 8,
    "max_overflow": 8,
    "pool_use_lifo": True,
}


def database_url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.home.absolute() / "verbfleet.db"))
    try:
        url = make_url(settings.database_url)
    except (ArgumentError, ValueError):
        raise _unusable("is not a URL") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql")
    if url.get_backend_name() != "sqlite":
        raise _unusable(f"names {url.get_backend_name()}")
    if not url.database or url.database == ":memory:":
        raise _unusable("names no file")
    return URL.create("sqlite", database=str(Path(url.database).absolute()))


def open_engine(url: URL, settings: Settings) -> Engine:
    return _sqlite(url, settings) if url.drivername == "sqlite" else _postgresql(url, settings)


def _unusable(why: str) -> Misconfigured:
    return Misconfigured(
        f"VERBFLEET_DATABASE_URL {why}; use postgresql://USER:PASSWORD@HOST/NAME or sqlite:///PATH"
    )


def _sqlite(url: URL, settings: Settings) -> Engine:
    engine = create_engine(url, connect_args={"timeout": LOCK_WAIT_SECONDS}, **_OPTIONS)
    # Both survive a killed process. Only FULL survives a power cut, which a remote caller would outlive.
    synchronous = "FULL" if settings.broker_url else "NORMAL"

    @event.listens_for(engine, "do_connect")
    def make_folder(*_: object) -> None:
        Path(str(url.database)).parent.mkdir(parents=True, exist_ok=True)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        _enter_wal(connection)
        connection.execute(f"PRAGMA synchronous = {synchronous}")
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")

    return engine


def _enter_wal(connection: sqlite3.Connection) -> None:
    """SQLite does not wait for its lock here, so processes that create one file together must retry."""
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _postgresql(url: URL, settings: Settings) -> Engine:
    try:
        from verbfleet.store.database.postgresql import open_postgresql
    except ImportError:
        raise Misconfigured("PostgreSQL needs its driver: pip install 'verbfleet[postgres]'") from None
    return open_postgresql(url, settings.database_timeout_seconds, _OPTIONS)
