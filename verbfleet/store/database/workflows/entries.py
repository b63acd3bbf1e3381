"""A journal's entries, and reading them. `journal.py` writes them."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Executable, select

from verbfleet.schemas.job import Entry, EntryWithValue
from verbfleet.store.database.connection import Row
from verbfleet.store.database.tables.journal import journal

ENTRIES_ON_A_JOB = 200
PAGE = 200

Run = Callable[[Executable], Sequence[Row]]

_SHOWN = [journal.c[name] for name in Entry.model_fields]


@dataclass
class StoredEntry:
    """What a workflow needs of an entry. `schemas.job.Entry` describes the fields."""

    position: int
    name: str
    occurrence: int
    kind: str
    arguments: str
    """The digest of what the call was given."""
    state: str = "waiting"
    tries: int = 0
    actor: str | None = None
    wake_at: float | None = None
    value: str | None = None
    error: str | None = None


def latest_entries(run: Run, job_id: str) -> list[Entry]:
    query = select(*_SHOWN).where(journal.c.job_id == job_id).order_by(journal.c.position.desc())
    return [Entry(**_fields(row)) for row in reversed(run(query.limit(ENTRIES_ON_A_JOB)))]


def entries_after(run: Run, job_id: str, position: int) -> list[EntryWithValue]:
    query = select(*_SHOWN, journal.c.value).where(journal.c.job_id == job_id, journal.c.position > position)
    return [EntryWithValue(**_fields(row)) for row in run(query.order_by(journal.c.position).limit(PAGE))]


def _fields(row: Row) -> dict[str, Any]:
    fields = row._asdict()
    for name, value in fields.items():
        if value is not None and name in ("error", "value"):
            fields[name] = json.loads(value)
        elif value is not None and name.endswith("_at"):
            fields[name] = datetime.fromtimestamp(value, UTC)
    return fields
