import pytest

from tests.support.operating import command
from verbfleet.errors import Misconfigured


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_beyond_loopback_it_needs_a_password(host):
    with pytest.raises(Misconfigured, match="set VERBFLEET_FLOWER_AUTH"):
        command("flower", f"--host={host}")


@pytest.mark.parametrize("secret", ["operator", "operator:", ":hunter2", "operator:hünter2"])
def test_half_a_credential_is_refused_and_not_repeated(secret):
    with pytest.raises(Misconfigured, match="must be USER:PASSWORD") as raised:
        command("flower", flower_auth=secret)
    assert secret not in raised.value.message
