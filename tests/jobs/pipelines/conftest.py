from datetime import datetime

import pytest

from tests.support.databases import KINDS, new_database
from tests.support.toy_verbs import ToyFleet
from verbfleet.jobs.pipelines.scheduler import Scheduler
from verbfleet.schemas.job import Findings
from verbfleet.settings import Settings
from verbfleet.store.maintenance.erasure import erase_scope


class StillFleet(ToyFleet):
    """Its clock and its jobs move only when a test moves them."""

    def __init__(self, settings):
        super().__init__(settings)
        self.dispatcher.announce = lambda updates: None
        self.store.schedules.now = lambda: self.now
        self.scheduler = Scheduler(self.store, self.dispatcher, settings)
        self.set_clock("2026-03-01T12:00Z")

    def set_clock(self, moment):
        self.now = datetime.fromisoformat(moment).timestamp()

    def end(self, job, outcome="ready"):
        claim = self.store.transitions.claim(job.id, "test")
        self.store.transitions.finish(claim.version, Findings(outcome=outcome), {})


@pytest.fixture(scope="module", params=KINDS)
def standing_still(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("still")
    url = new_database(request.param, folder)
    with StillFleet(Settings(home=folder, database_url=url, allowed_hosts="127.0.0.1")) as fleet:
        yield fleet


@pytest.fixture
def still(standing_still):
    standing_still.set_clock("2026-03-01T12:00Z")
    yield standing_still
    for scope in ("default", "other"):
        erase_scope(standing_still.store.database, standing_still.blobs, scope)
