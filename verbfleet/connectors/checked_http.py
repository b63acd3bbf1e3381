"""An HTTP client that connects only to addresses that the allowed-hosts rule has passed."""

import asyncio
import socket
import ssl
from contextlib import suppress
from typing import Any

import httpx

from verbfleet.connectors.hosts import AllowedHosts, endpoint


def checked_client(allowed: AllowedHosts, *, timeout: float | httpx.Timeout, **options: Any) -> httpx.Client:
    """It follows no redirect and uses no proxy. A host that is not allowed raises `HostNotAllowed`."""
    transport = CheckedTransport(allowed, httpx.create_ssl_context())
    return httpx.Client(
        transport=transport, timeout=timeout, follow_redirects=False, trust_env=False, **options
    )


class CheckedTransport(httpx.BaseTransport):
    def __init__(self, allowed: AllowedHosts, tls: ssl.SSLContext) -> None:
        self._allowed = allowed
        self._tls = tls
        # A pool per name: two names at one address must not share a connection that was verified for one.
        self._pools: dict[str, httpx.HTTPTransport] = {}

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        pool = self._pools.setdefault(request.url.host, httpx.HTTPTransport(verify=self._tls))
        *others, last = to_checked_addresses(self._allowed, request)
        for pinned in others:
            try:
                return pool.handle_request(pinned)
            except (httpx.ConnectError, httpx.ConnectTimeout):
                continue
        return pool.handle_request(last)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()


def to_checked_addresses(allowed: AllowedHosts, request: httpx.Request) -> list[httpx.Request]:
    """The request for each of its host's addresses. `Host` and the certificate still go by the name."""
    host, port, plain = endpoint(request.url)
    try:
        addresses = allowed.resolve(host, port, plain=plain)
    except socket.gaierror as error:
        raise httpx.ConnectError(f"cannot resolve {host}: {error.strerror}", request=request) from None
    return [
        httpx.Request(
            request.method,
            request.url.copy_with(host=address),
            headers=request.headers,
            stream=request.stream,
            extensions={**request.extensions, "sni_hostname": host},
        )
        for address in addresses
    ]


def post_within(
    allowed: AllowedHosts, tls: ssl.SSLContext, url: str, headers: dict[str, str], body: bytes, seconds: float
) -> int:
    """The reply's status; its body is not read. Raises TimeoutError after `seconds` in all.

    It is asynchronous inside, because httpx's own timeouts start afresh with each byte that arrives.
    """
    limits = {"timeout": {"connect": seconds / 2}}
    *others, last = to_checked_addresses(
        allowed, httpx.Request("POST", url, headers=headers, content=body, extensions=limits)
    )

    async def post() -> int:
        async with asyncio.timeout(seconds), httpx.AsyncHTTPTransport(verify=tls) as transport:
            for pinned in others:
                with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                    return (await transport.handle_async_request(pinned)).status_code
            return (await transport.handle_async_request(last)).status_code

    try:
        return asyncio.run(post())
    except httpx.ConnectTimeout:
        raise httpx.ConnectError("timed out") from None
