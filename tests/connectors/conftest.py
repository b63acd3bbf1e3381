import pytest

from tests.support.connections import Site, UserDatabase
from tests.support.flows import lab, standing_lab

__all__ = ["lab", "standing_lab"]


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    return UserDatabase(request.param, tmp_path)


@pytest.fixture
def site():
    with Site() as found:
        yield found
