import json
import time
import uuid

import pytest
from sqlalchemy import select, text, update

from tests.support.operating import age_files, command, command_json
from tests.support.recipes import TRIAGE, samples
from tests.support.servers import Postgres, shared
from verbfleet import Client
from verbfleet.errors import Misconfigured, Refusal
from verbfleet.schemas.canonical import canonical
from verbfleet.schemas.job import Findings
from verbfleet.settings import Settings
from verbfleet.store.blobs.store import open_blobs
from verbfleet.store.database.jobs import NewJob
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.tables.nouns import nouns
from verbfleet.store.maintenance import gc
from verbfleet.store.store import Store

DAY = 86_400


class RunContext:
    def __init__(self, home, database_url=None):
        self.home = home
        settings = Settings(home=home, database_url=database_url)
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
def site(request, tmp_path):
    found = RunContext(tmp_path, shared(Postgres).new_database() if request.param == "postgresql" else None)
    yield found
    found.store.database.close()


def test_an_old_job_goes_with_what_only_it_needed(site):
    common = site.blob()
    site.job({"inputs": site.noun({"a": site.noun([site.blob()]), "b": common})})
    inner = site.noun({"$blob": common})
    outer = site.noun({"text": f"see {inner}."})
    site.let_pass(2 * DAY)
    recent = site.job({"inputs": outer})
    removed = site.collect()
    assert (removed.jobs, removed.nouns, removed.blobs) == (1, 2, 1)
    assert site.left() == {recent, outer, inner, common}


@pytest.mark.parametrize("state", ["queued", "running"])
def test_an_open_job_of_any_age_keeps_what_it_names(site, state):
    product = site.noun({"blob": site.blob()})
    site.job(result_pin=product)
    site.job({"given": product}, state=state)
    site.let_pass(30 * DAY)
    before = site.left()
    site.collect()
    assert site.left() == before


def test_what_a_long_running_job_has_written_so_far_stays(site):
    site.job(state="running")
    site.let_pass(3 * DAY)
    written = site.blob()
    age_files(site.home / "blobs", 2 * DAY)
    site.collect()
    assert written in site.left()


def test_an_upload_whose_job_is_not_sent_yet_stays(site):
    blob = site.blob()
    site.let_pass(2 * DAY)
    fresh = {site.blob(), site.noun({"names": blob})}
    site.collect(older_than=0)
    assert site.left() == {blob, *fresh}


def test_a_family_goes_whole_or_not_at_all(site):
    site.job(parent=site.job(parent=site.job()))
    open_parent, ended_parent = site.job(state="queued"), site.job()
    kept = {open_parent, ended_parent, site.job(parent=open_parent), child := site.job(parent=ended_parent)}
    site.let_pass(2 * DAY)
    kept.add(site.job(parent=child))
    assert site.collect().jobs == 3
    assert site.left() == kept


def test_a_job_whose_result_is_not_published_yet_stays(site):
    job = site.job()
    site.let_pass(2 * DAY)
    site.run(update(jobs).values(due_at=1))
    site.collect()
    assert site.left() == {job}


def test_facts_and_tables_of_a_later_release_keep_what_they_name(site):
    by_fact, by_table, job = site.noun("fact"), site.blob(), site.job()
    site.store.metadata.set("report", json.dumps({"pin": by_fact}))
    site.run(text("CREATE TABLE later (scope TEXT, digest TEXT, job TEXT)"))
    site.run(
        text("INSERT INTO later VALUES ('default', :d, :j)"), {"d": by_table[len("sha256:") :], "j": job}
    )
    site.blob()
    site.let_pass(2 * DAY)
    site.collect()
    assert site.left() == {by_fact, by_table, job}


def test_a_reference_counts_only_in_its_own_scope(site):
    pin = site.blobs.put("Other", b"same")
    site.blobs.put("default", b"same")
    site.let_pass(2 * DAY)
    site.job({"blob": pin}, scope="Other")
    site.collect()
    assert [blob.scope for blob in site.blobs.list()] == ["Other"]


def test_what_comes_into_use_after_the_search_stays_with_all_below_it(site, monkeypatch):
    blob, uploaded = site.blob(), site.blob()
    outer = site.noun({"inner": (inner := site.noun({"blob": blob}))})
    site.noun("unused")
    site.let_pass(2 * DAY)
    remove_nouns = gc._Collector._remove_nouns

    def after_a_job_is_accepted(collector):
        site.store.nouns.touch("default", [outer])
        site.blobs.touch("default", uploaded)
        remove_nouns(collector)

    monkeypatch.setattr(gc._Collector, "_remove_nouns", after_a_job_is_accepted)
    site.collect()
    assert site.left() == {outer, inner, blob, uploaded}


def test_more_than_a_page_of_everything_is_seen(site):
    for number in range(210):
        site.job({"noun": site.noun(number)})
    pins = [site.noun([number]) for number in range(210)]
    site.let_pass(2 * DAY)
    kept = {site.job({"noun": pin}) for pin in pins}
    site.collect()
    assert site.left() == {*kept, *pins}


def test_a_kept_run_can_still_be_read_and_repeated_and_a_removed_one_leaves_nothing(tmp_path):
    header, rows = samples(TRIAGE)["ingest_events.raw_csv"].split("\n", 1)
    events = header + "\n" + "".join(rows.replace("ev", f"ev{n}-") for n in range(3000))
    site = RunContext(tmp_path)
    with Client(home=tmp_path) as client:
        job = client.run(TRIAGE, samples(TRIAGE) | {"ingest_events.raw_csv": events})
        outputs = client.outputs(job)
        assert job.outputs_omitted
        site.let_pass(2 * DAY)
        site.run(update(jobs).values(finished_at=time.time()))
        assert command_json("gc", "--older-than", "1d", home=tmp_path)["jobs"] == 0
        assert client.outputs(job.id) == outputs
        again = client.run(job.result["recipe_ref"], job.result["inputs_ref"], use_cache=False)
        assert again.receipt.output_sha256 == job.receipt.output_sha256
    site.let_pass(2 * DAY)
    assert "Removed 2 jobs" in command("gc", "--older-than", "36h", home=tmp_path).stdout
    assert list(site.blobs.list()) == []


def test_without_an_age_only_cache_files_and_abandoned_drafts_go(tmp_path):
    site = RunContext(tmp_path)
    kept = {site.job(), site.blob()}
    for name in ("drafts/abandoned", "cache/local/stray"):
        site.blobs.backend.create(name, b"12345")
    site.let_pass(30 * DAY)
    site.blobs.backend.create("drafts/being-written", b"1")
    assert command_json("gc", home=tmp_path)["cache_bytes"] == 10
    assert site.left() == kept


def test_another_fleets_blobs_are_left_alone(tmp_path):
    site = RunContext(tmp_path / "theirs")
    site.blobs.claim_fleet_id("theirs")
    blob = site.blob()
    site.let_pass(2 * DAY)
    with pytest.raises(Misconfigured, match="belongs to fleet theirs"):
        command("gc", "--older-than", "1d", home=tmp_path / "ours", blob_url=site.home / "blobs")
    assert site.left() == {blob}


@pytest.mark.parametrize("age", ["30", "-1d", "1y", "nand", ""])
def test_an_age_without_a_known_unit_is_refused(tmp_path, age):
    with pytest.raises(Refusal, match="--older-than takes a number and a unit"):
        command("gc", f"--older-than={age}", home=tmp_path)
