"""The yardstick for a cached job: a Celery task that does nothing but accept, claim and finish a row."""

import json
import os
import uuid
from typing import Any

from celery import Celery
from sqlalchemy import Engine, create_engine, make_url, text

TABLES = """
CREATE TABLE bare_jobs (id text PRIMARY KEY, state text, attempt int, request text, result text);
CREATE TABLE bare_receipts (id text PRIMARY KEY, receipt text)
"""
ACCEPT = text("INSERT INTO bare_jobs VALUES (:id, 'queued', 0, :request, NULL)")
CLAIM = text(
    "UPDATE bare_jobs SET state = 'running', attempt = attempt + 1 WHERE id = :id AND state = 'queued' "
    "RETURNING attempt, request"
)
FINISH = text("UPDATE bare_jobs SET state = 'done', result = :result WHERE id = :id AND attempt = :attempt")
RECORD = text("INSERT INTO bare_receipts VALUES (:id, :result)")


class Bare:
    def __init__(self, broker_url: str, database_url: str) -> None:
        self.engine: Engine = create_engine(make_url(database_url).set(drivername="postgresql+psycopg"))
        self._single = self.engine.execution_options(isolation_level="AUTOCOMMIT")
        self.app = Celery(broker=broker_url, backend=broker_url, set_as_current=False)
        self.app.conf.update(task_acks_late=True, task_default_queue="bare")
        self._task = self.app.task(name="bare", shared=False)(self._run)

    def submit(self, request: dict[str, Any]) -> Any:
        job_id = str(uuid.uuid4())
        with self._single.connect() as connection:
            connection.execute(ACCEPT, {"id": job_id, "request": json.dumps(request)})
        return self.app.send_task("bare", [job_id], task_id=job_id)

    def _run(self, job_id: str) -> str:
        with self._single.connect() as connection:
            attempt, _ = connection.execute(CLAIM, {"id": job_id}).one()
        with self.engine.begin() as connection:
            connection.execute(FINISH, {"id": job_id, "attempt": attempt, "result": "done"})
            connection.execute(RECORD, {"id": job_id, "result": "done"})
        return "done"


if __name__ == "__main__":
    bare = Bare(os.environ["VERBFLEET_BROKER_URL"], os.environ["VERBFLEET_DATABASE_URL"])
    bare.app.worker_main(["worker", "--concurrency=2", "--without-gossip", "--without-mingle"])
