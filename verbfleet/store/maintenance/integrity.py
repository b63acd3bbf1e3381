"""Finds the inputs and outputs of stored jobs that are missing from the blob store, or damaged."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import select

from verbfleet.schemas.canonical import is_pin
from verbfleet.store.blobs.store import Blobs
from verbfleet.store.database.connection import Database
from verbfleet.store.database.nouns import Nouns
from verbfleet.store.database.tables.jobs import jobs

SHOWN = 5
# An uploaded input, or a part of an output or of a dataset.
_BLOB = re.compile(rb'"\$blob":"(sha256:[0-9a-f]{64})"|"pin":"(sha256:[0-9a-f]{64})","(?:rows|size)":')


class LostBlob(NamedTuple):
    scope: str
    pin: str
    job_id: str


def lost_blobs(database: Database, blobs: Blobs, newest: int | None = None) -> list[LostBlob]:
    """Of all jobs that succeeded, or of the `newest` so many. Each blob is read, and listed once."""
    nouns = Nouns(database)
    succeeded = jobs.c.result_pin.is_not(None), jobs.c.outcome != "blocked"
    query = select(jobs.c.id, jobs.c.scope, jobs.c.result_pin).where(*succeeded).order_by(jobs.c.seq.desc())
    seen: set[tuple[str, str]] = set()

    def unseen(scope: str, pin: str) -> bool:
        return (scope, pin) not in seen and not seen.add((scope, pin))  # type: ignore[func-returns-value]

    def blobs_of(scope: str, result_pin: str) -> Iterator[str]:
        for name, pin in json.loads(nouns.get(scope, result_pin) or "{}").items():
            if name == "emitted_python_ref" and is_pin(pin):
                yield pin
            elif name in ("inputs_ref", "outputs_ref") and is_pin(pin) and unseen(scope, pin):
                yield from (b"".join(found).decode() for found in _BLOB.findall(nouns.get(scope, pin) or b""))

    return [
        LostBlob(job.scope, pin, job.id)
        for job in database.run(query.limit(newest))
        for pin in blobs_of(job.scope, job.result_pin)
        if unseen(job.scope, pin) and not blobs.is_intact(job.scope, pin)
    ]


def describe_lost(lost: list[LostBlob]) -> str:
    shown = ", ".join(f"{blob.pin} (job {blob.job_id}, scope {blob.scope})" for blob in lost[:SHOWN])
    return f"missing or damaged blobs ({len(lost):,}): {shown}{', ...' if len(lost) > SHOWN else ''}"
