import json
import time
import uuid

import pytest
from sqlalchemy import select, text, update

from tests.support.operating import age_files, command, command_json
from tests.support.recipes import TRIAGE, samples
from tests.support.servers import Postgres, shared
from verbfleet import Client
from verbfleet.errors import Conflict, Misconfigured, Refusal
from verbfleet.schemas.canonical import canonical
from verbfleet.schemas.job import Findings
from verbfleet.settings import Settings
from verbfleet.store.blobs.store import open_blobs
from verbfleet.store.database.jobs import NewJob
from verbfleet.store.database.tables import all_tables
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.tables.nouns import nouns
from verbfleet.store.maintenance import gc, lock
from verbfleet.store.maintenance.backup import back_up
from verbfleet.store.maintenance.roots import ROOTS
from verbfleet.store.store import Store

DAY = 86_400


class Stores:
    def __init__(self, home, database_url=None):
        self.home = home
        self.settings = settings = Settings(home=home, database_url=database_url)
        self.store, self.blobs = Store(settings), open_blobs(settings)
        self.run = self.store.database.run

    def job(self, request=None, *, state="done", parent=None, scope="default", result_pin=None):
        job_id = uuid.uuid4().hex
        self.store.jobs.accept(NewJob(job_id, scope, "v", "q", json.dumps(request), parent_id=parent))
        if state != "queued":
            version = self.store.transitions.claim(job_id, "worker").version
            if state == "done":
                self.store.transitions.finish(version, Findings(result_pin=result_pin), {})
        return job_id

    def noun(self, document, scope="default"):
        return self.store.nouns.put(scope, canonical(document))

    def blob(self, scope="default"):
        return self.blobs.put(scope, uuid.uuid4().bytes)

    def let_pass(self, seconds):
        times = (jobs.c.created_at, jobs.c.started_at, jobs.c.finished_at)
        self.run(update(jobs).values({column: column - seconds for column in times}))
        self.run(update(nouns).values(used_at=nouns.c.used_at - seconds))
        age_files(self.home / "blobs", seconds)

    def collect(self, older_than=DAY):
        return gc.remove_old(self.store.database, self.blobs, older_than, 3600)

    def left(self):
        rows = [*self.run(select(jobs.c.id)), *self.run(select(nouns.c.pin))]
        return {row[0] for row in rows} | {blob.pin for blob in self.blobs.list()}


@pytest.fixture(params=["sqlite", "postgresql"])
def stores(request, tmp_path):
    found = Stores(tmp_path, shared(Postgres).new_database() if request.param == "postgresql" else None)
    yield found
    found.store.database.close()


def test_an_old_job_goes_with_what_only_it_needed(stores):
    common = stores.blob()
    stores.job({"inputs": stores.noun({"a": stores.noun([stores.blob()]), "b": common})})
    inner = stores.noun({"$blob": common})
    outer = stores.noun({"text": f"see {inner}."})
    stores.let_pass(2 * DAY)
    recent = stores.job({"inputs": outer})
    removed = stores.collect()
    assert (removed.jobs, removed.nouns, removed.blobs) == (1, 2, 1)
    assert stores.left() == {recent, outer, inner, common}


@pytest.mark.parametrize("state", ["queued", "running"])
def test_an_open_job_of_any_age_keeps_what_it_names(stores, state):
    product = stores.noun({"blob": stores.blob()})
    stores.job(result_pin=product)
    stores.job({"given": product}, state=state)
    stores.let_pass(30 * DAY)
    before = stores.left()
    stores.collect()
    assert stores.left() == before


def test_what_a_long_running_job_has_written_so_far_stays(stores):
    stores.job(state="running")
    stores.let_pass(3 * DAY)
    written = stores.blob()
    age_files(stores.home / "blobs", 2 * DAY)
    stores.collect()
    assert written in stores.left()


def test_an_upload_whose_job_is_not_sent_yet_stays(stores):
    blob = stores.blob()
    stores.let_pass(2 * DAY)
    fresh = {stores.blob(), stores.noun({"names": blob})}
    stores.collect(older_than=0)
    assert stores.left() == {blob, *fresh}


def test_a_family_goes_whole_or_not_at_all(stores):
    stores.job(parent=stores.job(parent=stores.job()))
    open_parent, ended_parent = stores.job(state="queued"), stores.job()
    kept = {
        open_parent,
        ended_parent,
        stores.job(parent=open_parent),
        child := stores.job(parent=ended_parent),
    }
    stores.let_pass(2 * DAY)
    kept.add(stores.job(parent=child))
    assert stores.collect().jobs == 3
    assert stores.left() == kept


def test_a_job_whose_result_is_not_published_yet_stays(stores):
    job = stores.job()
    stores.let_pass(2 * DAY)
    stores.run(update(jobs).values(due_at=1))
    stores.collect()
    assert stores.left() == {job}


def test_only_declared_columns_keep_what_they_name(stores):
    by_metadata, by_digest, elsewhere = stores.noun("fact"), stores.noun("recipe"), stores.blob()
    stores.store.metadata.set("report", json.dumps({"pin": by_metadata}))
    stores.run(text("CREATE TABLE another_apps (scope TEXT, pin TEXT, job TEXT)"))
    stores.run(
        text("INSERT INTO another_apps VALUES ('default', :p, :j)"), {"p": elsewhere, "j": stores.job()}
    )
    stores.let_pass(2 * DAY)
    job = stores.job({"recipe_sha256": by_digest[-64:], "a cell that is hex": elsewhere[-64:]})
    stores.collect()
    assert stores.left() == {by_metadata, by_digest, job}


