"""A session with a user's SQLite file. `mode=ro` alone would still allow ATTACH and VACUUM INTO."""

import json
import math
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime
from datetime import time as time_of_day
from decimal import Decimal
from typing import Any
from uuid import UUID

from verbfleet.connectors.addresses import local_path
from verbfleet.connectors.databases.session import MARKER_COLUMNS, STATEMENT_FAILED, Params, Row, Session
from verbfleet.connectors.link import SOURCE_NOT_FOUND, Link
from verbfleet.errors import Refusal

LOCK_SECONDS = 20
READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
NEVER = (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_DETACH, sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_PRAGMA)
DESCRIBING = ("table_info", "table_xinfo", "table_list", "index_list", "index_info", "foreign_key_list")
"""The pragmas that only read, with `data_version`, which full-text search asks for."""
PASSING = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL)


class SqliteSession(Session):
    def __init__(self, link: Link, writing: bool, timeout: float | None) -> None:
        super().__init__(link)
        self._writing = writing
        self._timeout = timeout or math.inf
        self._due = math.inf
        self._stopped_by: BaseException | None = None
        path = local_path(link.connection.url)
        if not (path.parent.is_dir() if writing else path.is_file()):
            raise link.refusal(f"there is no {path.parent if writing else path}", SOURCE_NOT_FOUND)
        with self.errors():
            uri = f"{path.as_uri()}?mode={'rwc' if writing else 'ro'}"
            self.connection = sqlite3.connect(
                uri, min(LOCK_SECONDS, self._timeout), isolation_level=None, uri=True
            )
            self.connection.execute("PRAGMA foreign_keys = ON")
            self.connection.set_progress_handler(self._must_stop, 100_000)

    def execute(self, sql: str, params: Params | None = None) -> list[Row]:
        with self.errors():
            if params is None or isinstance(params, Mapping):
                cursor = self.connection.execute(sql, bound(params or {}))
                names = [column[0] for column in cursor.description or ()]
                return [dict(zip(names, row, strict=True)) for row in cursor]
            self.connection.executemany(sql, map(bound, params))
            return []

    def execute_guarded(self, sql: str, params: Params) -> list[Row]:
        if not self.connection.in_transaction:  # As `INSERT OR ROLLBACK` leaves it.
            raise self.link.refusal("a statement failed, so the transaction is rolled back", STATEMENT_FAILED)
        with self.guarded():
            return self.execute(sql, params)

    def begin(self) -> None:
        self.execute("BEGIN IMMEDIATE" if self._writing else "BEGIN")

    def commit(self) -> None:
        self.execute("COMMIT")

    def close(self) -> None:
        self.connection.close()

    def create_markers(self, table: str) -> None:
        self.execute(f"CREATE TABLE IF NOT EXISTS {table} {MARKER_COLUMNS}")

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """For statements that others wrote."""
        self.connection.set_authorizer(self._authorize)
        try:
            yield
        finally:
            self.connection.set_authorizer(None)

    @contextmanager
    def errors(self) -> Iterator[None]:
        self._due = time.monotonic() + self._timeout
        try:
            yield
        except (sqlite3.Error, OverflowError) as error:
            stopped_by, self._stopped_by = self._stopped_by, None
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if stopped_by:
                raise stopped_by from None
            if code in PASSING:
                raise self.link.failure(str(error)) from None
            raise self.link.refusal(str(error), STATEMENT_FAILED) from None

    def _authorize(self, action: int, first: str | None, *_: str | None) -> int:
        reads = action in READING or (
            action == sqlite3.SQLITE_PRAGMA and first in (*DESCRIBING, "data_version")
        )
        # The first use of a table-valued function such as json_each counts as a change to the schema.
        reads |= action == sqlite3.SQLITE_UPDATE and first == "sqlite_master"
        if reads or (self._writing and action not in NEVER):
            return sqlite3.SQLITE_OK
        self._stopped_by = self._denied(action)
        return sqlite3.SQLITE_DENY

    def _denied(self, action: int) -> Refusal:
        if action in NEVER:
            why = "a statement may not attach a file, set a pragma, or begin or end a transaction"
            return self.link.refusal(why, STATEMENT_FAILED)
        return self.link.refusal(
            "this use of it is read-only, so it takes only SELECT", "connection_read_only"
        )

    def _must_stop(self) -> bool:
        try:
            self.link.pulse()
            if time.monotonic() > self._due:
                raise self.link.failure(f"the statement ran past its timeout of {self._timeout:g} s")
        except BaseException as error:
            self._stopped_by = error
        return self._stopped_by is not None


_AS_TEXT: dict[type, Callable[[Any], str]] = {
    **dict.fromkeys((dict, list), json.dumps),
    **dict.fromkeys((Decimal, UUID, date, datetime, time_of_day), str),
}


def bound(params: Mapping[str, Any]) -> dict[str, Any]:
    """SQLite has no type for these, so they are stored as text."""
    return {name: _AS_TEXT[type(v)](v) if type(v) in _AS_TEXT else v for name, v in params.items()}
