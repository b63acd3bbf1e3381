"""PostgreSQL behind a pooler, shared with other apps, short of rights, and frozen."""

import uuid

import psycopg
import pytest

from tests.support.databases import new_database
from tests.support.operating import command
from tests.support.servers import PgBouncer, Postgres, shared
from tests.support.toy_verbs import ToyFleet
from verbfleet.errors import Misconfigured, Unavailable
from verbfleet.settings import Settings


def sql(url, statement):
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def echo(fleet, value=None):
    service = fleet.service()
    return service.wait(service.submit("echo", {"value": value}).id, 60)


def test_jobs_run_through_pgbouncer_and_leave_its_sessions_as_they_were(tmp_path):
    with PgBouncer(shared(Postgres)) as pooler:
        url = pooler.url_of(new_database("postgresql", tmp_path, empty=True))
        for _ in "ab":  # The second would meet the first one's prepared statements.
            with ToyFleet(Settings(home=tmp_path, database_url=url)) as fleet:
                assert [echo(fleet, number).result["value"] for number in range(10)] == list(range(10))
        changed = "SELECT name FROM pg_settings WHERE source = 'session' AND name ~ 'timeout|toast'"
        assert sql(url, changed) == sql(url, changed) == []


def test_another_apps_migrations_are_not_taken_for_ours(tmp_path):
    url = new_database("postgresql", tmp_path, empty=True)
    sql(url, "CREATE TABLE alembic_version AS SELECT 'ae1027a6acf' AS version_num")
    assert "went from empty" in command("migrate", database_url=url).stdout
    assert "up to date" in command("migrate", database_url=url).stdout
    with ToyFleet(Settings(home=tmp_path, database_url=url)) as fleet:
        assert echo(fleet).succeeded
    assert sql(url, "SELECT * FROM alembic_version") == [("ae1027a6acf",)]


def test_a_missing_right_or_a_taken_name_is_named_with_a_fix_that_works(tmp_path):
    url, user = new_database("postgresql", tmp_path, empty=True), f"user_{uuid.uuid4().hex}"
    sql(url, f"CREATE ROLE {user} LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC; CREATE TABLE jobs ()")
    limited = url.replace("verbfleet@", f"{user}@")
    with pytest.raises(Misconfigured, match=r"permission denied for schema public; grant"):
        command("migrate", database_url=limited)
    with pytest.raises(Misconfigured, match=r'"jobs" already exists.*CREATE SCHEMA'):
        command("migrate", database_url=url)
    sql(url, f"CREATE SCHEMA verbfleet AUTHORIZATION {user}; ALTER ROLE {user} SET search_path = verbfleet")
    with ToyFleet(Settings(home=tmp_path, database_url=limited)) as fleet:
        assert echo(fleet).succeeded


def test_a_frozen_server_fails_a_submit_and_is_used_again_when_it_wakes(tmp_path):
    with Postgres() as server:
        settings = Settings(home=tmp_path, database_url=server.new_database(), database_timeout_seconds=3)
        with ToyFleet(settings) as fleet:
            echo(fleet)
            server.freeze()
            try:
                with pytest.raises(Unavailable, match=r"no reply within 3 s|timeout expired"):
                    fleet.service().submit("echo", {})
            finally:
                server.resume()
            assert echo(fleet).succeeded
