"""PostgreSQL's statistics are taken while a fleet is idle, and are then used during its next backlog."""

import pytest
from sqlalchemy import text

from tests.support.databases import new_database
from verbfleet.settings import Settings
from verbfleet.store.database import next_job
from verbfleet.store.database import statements as sql
from verbfleet.store.database.connection import Database
from verbfleet.store.database.tables.jobs import jobs

IDLE = """
INSERT INTO jobs (id, scope, verb, queue, brokered, release, state, attempt, crashes, setbacks, open_children,
                  spent_seconds, created_at, aliases, request)
SELECT gen_random_uuid(), 'default', 'echo', 'verbfleet', true, 1, 'done', 1, 0, 0, 0, 0, 0, '', '{}'
FROM generate_series(1, 20000);
ANALYZE jobs
"""
ABOUT_ONE_JOB = {
    "claim": sql.CLAIM,
    "renew": sql.RENEW,
    "move": sql.MOVE,
    "end": sql.END,
    "child ended": sql.CHILD_ENDED,
    "cancel": sql.CANCEL.where(jobs.c.id == "a"),
}


@pytest.fixture(scope="module")
def idle():
    database = Database(Settings(database_url=new_database("postgresql", None)))
    database.run(text(IDLE))
    yield database
    database.close()


@pytest.mark.parametrize("name", ABOUT_ONE_JOB)
def test_one_job_is_found_by_its_id_and_not_by_reading_the_backlog(idle, name):
    with idle.transaction() as connection:
        compiled = ABOUT_ONE_JOB[name].compile(connection, column_keys=[])
        given = {"job_id": "a", "was": "running", "fence": 1, "mine": 1, "provided": " ", "due_in": 1}
        expanded = compiled.construct_expanded_state(given)
        plan = connection.exec_driver_sql(f"EXPLAIN {expanded.statement}", expanded.parameters).scalars()
        assert "jobs_by_id" in "\n".join(plan)


def test_the_next_job_is_found_without_reading_the_backlog(idle):
    with idle.transaction() as connection:
        connection.execute(text(IDLE.split(";")[0].replace("'done'", "'queued'")))
        given = {"on_queue": "verbfleet", "with_needs": "", "last_scope": "", "max_running": 9}
        compiled = next_job.CLAIM_NEXT.compile(connection, column_keys=[])
        expanded = compiled.construct_expanded_state(given | {"mine": 1, "due_in": 1, "grace": 1})
        explain = f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {expanded.statement}"
        plan = connection.exec_driver_sql(explain, expanded.parameters).scalar()[0]["Plan"]
        connection.rollback()
    assert plan["Actual Rows"] == 1 and plan["Shared Hit Blocks"] + plan["Shared Read Blocks"] < 100
