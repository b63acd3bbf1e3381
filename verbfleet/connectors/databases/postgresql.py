"""A session with a user's PostgreSQL."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.generators import send
from psycopg.pq import TransactionStatus
from psycopg.rows import dict_row
from psycopg.types.json import JsonbDumper

from verbfleet.connectors.addresses import POSTGRESQL_PORT, leads_into_the_fleet
from verbfleet.connectors.databases.session import MARKER_COLUMNS, STATEMENT_FAILED, Params, Row, Session
from verbfleet.connectors.databases.statements import with_parameters
from verbfleet.connectors.link import DENIED, SOURCE_NOT_FOUND, UNREACHABLE, Link
from verbfleet.errors import Refusal

LOCK_SECONDS = 60
BATCH_BYTES = 1 << 18
DEFAULTS = {
    "application_name": "verbfleet",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "2",
    "tcp_user_timeout": "30000",
}
WITHOUT_WORKERS_CREDENTIALS = {
    "password": "",
    "passfile": f"{os.devnull}/none",
    "sslcertmode": "disable",
    "gssencmode": "disable",
}
# Values travel as text, so nothing about their spelling is left to the server's configuration.
SETTINGS = {
    "TimeZone": "UTC",
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "standard_conforming_strings": "on",
    "synchronize_seqscans": "off",
    "lock_timeout": f"{LOCK_SECONDS}s",
}
PASSING = ("08", "40", "53", "55P03", "57", "58")
"""SQLSTATEs that another try may not meet: a lost link, a deadlock, no room, a lock, a shutdown."""

_HOLDS_A_FLEET = """SELECT FROM pg_catalog.pg_class a JOIN pg_catalog.pg_class b USING (relnamespace)
    WHERE a.relname = 'jobs_in_queue' AND b.relname = 'nouns'"""
_REFUSED = re.compile(r"authentication failed|no password supplied|does not exist|pg_hba|permission denied")
_CONTROL = re.compile(r"(?i)(begin|start|commit|end|abort|rollback(?!\s+to\b)|prepare\s+transaction)\b")
_LEADING = re.compile(r"(?:[\s;]|--[^\n]*|/\*.*?\*/)*", re.DOTALL)


class PulsingConnection(psycopg.Connection[Row]):
    """Calls `pulse` while it waits for the server, so that a job can stop in the midst of a statement."""

    pulse: Callable[[], None] = staticmethod(lambda: None)

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        return super().wait(self._pulsing(gen), interval, timeout)

    def _pulsing(self, gen: Any) -> Any:
        try:
            wanted = next(gen)
            while True:
                ready = yield wanted
                if not ready:
                    self.pulse()
                wanted = gen.send(ready)
        except StopIteration as stop:
            return stop.value


class PostgresSession(Session):
    def __init__(self, link: Link, writing: bool, timeout: float | None) -> None:
        super().__init__(link)
        self._writing = writing
        self._settings = SETTINGS | ({"statement_timeout": str(round(timeout * 1000))} if timeout else {})
        self.connection = _connect(link)
        self.connection.pulse = link.pulse
        self.connection.adapters.register_dumper(dict, JsonbDumper)
        try:
            if self.execute(_HOLDS_A_FLEET):
                raise leads_into_the_fleet(link.connection.name)
        except BaseException:
            self.close()
            raise

    def execute(self, sql: str, params: Params | None = None) -> list[Row]:
        many = [params or {}] if params is None or isinstance(params, Mapping) else params
        names: dict[str, int] = {}
        if not many:
            return []
        if params is not None:
            sql = with_parameters(
                sql, "postgresql", ":", many[0], lambda name: f"${names.setdefault(name, len(names) + 1)}"
            )
        if missing := {name for each in many for name in names if name not in each}:
            raise Refusal(f"one set of parameters has no value for :{min(missing)}")
        values = [[each[name] for name in names] for each in many]
        with self.errors(), psycopg.RawCursor(self.connection, row_factory=dict_row) as cursor:
            if many is params:
                cursor.executemany(sql.encode(), values)
                return []
            with self.connection.pipeline():  # In a pipeline, the server takes only a single statement.
                cursor.execute(sql.encode(), values[0])
            return cursor.fetchall() if cursor.description is not None else []

    def execute_guarded(self, sql: str, params: Params) -> list[Row]:
        if _CONTROL.match(_LEADING.sub("", sql, count=1)):
            raise self.link.refusal("the block is the transaction, so no statement may begin or end one")
        return self.execute(sql, params)

    def begin(self) -> None:
        """Settings last for the transaction, so none is left behind on a pooler's session."""
        self.execute("BEGIN" if self._writing else "BEGIN READ ONLY")
        # After a query, the transaction can no longer be made writable.
        changes = (f"set_config('{name}', '{value}', true)" for name, value in self._settings.items())
        self.execute(f"SELECT {', '.join(changes)}")

    def commit(self) -> None:
        if self.connection.info.transaction_status == TransactionStatus.INERROR:
            raise self.link.refusal("a statement failed, so the transaction is rolled back", STATEMENT_FAILED)
        self.connection.pulse = lambda: None  # Once it is sent, only its answer says what happened.
        self.execute("COMMIT")

    def close(self) -> None:
        if self.connection.info.transaction_status == TransactionStatus.ACTIVE:
            with suppress(psycopg.Error):
                self.connection.cancel_safe(timeout=2)
        self.connection.close()

    def has_table(self, table: str) -> bool:
        return bool(
            self.execute("SELECT to_regclass(:table) IS NOT NULL AS found", {"table": table})[0]["found"]
        )

    def create_markers(self, table: str) -> None:
        if not self.has_table(table):
            self.lock(table)
            try:
                self.execute(create := f"CREATE TABLE IF NOT EXISTS {table} {MARKER_COLUMNS}")
            except Refusal as refusal:
                remedy = f"To write only once, verbfleet needs this table, with rights on it: {create}"
                raise Refusal(f"{refusal.message}. {remedy}", code=refusal.code) from None

    def copy_out(self, statement: str, write: Callable[[list[Any]], None]) -> None:
        """Pass on the lines of a COPY TO STDOUT, many at a time."""
        with self.errors(), self.connection.cursor().copy(statement.encode()) as copy:
            lines, size = [], 0
            for line in copy:
                lines.append(line)
                if (size := size + len(line)) > BATCH_BYTES:
                    write(lines)
                    lines, size = [], 0
            write(lines)

    def flush(self) -> None:
        """libpq would otherwise buffer all of a COPY that the server is slow to take."""
        self.connection.wait(send(self.connection.pgconn))

    def lock(self, name: str) -> None:
        """Until the transaction ends. It serves where there is no table to lock yet."""
        self.execute("SELECT pg_advisory_xact_lock(hashtext('verbfleet'), hashtext(:name))", {"name": name})

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            found, state = error.diag, error.sqlstate or ""
            parts = (found.message_primary or str(error), found.message_detail, found.message_hint)
            why = ". ".join(part.rstrip(".") for part in parts if part)
            if state.startswith(PASSING) or (not state and isinstance(error, psycopg.OperationalError)):
                raise self.link.failure(why) from None
            if state == "25006":
                raise self.link.refusal(
                    f"this use of it is read-only: {why}", "connection_read_only"
                ) from None
            raise self.link.refusal(
                why, SOURCE_NOT_FOUND if state == "42P01" and not self._writing else STATEMENT_FAILED
            ) from None


def _connect(link: Link) -> PulsingConnection:
    try:
        options: dict[str, Any] = DEFAULTS | conninfo_to_dict(link.connection.url)
    except psycopg.Error as error:
        raise link.refusal(f"its URL is not valid: {error}", "url_invalid") from None
    try:
        if link.connection.restricted:
            host, port = options["host"], int(options.setdefault("port", POSTGRESQL_PORT))
            addresses = link.reach.hosts.resolve(host, port)
            options |= WITHOUT_WORKERS_CREDENTIALS
            options |= {"host": ",".join([host] * len(addresses)), "hostaddr": ",".join(addresses)}
        options |= {"client_encoding": "utf8"} | ({"password": secret} if (secret := link.secret) else {})
        return PulsingConnection.connect(autocommit=True, prepare_threshold=None, **options)
    except (psycopg.Error, OSError) as error:
        why = str(error).partition("\n")[0].removeprefix("connection failed: ")
        if _REFUSED.search(why):
            raise link.refusal(f"the server refused: {why.rpartition('failed: FATAL:')[2]}", DENIED) from None
        raise link.failure(f"cannot reach it: {why}", UNREACHABLE) from None
