"""Migrations, and what a database that cannot serve says."""

import io
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory
from sqlalchemy import text

from tests.support.databases import KINDS, new_database
from tests.support.fleet import VERBFLEET, environment
from tests.support.servers import Postgres, free_port
from verbfleet.errors import Misconfigured, Unavailable
from verbfleet.settings import Settings
from verbfleet.store.database import schema
from verbfleet.store.database.connection import Database
from verbfleet.store.database.events import Events
from verbfleet.store.database.jobs import Jobs
from verbfleet.store.database.metadata import FleetMetadata
from verbfleet.store.database.tables import all_tables
from verbfleet.store.store import Store


@pytest.fixture(params=KINDS)
def empty(request, tmp_path):
    return new_database(request.param, tmp_path, empty=True)


@pytest.mark.filterwarnings("ignore:.*expression-based index")  # Those are compared on PostgreSQL only.
def test_the_migrations_build_exactly_the_models(empty):
    database = Database(Settings(database_url=empty))
    assert database.migrate() is None
    with database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), all_tables()) == []
    assert database.revision() == schema.latest_revision()


def test_migrations_only_add_what_an_older_worker_can_ignore():
    sql = io.StringIO()
    context = MigrationContext.configure(
        dialect_name="postgresql", opts={"as_sql": True, "output_buffer": sql}
    )
    with Operations.context(context):
        for script in reversed(list(ScriptDirectory(str(schema.MIGRATIONS)).walk_revisions())):
            script.module.upgrade()
    statements = [" ".join(statement.split()) for statement in sql.getvalue().split(";") if statement.strip()]
    additive = (
        r"CREATE (TABLE|(UNIQUE )?INDEX) .*|ALTER TABLE \w+ ADD COLUMN (.* DEFAULT .*|(?!.*NOT NULL).*)"
    )
    assert statements
    assert [statement for statement in statements if not re.fullmatch(additive, statement)] == []


def test_of_several_migrations_started_together_one_does_the_work(empty):
    env = environment(database_url=empty)
    runs = [
        subprocess.Popen([*VERBFLEET, "migrate"], env=env, stdout=subprocess.PIPE, text=True) for _ in "abc"
    ]
    said = [run.communicate(timeout=120)[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0, 0]
    assert sorted("went from empty" in line for line in said) == [False, False, True]


def test_an_older_release_works_on_a_newer_schema(empty):
    with Database(Settings(database_url=empty)).transaction() as connection:
        connection.execute(text("ALTER TABLE facts ADD COLUMN later INTEGER"))
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    older = Database(Settings(database_url=empty))
    assert older.migrate() == older.revision() == "9999"
    assert FleetMetadata(older).setdefault("name", "text") == "text"


def test_a_client_of_a_fleet_does_not_migrate_its_postgresql(tmp_path):
    url = new_database("postgresql", tmp_path, empty=True)
    with pytest.raises(Misconfigured, match=r"has no tables.*verbfleet migrate"):
        FleetMetadata(Database(Settings(database_url=url, broker_url="redis://unused"))).get("name")


def test_connections_that_the_server_closed_are_replaced(tmp_path):
    settings = Settings(database_url=new_database("postgresql", tmp_path))
    database, operator = Database(settings), Database(settings)
    hang_up = text(
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity"
        " WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    FleetMetadata(database).set("name", "text")
    assert operator.run(hang_up)
    assert FleetMetadata(database).get("name") == "text"
    assert operator.run(hang_up)
    with database.transaction() as connection:
        connection.execute(text("DELETE FROM facts"))
    assert FleetMetadata(operator).get("name") is None
    assert operator.run(hang_up)
    assert Jobs(database, Events(database, settings), settings).get("missing") is None


def test_a_server_that_goes_down_between_a_jobs_statements_is_named():
    with Postgres() as server:
        settings = Settings(database_url=server.new_database())
        jobs = Store(settings).jobs
        assert jobs.get("missing") is None
        server.stop()
        for _ in ("on the dead connection", "on a new one"):
            with pytest.raises(Unavailable, match="refused"):
                jobs.get("missing")


def test_a_database_that_is_down_is_named_without_its_password():
    port = free_port()
    database = Database(Settings(database_url=f"postgresql://user:hunter2@127.0.0.1:{port}/jobs"))
    with pytest.raises(Unavailable, match=rf"127.0.0.1:{port}/jobs is unavailable.*refused") as raised:
        FleetMetadata(database).get("name")
    assert "hunter2" not in raised.value.message


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    (file := tmp_path / "verbfleet.db").write_text("notes " * 100)
    with pytest.raises(Unavailable, match=r"verbfleet\.db is unavailable: file is not a database"):
        FleetMetadata(Database(Settings(home=tmp_path))).get("name")
    assert file.read_text() == "notes " * 100


def test_a_full_disk_is_named_even_where_sqlite_does_not(tmp_path, monkeypatch):
    (tmp_path / "verbfleet.db").mkdir()
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(Unavailable, match=r"the disk is full \(unable to open"):
        FleetMetadata(Database(Settings(home=tmp_path))).get("name")


@pytest.mark.parametrize("url", ["nonsense", "mysql://host/name", "sqlite://", "sqlite:///:memory:"])
def test_an_unusable_url_says_what_would_do(url):
    with pytest.raises(Misconfigured, match=r"VERBFLEET_DATABASE_URL .* use postgresql://"):
        Database(Settings(database_url=url))


def test_a_client_loads_no_slow_library_that_it_does_not_need(tmp_path):
    Database(Settings(home=tmp_path)).migrate()
    program = """
import sys
from verbfleet.jobs.fleet import Fleet
from verbfleet.settings import load_settings
Fleet(load_settings()).service().jobs()
print({"celery", "alembic", "polars", "sqlalchemy.orm", "sqlalchemy.dialects.postgresql"} & set(sys.modules))
"""
    env = environment(home=tmp_path, broker_url=f"redis://127.0.0.1:{free_port()}")
    assert subprocess.check_output([sys.executable, "-c", program], env=env, text=True) == "set()\n"
