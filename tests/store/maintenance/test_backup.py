import json
import shutil
import threading

import pytest

from tests.support.datasets import parquet, sql
from tests.support.fleet import RealFleet
from tests.support.operating import age_files, command, command_json
from tests.support.recipes import TRIAGE, recipe, samples
from tests.support.servers import S3, Postgres, free_port, shared
from verbfleet import Client
from verbfleet.errors import Conflict, Misconfigured, Refusal
from verbfleet.settings import Settings
from verbfleet.store.database.jobs import NewJob
from verbfleet.store.maintenance import backup
from verbfleet.store.store import Store


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A finished run on an uploaded file, and a backup of its SQLite fleet."""
    folder = tmp_path_factory.mktemp("original")
    (folder / "events.csv").write_text(samples(TRIAGE)["ingest_events.raw_csv"])
    with Client(home=folder / "home") as client:
        job = client.run(TRIAGE, samples(TRIAGE) | {"ingest_events.raw_csv": folder / "events.csv"})
    command("token", "create", "service", "--scope=default", "--role=submit", home=folder / "home")
    assert "Backed up 1 jobs" in command("backup", folder / "backup", home=folder / "home").stdout
    return job, folder / "backup"


@pytest.fixture
def kept(original, tmp_path):
    return shutil.copytree(original[1], tmp_path / "backup")


def assert_serves(job, **settings):
    with Client(**settings) as client:
        assert client.job(job.id) == job
        again = client.run(job.result["recipe_ref"], job.result["inputs_ref"])
        assert again.receipt.output_sha256 == job.receipt.output_sha256
        assert client.jobs()[0].id == again.id
    store = Store(Settings(**settings))
    assert store.receipts.of_job("default", job.id).receipt == job.receipt.to_json()
    store.database.close()


def test_a_fleet_moves_from_sqlite_to_postgresql_and_s3_and_back(original, tmp_path, monkeypatch):
    job, first = original
    for name, value in shared(S3).env.items():
        monkeypatch.setenv(name, value)
    served = {"home": tmp_path / "served", "database_url": shared(Postgres).new_database()}
    served["blob_url"] = shared(S3).new_bucket()
    command("restore", first, **served)
    assert_serves(job, **served)

    command("backup", tmp_path / "second", **served)
    assert "Restored 2 jobs" in command("restore", tmp_path / "second", home=tmp_path / "local").stdout
    assert_serves(job, home=tmp_path / "local")
    key = tmp_path / "local" / "signing-key.pem"
    assert (key.read_text(), key.stat().st_mode & 0o777) == ((first / key.name).read_text(), 0o600)
    assert "service" in command("token", "list", home=tmp_path / "local").stdout


def test_jobs_that_were_open_at_the_backup_run_on_the_restored_fleet(tmp_path):
    settings = Settings(home=tmp_path / "old", broker_url=f"redis://127.0.0.1:{free_port()}", lease_seconds=2)
    store = Store(settings)
    for name in ("queued", "running"):
        store.jobs.accept(NewJob(name, "default", "run-recipe", "verbfleet", json.dumps({"recipe": TRIAGE})))
    store.transitions.claim("running", "lost")
    command("backup", tmp_path / "backup", home=settings.home)
    with RealFleet(tmp_path / "new", lease_seconds=2) as fleet:
        command("restore", tmp_path / "backup", home=fleet.settings.home)
        fleet.start_worker()
        assert [fleet.settled(name).outcome for name in ("queued", "running")] == ["run_complete"] * 2


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_backup_of_a_busy_fleet_is_of_one_moment(database, tmp_path):
    url = shared(Postgres).new_database() if database == "postgresql" else None
    settings = Settings(home=tmp_path / "home", database_url=url)
    store, enough, going = Store(settings), threading.Event(), threading.Event()

    def write():
        number = 0
        while not enough.is_set():
            number += 1
            store.metadata.set("reached", str(number))
            store.jobs.accept(NewJob(str(number), "default", "v", "q", "{}"))
            if number > 250:
                going.set()

    writer = threading.Thread(target=write)
    writer.start()
    going.wait(60)
    try:
        contents, _ = backup.back_up(settings, tmp_path / "backup")
    finally:
        enough.set()
        writer.join()
        store.database.close()
    backup.restore(restored := Settings(home=tmp_path / "restored"), tmp_path / "backup")
    copy = Store(restored)
    assert copy.jobs.count_queued("default") == contents.jobs > 250
    assert int(copy.metadata.get("reached")) - contents.jobs in (0, 1)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("backup.json", "not a finished backup"), ("*.db", "tables_sha256"), ("blobs/**/*.zst", "blob_bytes")],
)
def test_a_damaged_backup_is_refused_before_anything_is_written(kept, tmp_path, pattern, message):
    path = next(kept.glob(pattern))
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(Refusal, match=message):
        command("restore", kept, home=tmp_path / "home")
    assert not (tmp_path / "home").exists()


def test_nothing_that_exists_is_overwritten(kept, tmp_path):
    home = tmp_path / "home"
    command("restore", kept, home=home)
    with pytest.raises(Conflict, match="is in use"):
        command("restore", kept, home=home)
    with pytest.raises(Conflict, match="is not empty"):
        command("backup", kept, home=home)
    (home / "signing-key.pem").write_text("another key")
    with pytest.raises(Conflict, match="a different key"):
        command("restore", kept, home=home, database_url=f"sqlite:///{tmp_path}/new.db")
    (home / "blobs" / "fleet-id").write_text("theirs")
    with pytest.raises(Conflict, match="another fleet's"):
        command("restore", kept, home=tmp_path / "new", blob_url=home / "blobs")


def test_an_empty_database_is_not_taken_for_the_fleet(tmp_path):
    with pytest.raises(Misconfigured, match="nothing to back up"):
        command("backup", tmp_path / "backup", home=tmp_path / "mistyped")


def test_gc_and_a_backup_keep_the_datasets_of_a_job_and_gc_takes_the_others(tmp_path):
    steps = recipe(sql("twice", "select n * 2 as n from t"), sql("total", "select sum(n) as n from twice"))
    with Client(home=tmp_path / "home") as client:
        job = client.run(steps, {"t": parquet(tmp_path / "t.parquet", "select 21 as n")})
    age_files(tmp_path / "home/blobs", 30 * 86_400)
    assert command_json("gc", "--older-than=1d", home=tmp_path / "home")["blobs"] == 1
    command("backup", tmp_path / "backup", home=tmp_path / "home")
    command("restore", tmp_path / "backup", home=tmp_path / "restored")
    with Client(home=tmp_path / "restored") as client:
        assert client.to_polars(job).item() == 42
    assert_serves(job, home=tmp_path / "restored")
