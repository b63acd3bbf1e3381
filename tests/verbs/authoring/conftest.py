import uuid

import pytest

from tests.support.growth import Team
from tests.support.model_server import ModelServer
from verbfleet.jobs.fleet import Fleet
from verbfleet.settings import Settings

KEY = "key-for-the-scripted-model"


@pytest.fixture(scope="session")
def growing_home(tmp_path_factory):
    return tmp_path_factory.mktemp("growing")


@pytest.fixture(scope="session")
def growing_fleet(growing_home):
    with Fleet(Settings(home=growing_home, sandbox_memory_bytes=512 << 20)) as fleet:
        yield fleet


@pytest.fixture
def team(growing_fleet):
    return Team(growing_fleet, uuid.uuid4().hex)


@pytest.fixture(scope="session")
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="session")
def drafting_fleet(growing_home, model):
    with Fleet(
        Settings(home=growing_home, model_url=model.url, model_name="scripted", model_key=KEY)
    ) as fleet:
        yield fleet


@pytest.fixture
def assisted(drafting_fleet):
    """A team whose fleet has the scripted model."""
    return Team(drafting_fleet, uuid.uuid4().hex)
