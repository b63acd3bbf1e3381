"""The SQL database: statements, transactions, its clock, and errors that name their cause."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Double, Engine, Executable, Table, exc
from sqlalchemy import Row as SqlRow
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from verbfleet.errors import Misconfigured, Unavailable
from verbfleet.settings import Settings
from verbfleet.store.database import schema
from verbfleet.store.database.engines import database_url, open_engine

Row = SqlRow[*tuple[Any, ...]]

MIGRATION_SECONDS = 3600
_OWN_SCHEMA = (
    "give verbfleet a database or schema of its own: CREATE SCHEMA verbfleet AUTHORIZATION <user>; "
    "ALTER ROLE <user> SET search_path = verbfleet"
)
_SETUP_FIXES = {
    "42501": f"grant that right to the user in VERBFLEET_DATABASE_URL, or {_OWN_SCHEMA}",
    "3F000": _OWN_SCHEMA,
    "42P07": f"that name is another app's, so {_OWN_SCHEMA}",
}
"""By SQLSTATE: a missing right, no schema to create tables in, and a name that is taken."""


class _Now(FunctionElement[float]):
    type = Double()
    inherit_cache = True


@compiles(_Now, "sqlite")
def _now_in_sqlite(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(_Now, "postgresql")
def _now_in_postgresql(*_: Any, **__: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


NOW = _Now()
"""Seconds since 1970 on the database's clock, the only one that workers compare."""


class Database:
    """Connects on first use. Threads may share one, and a forked child gets connections of its own."""

    def __init__(self, settings: Settings) -> None:
        self.url = database_url(settings)
        self.is_sqlite = self.url.drivername == "sqlite"
        self._engine = open_engine(self.url, settings)
        # A worker frozen inside a transaction must lose its row locks when it loses its lease.
        idle_ms = round(max(settings.lease_seconds, 2) * 1000)
        self._begin = f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = {idle_ms}"
        self._settings = settings
        self._pid = os.getpid()
        # A client of a fleet must not change the schema under its workers.
        self._migrates_itself = self.is_sqlite or settings.broker_url is None
        self._checked = False

    def __str__(self) -> str:
        return str(self.url.database) if self.is_sqlite else self.url.set(query={}).render_as_string()

    def run(self, statement: Executable, values: Mapping[str, Any] | None = None) -> Sequence[Row]:
        """One statement as its own transaction. It is sent again if its connection turns out dead."""
        self._require_schema()
        with self._translating_errors():
            try:
                return self._run(statement, values)
            except exc.DBAPIError as error:
                if not _closed_while_idle(error):
                    raise
            return self._run(statement, values)

    def first(self, statement: Executable, values: Mapping[str, Any] | None = None) -> Row | None:
        rows = self.run(statement, values)
        return rows[0] if rows else None

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Commits when the block ends. On SQLite it holds the write lock throughout."""
        self._require_schema()
        with self._transaction() as connection:
            yield connection

    def insert(self, table: Table) -> Any:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        if self.is_sqlite:
            from sqlalchemy.dialects import sqlite

            return sqlite.insert(table)
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)

    def revision(self) -> str | None:
        """The schema's revision as it stands, or None before the first migration."""
        with self._translating_errors(), self._own_engine().connect() as connection:
            return schema.stored_revision(connection)

    def migrate(self) -> str | None:
        """Bring the schema up to this release's. Returns the revision it had."""
        found = self.revision()
        if not schema.is_current(found):
            slow = self._settings.model_copy(update={"database_timeout_seconds": MIGRATION_SECONDS})
            with closing(Database(slow)) as database, database._transaction() as connection:
                found = schema.upgrade(connection)
        self._checked = True
        return found

    def close(self) -> None:
        """Drop idle connections. Further use opens new ones."""
        self._own_engine().dispose()

    def _require_schema(self) -> None:
        if self._checked:
            return
        if self._migrates_itself:
            self.migrate()
        elif not schema.is_current(found := self.revision()):
            raise Misconfigured(
                f"the database {self} has {f'schema {found}' if found else 'no tables'}, and this release "
                f"needs schema {schema.latest_revision()}; run `verbfleet migrate`"
            )
        self._checked = True

    def _own_engine(self) -> Engine:
        if self._pid != os.getpid():
            self._engine.dispose(close=False)
            self._pid = os.getpid()
        return self._engine

    def _run(self, statement: Executable, values: Mapping[str, Any] | None) -> Sequence[Row]:
        with self._own_engine().connect() as connection:
            result = connection.execute(statement, values)
            return result.all() if result.returns_rows else ()

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        with self._translating_errors(), self._own_engine().connect() as connection:
            begin = "BEGIN IMMEDIATE" if self.is_sqlite else self._begin
            try:
                connection.exec_driver_sql(begin)
            except exc.DBAPIError as error:
                if not _closed_while_idle(error):
                    raise
                connection.rollback()
                connection.exec_driver_sql(begin)
            yield connection
            connection.commit()

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except exc.ProgrammingError as error:
            if fix := _SETUP_FIXES.get(getattr(error.orig, "sqlstate", "")):
                cause = str(error.orig).partition("\n")[0]
                raise Misconfigured(f"the database {self} refused: {cause}; {fix}") from None
            raise
        except (exc.IntegrityError, exc.DataError):
            raise
        except (exc.DBAPIError, exc.TimeoutError, OSError) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            # SQLite says only "disk I/O error" when it has no room for the files beside its own.
            if self.is_sqlite and "full" not in cause and _is_full(Path(str(self.url.database)).parent):
                cause = f"the disk is full ({cause})"
            raise Unavailable(
                f"the database {self} is unavailable: {cause}", code="database_unavailable"
            ) from None


def _closed_while_idle(error: exc.DBAPIError) -> bool:
    """Worth one more try on a new connection, unlike a server that let the time for a reply pass."""
    return error.connection_invalidated and "no reply within" not in str(error.orig)


def _is_full(folder: Path) -> bool:
    try:
        return shutil.disk_usage(folder).free < 64 << 10
    except OSError:
        return False
