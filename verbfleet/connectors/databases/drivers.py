"""Opens a connection's database. PostgreSQL's driver is an extra, and is imported only here."""

from verbfleet.connectors.databases.sqlite import SqliteSession
from verbfleet.connectors.databases.sqlite_tables import SqliteTables
from verbfleet.connectors.databases.tables import Tables
from verbfleet.connectors.link import Link
from verbfleet.errors import Misconfigured


def open_database(link: Link, *, writing: bool, timeout: float | None = None) -> Tables:
    """The caller closes its `session`. `timeout` bounds each statement, in seconds."""
    if writing:
        link.require_writable()
    if link.connection.kind == "sqlite":
        return SqliteTables(SqliteSession(link, writing, timeout))
    if link.connection.kind != "postgresql":
        raise link.refusal(f"it is a {link.connection.kind} connection, and takes no SQL")
    try:
        from verbfleet.connectors.databases.postgresql import PostgresSession
        from verbfleet.connectors.databases.postgresql_tables import PostgresTables
    except ImportError:
        raise Misconfigured("PostgreSQL needs its driver: pip install 'verbfleet[postgres]'") from None
    return PostgresTables(PostgresSession(link, writing, timeout))