def test_every_table_declares_its_roots():
    tables = all_tables().tables
    assert {*ROOTS, "nouns"} == set(tables)
    assert all(column in tables[name].c for name, columns in ROOTS.items() for column in columns)


def test_the_tables_of_a_later_release_are_left_to_its_own_gc(stores):
    blob = stores.blob()
    stores.job()
    stores.let_pass(2 * DAY)
    stores.run(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(Misconfigured, match="newer release"):
        stores.collect()
    assert blob in stores.left()


def test_gc_and_a_backup_exclude_each_other_until_the_lock_expires(stores):
    database = stores.store.database
    with lock.maintenance_lock(database, "backup"), pytest.raises(Conflict, match="during the backup"):
        stores.collect()
    with lock.maintenance_lock(database, "gc"), pytest.raises(Conflict, match="during the gc"):
        back_up(stores.settings, stores.home / "backup")
    stores.store.metadata.set(f"{lock.PREFIX}backup:killed", "1000.5")
    assert stores.collect().jobs == 0


def test_a_reference_counts_only_in_its_own_scope(stores):
    pin = stores.blobs.put("Other", b"same")
    stores.blobs.put("default", b"same")
    stores.let_pass(2 * DAY)
    stores.job({"blob": pin}, scope="Other")
    stores.collect()
    assert [blob.scope for blob in stores.blobs.list()] == ["Other"]


def test_what_comes_into_use_after_the_search_stays_with_all_below_it(stores, monkeypatch):
    blob, uploaded = stores.blob(), stores.blob()
    outer = stores.noun({"inner": (inner := stores.noun({"blob": blob}))})
    stores.noun("unused")
    stores.let_pass(2 * DAY)
    remove_nouns = gc.Collector._remove_nouns

    def after_a_job_is_accepted(collector):
        stores.store.nouns.touch("default", [outer])
        stores.blobs.touch("default", uploaded)
        remove_nouns(collector)

    monkeypatch.setattr(gc.Collector, "_remove_nouns", after_a_job_is_accepted)
    stores.collect()
    assert stores.left() == {outer, inner, blob, uploaded}


@pytest.mark.long
def test_more_than_a_page_of_everything_is_seen(stores):
    for number in range(210):
        stores.job({"noun": stores.noun(number)})
    pins = [stores.noun([number]) for number in range(210)]
    stores.let_pass(2 * DAY)
    kept = {stores.job({"noun": pin}) for pin in pins}
    stores.collect()
    assert stores.left() == {*kept, *pins}


def test_a_kept_run_can_still_be_read_and_repeated_and_a_removed_one_leaves_nothing(tmp_path):
    header, rows = samples(TRIAGE)["ingest_events.raw_csv"].split("\n", 1)
    events = header + "\n" + "".join(rows.replace("ev", f"ev{n}-") for n in range(3000))
    stores = Stores(tmp_path)
    with Client(home=tmp_path) as client:
        job = client.run(TRIAGE, samples(TRIAGE) | {"ingest_events.raw_csv": events})
        outputs = client.outputs(job)
        assert job.outputs_omitted
        stores.let_pass(2 * DAY)
        stores.run(update(jobs).values(finished_at=time.time()))
        assert command_json("gc", "--older-than", "1d", home=tmp_path)["jobs"] == 0
        assert client.outputs(job.id) == outputs
        again = client.run(job.result["recipe_ref"], job.result["inputs_ref"], use_cache=False)
        assert again.receipt.output_sha256 == job.receipt.output_sha256
    stores.let_pass(2 * DAY)
    assert "Removed 2 jobs" in command("gc", "--older-than", "36h", home=tmp_path).stdout
    assert list(stores.blobs.list()) == []


def test_without_an_age_only_cache_files_and_abandoned_drafts_go(tmp_path):
    stores = Stores(tmp_path)
    kept = {stores.job(), stores.blob()}
    for name in ("drafts/abandoned", "cache/local/stray"):
        stores.blobs.backend.create(name, b"12345")
    stores.let_pass(30 * DAY)
    stores.blobs.backend.create("drafts/being-written", b"1")
    assert command_json("gc", home=tmp_path)["cache_bytes"] == 10
    assert stores.left() == kept


def test_another_fleets_blobs_are_left_alone(tmp_path):
    stores = Stores(tmp_path / "theirs")
    stores.blobs.claim_fleet_id("theirs")
    blob = stores.blob()
    stores.let_pass(2 * DAY)
    with pytest.raises(Misconfigured, match="belongs to fleet theirs"):
        command("gc", "--older-than", "1d", home=tmp_path / "ours", blob_url=stores.home / "blobs")
    assert stores.left() == {blob}


@pytest.mark.parametrize("age", ["30", "-1d", "1y", "nand", ""])
def test_an_age_without_a_known_unit_is_refused(tmp_path, age):
    with pytest.raises(Refusal, match="--older-than takes a number and a unit"):
        command("gc", f"--older-than={age}", home=tmp_path)
