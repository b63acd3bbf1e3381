"""The Celery callbacks that are owed when a job ends."""

import json

from sqlalchemy import select, update

from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import FINAL_STATES
from verbfleet.store.database.connection import Database
from verbfleet.store.database.tables.callbacks import callbacks
from verbfleet.store.database.tables.jobs import jobs


class Callbacks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, job_id: str, task_id: str, signatures: JsonObject) -> bool:
        """True if the job has ended already, so that sending them is up to the caller."""
        row = {"job_id": job_id, "task_id": task_id, "signatures": json.dumps(signatures)}
        flag = update(jobs).where(jobs.c.id == job_id).values(has_callbacks=True).returning(jobs.c.state)
        with self._database.transaction() as connection:
            if state := connection.scalar(flag):
                connection.execute(self._database.insert(callbacks).values(row).on_conflict_do_nothing())
        return state in FINAL_STATES

    def unsent(self, job_id: str) -> dict[str, JsonObject]:
        """By task id."""
        query = select(callbacks).where(callbacks.c.job_id == job_id, callbacks.c.signatures.is_not(None))
        return {row.task_id: json.loads(row.signatures) for row in self._database.run(query)}

    def mark_sent(self, job_id: str, task_id: str) -> None:
        self._database.run(
            update(callbacks).filter_by(job_id=job_id, task_id=task_id).values(signatures=None)
        )
