import pytest

from design_bridge import pack
from verbfleet import testing

collect_ignore = ["models"]  # They need torch: `make test-design-models`.


@pytest.fixture(scope="session")
def fleet():
    with testing.Harness(pack) as harness:
        yield harness
