"""Which revision a database has, and bringing it up to this release's."""

import threading
from pathlib import Path

from sqlalchemy import Connection, inspect

from verbfleet.errors import Misconfigured

MIGRATIONS = Path(__file__).parents[1] / "migrations"
OWN_VERSION_TABLE = "verbfleet_version"
_ADVISORY_LOCK = int.from_bytes(b"verbflee")
_alembic_in_use = threading.Lock()  # It keeps its context in module globals.


def latest_revision() -> str:
    """Read from the file names, since importing Alembic would slow every command."""
    return max(path.name[1:5] for path in (MIGRATIONS / "versions").glob("v[0-9]*.py"))


def version_table(connection: Connection) -> str:
    """Alembic's usual table, which every release reads, unless another app had it first."""
    has_table = inspect(connection).has_table
    if has_table(OWN_VERSION_TABLE) or (has_table("alembic_version") and not has_table("nouns")):
        return OWN_VERSION_TABLE
    return "alembic_version"


def stored_revision(connection: Connection) -> str | None:
    table = version_table(connection)
    if not inspect(connection).has_table(table):
        return None
    return connection.exec_driver_sql(f"SELECT version_num FROM {table}").scalar()


def is_current(revision: str | None) -> bool:
    """A later revision serves too, since migrations only add."""
    return revision is not None and revision >= latest_revision()


def require_known(revision: str | None, what: str) -> None:
    """For work that must know every table."""
    if (revision or "") > latest_revision():
        raise Misconfigured(f"{what} has schema {revision}, of a newer release; use that release for this")


def upgrade(connection: Connection) -> str | None:
    """Migrate inside the connection's transaction, one caller at a time. Returns the revision found."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '5min'")
        connection.exec_driver_sql("SET LOCAL lock_timeout = '10min'")
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})")
        # Running workers queue up behind a change that waits for a table, so it must not wait long.
        connection.exec_driver_sql("SET LOCAL lock_timeout = '5s'")
    found = stored_revision(connection)
    if not is_current(found):
        # Only now: on a busy machine this takes longer than an ordinary transaction may stay idle.
        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"connection": connection, "version_table": version_table(connection)})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        with _alembic_in_use:
            command.upgrade(config, "head")
    return found
