"""Keeps backups apart from whatever deletes blobs, across all of a fleet's machines."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from sqlalchemy import String, cast, delete, select

from verbfleet.errors import Conflict, Unavailable
from verbfleet.store.database.connection import NOW, Database
from verbfleet.store.database.tables.metadata import fleet_metadata as table

PREFIX = "maintenance:"
LEASE_SECONDS = 60
"""The lock of a killed process ends this long after it was last renewed."""
IS_LOCK = table.c.name.startswith(PREFIX)

Activity = Literal["backup", "gc", "erasure"]


@contextmanager
def maintenance_lock(database: Database, activity: Activity) -> Iterator[None]:
    """Each side records itself and then looks for the other, so two that start together cannot both go on."""
    name, done = f"{PREFIX}{activity}:{uuid.uuid4().hex}", threading.Event()
    until = {"text": cast(NOW + LEASE_SECONDS, String)}
    record = database.insert(table).values(name=name, **until)
    record = record.on_conflict_do_update(index_elements=["name"], set_=until)

    def renew() -> None:
        while not done.wait(LEASE_SECONDS / 6):
            with suppress(Unavailable):
                database.run(record)

    database.run(record)
    renewing = threading.Thread(target=renew, name="verbfleet-maintenance", daemon=True)
    renewing.start()
    try:
        for row in database.run(select(table, NOW.label("now")).where(IS_LOCK)):
            other = row.name.split(":")[1]
            if float(row.text) < row.now:
                database.run(delete(table).where(table.c.name == row.name, table.c.text == row.text))
            elif (other == "backup") != (activity == "backup"):
                raise Conflict(f"{activity} cannot run during the {other} that is under way; try again later")
        yield
    finally:
        done.set()
        renewing.join()
        with suppress(Unavailable):
            database.run(delete(table).where(table.c.name == name))
