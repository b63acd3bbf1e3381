"""A worker that would do harm says why and does not start."""

import pytest

from tests.support.copies import Installation
from tests.support.servers import Redis, free_port
from verbfleet.errors import Misconfigured, Refusal, Unavailable
from verbfleet.jobs.fleet import Fleet
from verbfleet.settings import Settings
from verbfleet.worker import main
from verbfleet.worker.main import Worker


@pytest.fixture
def redis():
    with Redis() as redis:
        yield redis


@pytest.fixture
def fleet(redis, tmp_path, monkeypatch):
    """One that has booted before."""
    monkeypatch.setattr(main, "log_to_stderr", lambda *_: None)
    with Fleet(Settings(home=tmp_path / "home", broker_url=redis.url)) as fleet:
        fleet.identity.require_blobs()
        fleet.publisher.claim_fleet_id(fleet.identity.fleet_id)
        yield fleet


def elsewhere(fleet, **changes):
    return Fleet(fleet.settings.model_copy(update=changes))


def test_a_changed_byte_in_a_node_stops_a_worker_from_starting(redis, tmp_path):
    installation = Installation(tmp_path, copy=True)
    with (installation.root / "verbfleet/data/nodes/clean.py").open("a") as module:
        module.write("\n")
    done = installation.cli("worker", broker_url=redis.url)
    assert done.returncode == 1
    assert "did not verify" in done.stderr and "nodes/clean.py" in done.stderr


def test_a_private_database_is_noticed_by_workers_and_clients(fleet, tmp_path):
    stranger = elsewhere(fleet, home=tmp_path / "private")
    mismatch = (
        rf"the broker redis://\S+ serves fleet {fleet.identity.fleet_id}, but the database \S+/private/"
    )
    with pytest.raises(Misconfigured, match=mismatch):
        Worker(stranger).run()
    with pytest.raises(Misconfigured, match=mismatch):
        stranger.service().submit("run-recipe", {})
    assert stranger.service().jobs().jobs == []


def test_a_private_blob_root_is_noticed(fleet, tmp_path):
    with pytest.raises(Misconfigured, match="the blob root belongs to no fleet"):
        Worker(elsewhere(fleet, blob_url=str(tmp_path / "private"))).run()


def test_a_missing_broker_or_a_bad_queue_is_named(fleet):
    with pytest.raises(Misconfigured, match="VERBFLEET_BROKER_URL is not set"):
        Worker(elsewhere(fleet, broker_url=None))
    port = free_port()
    with pytest.raises(Unavailable, match=f"Redis at redis://127.0.0.1:{port}/0 cannot be reached"):
        Worker(elsewhere(fleet, broker_url=f"redis://:hunter2@127.0.0.1:{port}", lease_seconds=0.2)).run()
    with pytest.raises(Refusal, match="--queue 'a,b'"):
        Worker(fleet, queues=["a,b"])
