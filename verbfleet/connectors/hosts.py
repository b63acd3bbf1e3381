"""Which hosts the fleet may reach for a caller: public ones over TLS, and those that the operator lists."""

import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from verbfleet.errors import Forbidden, Misconfigured, Refusal

if TYPE_CHECKING:
    import httpx

PORTS = {"http": 80, "https": 443}
_HOST = re.compile(rb"[\w.:-]+")
NAT64 = IPv6Network("64:ff9b::/96")
GLOBAL_UNICAST = IPv6Network("2000::/3")


class HostNotAllowed(Forbidden):
    code = "host_not_allowed"


@dataclass(frozen=True)
class Entry:
    """One item of the list: `db.internal`, `*.corp.example`, `10.0.0.5:5432` or `10.0.0.0/8`."""

    target: str | IPv4Network | IPv6Network
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Entry":
        if network := _network(text):
            return cls(network)
        try:
            parts = urlsplit(f"//{text}")
            name = _normal(parts.hostname or "")
            if not name or parts.netloc != text or "@" in text or "*" in name.removeprefix("*."):
                raise ValueError(text)
            return cls(_network(name) or name, parts.port)
        except ValueError:
            raise Misconfigured(
                f"VERBFLEET_ALLOWED_HOSTS: {text!r} is not a host name, *.domain, address or network"
            ) from None

    def covers(self, host: str, port: int) -> bool:
        if self.port not in (None, port):
            return False
        if isinstance(self.target, str):
            wildcard = self.target.startswith("*.")
            return host.endswith(self.target[1:]) if wildcard else host == self.target
        try:
            return _address(host) in self.target
        except ValueError:
            return False


@dataclass(frozen=True)
class AllowedHosts:
    entries: tuple[Entry, ...] = ()

    @classmethod
    def parse(cls, text: str | None) -> "AllowedHosts":
        """From the setting, a comma-separated list."""
        return cls(tuple(Entry.parse(item.strip()) for item in (text or "").split(",") if item.strip()))

    def lists(self, host: str, port: int) -> bool:
        return any(entry.covers(_normal(host), port) for entry in self.entries)

    def check(self, host: str, port: int, addresses: Sequence[str], *, plain: bool = False) -> None:
        """Refuse unless the host is listed, or each of its addresses is listed or is public and not `plain`.

        The refusal does not name the address: a caller may not learn what internal names resolve to.
        """
        if self.lists(host, port):
            return
        unlisted = [address for address in addresses if not self.lists(address, port)]
        if not all(is_public(address) for address in unlisted):
            why = f"{host} has a loopback, private or link-local address"
        elif plain and (unlisted or not addresses):
            why = f"plain HTTP to {host} is not encrypted: use https"
        else:
            return
        raise HostNotAllowed(f"{why}; an operator can allow the host in VERBFLEET_ALLOWED_HOSTS")

    def check_url(self, url: "str | httpx.URL", addresses: Sequence[str]) -> None:
        host, port, plain = endpoint(url)
        self.check(host, port, addresses, plain=plain)

    def resolve(self, host: str, port: int, *, plain: bool = False) -> list[str]:
        """The host's addresses, checked. Connect to these: a second look-up may give others.

        An unknown name raises `socket.gaierror`.
        """
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except UnicodeError:
            raise socket.gaierror(socket.EAI_NONAME, "not a host name") from None
        addresses = list(dict.fromkeys(str(address[4][0]) for address in found))
        self.check(host, port, addresses, plain=plain)
        return addresses


def endpoint(url: "str | httpx.URL") -> tuple[str, int, bool]:
    """A web address's host and port, and whether it is plain HTTP."""
    import httpx  # Slow, and most runs reach no host.

    try:
        parsed = httpx.URL(url)
        if parsed.scheme in PORTS and _HOST.fullmatch(parsed.raw_host) and 0 <= (parsed.port or 0) < 65536:
            return parsed.raw_host.decode(), parsed.port or PORTS[parsed.scheme], parsed.scheme == "http"
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise Refusal("the URL must have the form https://host/path", code="url_invalid")


def is_public(address: str) -> bool:
    parsed = _address(address)
    if isinstance(parsed, IPv6Address):
        if parsed in NAT64:
            return is_public(str(IPv4Address(int(parsed) & 0xFFFF_FFFF)))
        if parsed.sixtofour or parsed not in GLOBAL_UNICAST:
            return False
    return parsed.is_global and not parsed.is_multicast


def _address(text: str) -> IPv4Address | IPv6Address:
    parsed = ip_address(text)
    return (parsed.ipv4_mapped or parsed) if isinstance(parsed, IPv6Address) else parsed


def _network(text: str) -> IPv4Network | IPv6Network | None:
    try:
        return ip_network(text, strict=False)
    except ValueError:
        return None


def _normal(host: str) -> str:
    return host.lower().removesuffix(".")
