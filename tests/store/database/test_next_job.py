"""Which queued job a free slot takes, on both databases."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.databases import KINDS, new_database
from verbfleet.schemas.job import Findings
from verbfleet.settings import Settings
from verbfleet.store.database.jobs import NewJob
from verbfleet.store.store import Store


@pytest.fixture(params=KINDS)
def open_store(request, tmp_path):
    url, stores = new_database(request.param, tmp_path), []

    def open_store(names, **settings):
        """A job for each name, whose first letter is its scope."""
        stores.append(store := Store(Settings(database_url=url, broker_url="redis://unused", **settings)))
        for name in names.split():
            store.jobs.accept(NewJob(name, name[0], "verb", "queue", "{}", priority=name.count("+")))
        return store

    yield open_store
    for store in stores:
        store.database.close()


def take(store, last_scope=""):
    claim = store.transitions.claim_next("queue", None, "worker", last_scope)
    return claim and claim.version


def test_on_one_slot_scopes_take_turns_and_priority_counts_only_within_one(open_store):
    store, order = open_store("a1 a2 a3+ a4++ b1 c1 b2"), [""]
    while version := take(store, order[-1][:1]):
        order.append(version.job_id)
        store.transitions.finish(version, Findings(), {})
    assert order[1:] == ["a4++", "b1", "c1", "a3+", "b2", "a1", "a2"]


def test_the_scope_with_the_fewest_running_jobs_goes_first(open_store):
    store = open_store("a1 a2 a3")
    assert [take(store).job_id for _ in "ab"] == ["a1", "a2"]
    store = open_store("b1 b2 b3")
    assert [take(store).job_id for _ in "abc"] == ["b1", "b2", "a3"]


def test_slots_that_claim_at_once_keep_to_a_scopes_limit(open_store):
    store = open_store(" ".join(f"a{number}" for number in range(12)), max_running_jobs=3)
    with ThreadPoolExecutor(8) as slots:
        taken = [version for version in slots.map(lambda _: take(store), range(8)) if version]
    assert sorted(version.job_id for version in taken) == ["a0", "a1", "a2"]
    assert not store.transitions.has_startable("queue", None)
    assert take(open_store("b1", max_running_jobs=3)).job_id == "b1"


def test_a_job_that_has_expired_or_is_on_another_route_is_not_taken(open_store):
    store = open_store("")
    store.jobs.accept(NewJob("expired", "a", "verb", "queue", "{}", expires_at=1))
    store.jobs.accept(NewJob("later", "a", "verb", "queue", "{}", wake_at=2**33))
    store.jobs.accept(NewJob("packed", "a", "shop.verb", "queue", "{}"))
    store.jobs.accept(NewJob("elsewhere", "a", "verb", "other", "{}"))
    assert take(store) is None
    assert store.transitions.claim_next("queue", "shop", "worker").version.job_id == "packed"
