"""A fresh database of either kind, for the suites that run on both."""

import functools

from tests.support.servers import Postgres, shared
from verbfleet.settings import Settings
from verbfleet.store.database.connection import Database

KINDS = ("sqlite", "postgresql")


@functools.cache
def _template():
    database = Database(Settings(database_url=(url := shared(Postgres).new_database())))
    database.migrate()
    database.close()
    return url


def new_database(kind, folder, *, empty=False):
    """Its URL. Unless `empty`, it needs no `verbfleet migrate`."""
    if kind == "sqlite":
        return f"sqlite:///{folder}/jobs.db"
    return shared(Postgres).new_database(None if empty else _template())
