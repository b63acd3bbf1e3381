"""One suite for SQLite and PostgreSQL."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from sqlalchemy import select, update
from sqlalchemy.exc import IntegrityError

from tests.support.databases import KINDS, new_database
from tests.support.toy_verbs import receipt_for
from verbfleet.errors import Refusal
from verbfleet.schemas.canonical import digest, pin_of
from verbfleet.schemas.job import Findings, JobError, Progress, Question
from verbfleet.settings import Settings
from verbfleet.store.database.jobs import NewJob
from verbfleet.store.database.receipts import receipt_columns
from verbfleet.store.database.statements import INSERT_RECEIPT
from verbfleet.store.database.tables.events import events
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.tables.nouns import nouns
from verbfleet.store.database.tables.workers import workers
from verbfleet.store.database.updates import Pause
from verbfleet.store.database.workers import WorkerInfo, this_release
from verbfleet.store.database.workflows.entries import StoredEntry
from verbfleet.store.store import Store

PIN = pin_of(b"{}")
READY = Findings(outcome="ready", result={}, result_pin=PIN, receipt=receipt_for(1))
CANCELLED = JobError(code="cancelled", message="cancelled")
ENTRY = StoredEntry(1, "name", 1, "map", "digest")


@pytest.fixture(params=KINDS)
def store(request, tmp_path):
    # The store only asks whether there is a broker.
    settings = Settings(database_url=new_database(request.param, tmp_path), broker_url="redis://unused")
    store = Store(settings)
    yield store
    store.database.close()


def new(job_id, **changes):
    return replace(NewJob(job_id, "default", "echo", "verbfleet", "{}"), **changes)


def running(store, job_id="a"):
    store.jobs.accept(new(job_id))
    return store.transitions.claim(job_id, "worker")


def spawn(store, claim, *job_ids, limit=100):
    children = [new(name, parent_id=claim.version.job_id) for name in job_ids]
    return store.transitions.pause(claim, Pause(ENTRY, children=children, max_open_children=limit), 2.5, {})


def let_pass(store, seconds):
    store.database.run(update(jobs).values(due_at=jobs.c.due_at - seconds))
    store.database.run(update(events).values(due_at=events.c.due_at - seconds))


def together(action, items):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(action, items))


def ids(queued_jobs):
    return [queued.job_id for queued in queued_jobs]


def test_an_id_is_accepted_once_and_a_key_once_in_each_scope(store):
    assert store.jobs.accept(new("a", idempotency_key="k")).state == "queued"
    assert store.jobs.accept(new("a")) is None
    assert store.jobs.accept(new("b", idempotency_key="k")) is None
    assert store.jobs.accept(new("c", idempotency_key="k", scope="other"))
    assert store.jobs.with_key("default", "k").id == "a"


def test_a_request_keeps_its_key_order_and_every_character(store):
    request = json.dumps({"z": "\x00é😀", "a": 2**70}, ensure_ascii=False)
    store.jobs.accept(new("a", request=request))
    assert store.transitions.claim("a", "worker").request == request


def test_of_many_claims_one_wins(store):
    store.jobs.accept(new("a"))
    claims = together(lambda worker: store.transitions.claim("a", worker), "stuvwxyz")
    assert [claim.version.attempt for claim in claims if claim] == [1]


def test_the_product_and_receipt_are_recorded_with_the_end_and_only_once(store):
    version = running(store).version
    ends = together(lambda _: store.transitions.finish(version, READY, {PIN: b"{}"}, {"signed": 1}), range(4))
    assert [job for updates in ends for job in updates.settled] == [store.jobs.get("a")]
    assert store.nouns.get("default", PIN) == b"{}"
    [stored] = store.receipts.find("default", "output_sha256", digest(1))
    assert stored == store.receipts.of_job("default", "a")
    assert (stored.receipt_sha256, stored.envelope) == (digest(READY.receipt.to_json()), {"signed": 1})
    assert store.jobs.get("a").result_pin == PIN
    assert not store.receipts.find("other", "output_sha256", digest(1))
    assert not store.receipts.of_job("other", "a") and not store.nouns.get("other", PIN)


def test_an_end_that_fails_midway_writes_nothing(store):
    version = running(store).version
    store.database.run(INSERT_RECEIPT, receipt_columns("default", "a", READY.receipt, None))
    with pytest.raises(IntegrityError):
        store.transitions.finish(version, READY, {PIN: b"{}"})
    assert store.jobs.get("a").state == "running"
    assert store.nouns.get("default", PIN) is None


def test_a_holder_that_was_replaced_can_write_nothing(store):
    stale = running(store)
    store.transitions.crash(stale.version, "it died")
    fresh = store.transitions.claim("a", "other")
    assert not store.transitions.renew(stale.version, None)
    assert not store.transitions.finish(stale.version, READY, {PIN: b"{}"})
    assert not store.transitions.pause(stale, Pause(ENTRY, Question(prompt="?", answer_schema={}), {}), 0, {})
    assert not store.journal.write(stale.version, ENTRY, 0, {}, {})
    assert not store.journal.write(stale.version, ENTRY, 0, {PIN: b"{}"}, {"crashes": 0})
    assert not spawn(store, stale, "child")
    assert not store.transitions.crash(stale.version, "again")
    assert (store.nouns.get("default", PIN), store.jobs.get("child")) == (None, None)
    assert (store.journal.load("a"), store.database.run(select(events))) == ([], [])
    assert store.transitions.finish(fresh.version, READY, {}).settled[0].worker == "other"


def test_a_renewal_puts_off_expiry_and_shows_progress(store):
    version = running(store).version
    let_pass(store, 16)
    assert store.overdue.expired("running") == [version]
    assert store.transitions.renew(version, Progress(done=1, total=3, label="x"))
    assert store.overdue.expired("running") == []
    assert store.jobs.get("a").progress.total == 3


def test_a_job_whose_workers_died_says_where_it_was_last_seen(store):
    version = running(store).version._replace(crashes=3)
    store.transitions.renew(version, Progress(done=1, total=3, label="join"))
    store.transitions.crash(version, "it died")
    assert store.jobs.get("a").error.diagnostics[0]["last_seen_at"] == "join"


def test_only_crashes_count_towards_the_cap(store):
    store.transitions.requeue(running(store).version)
    for _ in range(4):
        assert store.jobs.get("a").state == "queued"
        store.transitions.crash(store.transitions.claim("a", "worker").version, "it died")
    job = store.jobs.get("a")
    assert (job.state, job.attempt, job.error.code) == ("failed", 5, "too_many_crashes")


def test_a_parent_resumes_once_when_its_last_child_ends(store):
    names = [f"child-{number}" for number in range(40)]
    assert ids(spawn(store, running(store), *names).new) == names

    def end(name):
        if name.endswith("7"):
            return store.transitions.cancel(store.jobs.get(name), CANCELLED)
        return store.transitions.finish(store.transitions.claim(name, "worker").version, READY, {PIN: b"{}"})

    end(names[0])
    assert store.jobs.get("a").progress == Progress(done=1, total=40, label="child jobs")
    assert [job_id for updates in together(end, names[1:]) for job_id in ids(updates.resumed)] == ["a"]
    resumed = store.transitions.claim("a", "worker")
    assert (store.journal.load("a"), resumed.spent_seconds) == ([ENTRY], 2.5)
    assert store.jobs.child_ids("a") == names


def test_children_past_the_limit_become_jobs_one_for_each_that_ends(store):
    names = [f"child-{number}" for number in range(12)]
    queued = ids(spawn(store, running(store), *names, limit=4).new)
    for first in range(0, 12, 4):
        assert sorted(queued) == sorted(names[first : first + 4])
        assert len(store.jobs.child_ids("a")) == first + 4
        versions = [store.transitions.claim(name, "worker").version for name in queued]
        ended = together(lambda version: store.transitions.finish(version, READY, {}), versions)
        queued = [name for updates in ended for name in ids(updates.new)]
    assert (queued, store.jobs.get("a").state) == ([], "queued")


def test_each_end_and_each_question_is_one_event(store):
    question = Question(id="a:1", prompt="?", answer_schema={})
    store.transitions.pause(running(store), Pause(ENTRY, question, {}), 0, {})
    store.transitions.cancel(store.jobs.get("a"), CANCELLED)
    store.transitions.cancel(store.jobs.get("a"), CANCELLED)
    store.transitions.finish(running(store, "b").version, READY, {})
    store.jobs.refuse(new("c"), Findings(outcome="blocked"))
    found = store.database.run(select(events.c.id, events.c.state, events.c.outcome).order_by(events.c.seq))
    assert [tuple(row) for row in found] == [
        ("a:1:asks", "waiting", None),
        ("a:ended", "cancelled", None),
        ("b:ended", "done", "ready"),
        ("c:ended", "done", "blocked"),
    ]


def test_a_result_that_release_0_1_left_unpublished_is_delivered_from_an_event(store):
    running(store)
    store.database.run(update(jobs).values(state="done", outcome="ready", finished_at=1, due_at=1))
    assert [job.id for job in store.undelivered().settled] == ["a"]
    store.events.mark_delivered(["a"])
    let_pass(store, 60)
    assert not store.undelivered()


def test_only_a_worker_that_has_what_a_job_needs_can_claim_it(store):
    store.jobs.accept(new("a", verb="a_b.refund"))
    for provides in ([], ["axb"], ["a_b@1", "a_bc"]):
        assert store.transitions.claim("a", "worker", provides) is None
    assert store.transitions.claim("a", "worker", ["other", "a_b"])


def test_cancel_reaches_grandchildren_while_others_are_ending(store):
    names = [f"child-{number}" for number in range(20)]
    spawn(store, running(store), "middle", *names)
    spawn(store, store.transitions.claim("middle", "worker"), "grandchild")
    versions = [store.transitions.claim(name, "worker").version for name in names]
    changes = [lambda version=version: store.transitions.finish(version, READY, {}) for version in versions]
    changes.insert(5, lambda: store.transitions.cancel(store.jobs.get("a"), CANCELLED))
    ended = [job.id for updates in together(lambda change: change(), changes) for job in updates.settled]
    assert sorted(ended) == sorted(["a", "middle", "grandchild", *names])
    assert store.jobs.get("grandchild").state == "cancelled"


def test_an_older_worker_leaves_a_job_to_a_newer_one_on_its_queue_while_that_lives(store):
    for job_id, queue in (("a", "verbfleet"), ("b", "verb")):
        store.jobs.accept(new(job_id, queue=queue))
    store.database.run(update(jobs).values(release=this_release() + 1))
    store.jobs.accept(new("of-this-release"))
    store.workers.heartbeat(WorkerInfo("id", "newer", ("verbfleet",), 1, this_release() + 1, "none"), 15)
    assert store.transitions.claim("a", "older") is None
    assert store.transitions.claim("b", "older") and store.transitions.claim("of-this-release", "older")
    store.database.run(update(workers).values(alive_until=0))
    assert store.transitions.claim("a", "older")


def test_an_overdue_backlog_is_resent_by_only_one_sweeper(store):
    for name in "abcde":
        store.jobs.accept(new(name))
    assert store.overdue.backlogs() == []
    let_pass(store, 6)
    [backlog] = store.overdue.backlogs()
    taken = together(lambda _: ids(store.overdue.take_startable(backlog)), range(4))
    assert sorted(name for batch in taken for name in batch) == list("abcde")


def test_a_result_is_owed_until_it_is_marked_as_published(store):
    for name in "ab":
        version = running(store, name).version
        assert store.jobs.add_alias(name, "task-1") and store.jobs.add_alias(name, "task-2")
        store.transitions.finish(version, READY, {})
    assert not store.jobs.add_alias("a", "too-late")
    store.events.mark_delivered(["a"])
    let_pass(store, 6)
    owed = store.undelivered()
    assert (owed.settled, owed.aliases) == ([store.jobs.get("b")], {"b": ["task-1", "task-2"]})


def test_a_gap_in_a_workers_signs_of_life_restarts_its_steady_time(store):
    worker = WorkerInfo("id", "name", ("a", "b"), 2, this_release(), "none")
    store.workers.heartbeat(worker, 15)
    store.database.run(update(workers).values(steady_since=workers.c.steady_since - 100))
    assert store.workers.heartbeat(worker, 15) >= 100
    store.database.run(update(workers).values(seen_at=workers.c.seen_at - 12))
    assert store.workers.heartbeat(worker, 15) < 1
    assert store.workers.alive() == [worker]


def test_pages_run_newest_first_within_one_scope(store):
    for name in "abcde":
        store.jobs.accept(new(name, scope="other" if name == "c" else "default"))
    store.transitions.claim("e", "worker")
    first = store.jobs.page("default", limit=2)
    second = store.jobs.page("default", limit=2, cursor=first.next_cursor)
    assert ([job.id for job in first.jobs + second.jobs], second.next_cursor) == (list("edba"), None)
    assert [job.id for job in store.jobs.page("default", state="running", verb="echo").jobs] == ["e"]
    assert store.jobs.count_queued("default") == 3
    assert [(depth.queue, depth.jobs) for depth in store.jobs.depths()] == [("verbfleet", 4)]
    with pytest.raises(Refusal, match="cursor"):
        store.jobs.page("default", cursor="c")


def test_a_page_of_large_jobs_ends_early_and_its_cursor_loses_none(store, monkeypatch):
    monkeypatch.setattr("verbfleet.store.database.jobs.JOBS_AT_ONCE", 2)
    monkeypatch.setattr("verbfleet.store.database.jobs.PAGE_BYTES", 25_000)
    for name in "abcde":
        store.jobs.refuse(new(name), Findings(outcome="blocked", details={"text": "x" * 10_000}))
    first = store.jobs.page("default")
    second = store.jobs.page("default", cursor=first.next_cursor)
    assert [[job.id for job in page.jobs] for page in (first, second)] == [list("edc"), list("ba")]
    assert second.next_cursor is None


def test_text_that_sql_cannot_hold_finds_nothing(store):
    assert store.jobs.get("a\x00") is None
    assert store.jobs.page("default", verb="\x00").jobs == []
    assert store.nouns.get("default", "\ud800") is None
    assert store.receipts.find("default", "plan_sha256", "\x00") == []


def test_a_noun_belongs_to_its_scope_and_counts_as_used_when_stored_or_named_again(store):
    assert store.nouns.put("default", b"{}") == PIN
    assert store.nouns.get("other", PIN) is None
    for use in (
        lambda: store.nouns.put("default", b"{}"),
        lambda: store.nouns.touch("default", [PIN]),
        lambda: store.transitions.finish(running(store).version, READY, {PIN: b"{}"}),
    ):
        store.database.run(update(nouns).values(used_at=0))
        use()
        assert store.database.first(nouns.select()).used_at > 0


def test_the_first_default_of_a_fact_stands_until_it_is_set(store):
    assert len(set(together(lambda text: store.metadata.setdefault("name", text), "abcdefgh"))) == 1
    store.metadata.set("name", "new")
    assert (store.metadata.get("name"), store.metadata.get("other")) == ("new", None)
