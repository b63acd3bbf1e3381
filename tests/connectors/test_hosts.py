"""The rule is judged as a pure function: nothing here opens a socket."""

import pytest

from verbfleet.connectors.hosts import AllowedHosts, HostNotAllowed
from verbfleet.errors import Misconfigured, Refusal

PUBLIC = "93.184.216.34"
INTERNAL = [
    *("127.0.0.1", "127.9.9.9", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.10.10"),
    *("100.64.0.1", "224.0.0.1", "255.255.255.255", "::1", "::", "fe80::1%eth0", "fd00::1", "fec0::1"),
    *("ff0e::1", "::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"),
]


def allows(listed, url, *addresses):
    try:
        AllowedHosts.parse(listed).check_url(url, addresses)
    except HostNotAllowed as refusal:
        assert "VERBFLEET_ALLOWED_HOSTS" in refusal.message
        return False
    return True


def test_with_nothing_listed_only_https_to_public_addresses_passes():
    for address in (PUBLIC, "2606:2800:220:1::1", "64:ff9b::5db8:d822", f"::ffff:{PUBLIC}"):
        assert allows("", "https://example.org/hook", address)
        assert not allows("", "http://example.org/hook", address)
    assert [address for address in INTERNAL if allows("", "https://example.org", address)] == []
    assert [address for address in INTERNAL if allows("", "https://example.org", PUBLIC, address)] == []


@pytest.mark.parametrize(
    ("listed", "url", "address", "passes"),
    [
        ("other, Hooks.Internal", "http://hooks.internal./x", "10.0.0.5", True),
        ("hooks.internal", "http://hooks.internal.example.org", "10.0.0.5", False),
        ("hooks.internal", "http://hooks.internal@example.org", "10.0.0.5", False),
        ("hooks.internal:8080", "http://hooks.internal:8080", "10.0.0.5", True),
        ("hooks.internal:8080", "http://hooks.internal", "10.0.0.5", False),
        ("*.corp.example", "http://a.corp.example", "10.0.0.5", True),
        ("*.corp.example", "http://acorp.example", "10.0.0.5", False),
        ("10.0.0.0/24", "http://hooks.internal", "10.0.0.5", True),
        ("10.0.0.0/24", "http://hooks.internal", "10.0.1.5", False),
        ("10.0.0.0/24", "http://example.org", PUBLIC, False),
        ("127.0.0.1", "http://127.0.0.1:9", "127.0.0.1", True),
        ("127.0.0.1:8", "http://127.0.0.1:9", "127.0.0.1", False),
        ("[::1]:9", "http://[::1]:9", "::1", True),
    ],
)
def test_an_entry_allows_what_it_names_and_no_more(listed, url, address, passes):
    assert allows(listed, url, address) is passes


@pytest.mark.parametrize(
    "url", ["ftp://example.org", "example.org", "https://", "https://a:99999", "https://["]
)
def test_what_is_no_web_address_is_refused(url):
    with pytest.raises(Refusal, match="https://host/path"):
        AllowedHosts().check_url(url, [PUBLIC])


@pytest.mark.parametrize("entry", ["https://example.org", "*", "a:port", "a@b", "a/b"])
def test_a_wrong_entry_is_named(entry):
    with pytest.raises(Misconfigured, match="is not a host name"):
        AllowedHosts.parse(f"fine.example,{entry}")
