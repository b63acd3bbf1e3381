import pytest

from tests.support.toy_verbs import ToyFleet
from verbfleet.settings import Settings


@pytest.fixture
def open_fleet(tmp_path, gate):
    """Opens fleets with no broker, all on one home folder."""
    fleets = []

    def open_fleet(**settings):
        fleets.append(ToyFleet(Settings(**{"home": tmp_path / "home", **settings})))
        return fleets[-1]

    yield open_fleet
    gate.touch()
    for fleet in fleets:
        fleet.close()


@pytest.fixture
def fleet(open_fleet):
    return open_fleet()


@pytest.fixture
def service(fleet):
    return fleet.service()


@pytest.fixture
def gate(tmp_path):
    return tmp_path / "gate"


@pytest.fixture
def trail(tmp_path):
    return tmp_path / "trail"
