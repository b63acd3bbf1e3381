"""HTTP requests that stay under a connection's URL."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import unquote

import httpx

from verbfleet.connectors.checked_http import checked_client
from verbfleet.connectors.link import UNREACHABLE, Link
from verbfleet.errors import TooLarge

READING = ("GET", "HEAD", "OPTIONS")
CONNECT_SECONDS = 10
_UNSENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)
_HEADER_VALUE = re.compile(r"[^\x00-\x08\x0a-\x1f\x7f]*")
_OVERRIDES = ("host", "x-http-method-override", "x-http-method", "x-method-override")


def request(link: Link, method: str, path: str, **options: Any) -> httpx.Response:
    """The whole reply, whatever its status. Its `request` has no headers, since one holds the secret."""
    body, limit = bytearray(), link.settings.max_input_bytes
    with streamed(link, method, path, **options) as reply:
        for chunk in reply.iter_bytes():
            link.pulse()
            body += chunk
            if len(body) > limit:
                raise TooLarge(f"the reply has more than {limit:,} bytes (VERBFLEET_MAX_INPUT_BYTES)")
    headers = [(name, value) for name, value in reply.headers.raw if name.lower() != b"content-encoding"]
    sent = httpx.Request(method, reply.request.url)
    return httpx.Response(reply.status_code, headers=headers, content=bytes(body), request=sent)


@contextmanager
def streamed(
    link: Link,
    method: str,
    path: str,
    *,
    timeout: float,
    headers: Mapping[str, str] | None = None,
    params: Mapping[str, Any] | None = None,
    **body: Any,
) -> Iterator[httpx.Response]:
    """`timeout` bounds each wait for the server. No redirect is followed."""
    connection = link.connection
    if connection.kind != "http":
        raise link.refusal(f"it is a {connection.kind} connection, and takes no HTTP request")
    if method.upper() not in READING:
        link.require_writable()
    url = _url_of(link, path)
    url = url.copy_merge_params(params) if params else url
    sent, auth = httpx.Headers(dict(headers or {}), encoding="utf-8"), None
    if connection.header:
        sent[connection.header] = link.secret or ""
    elif url.username:
        auth = httpx.BasicAuth(url.username, link.secret or "")
    elif link.secret:
        sent["Authorization"] = f"Bearer {link.secret}"
    for name, value in sent.items():
        if name in _OVERRIDES or not _HEADER_VALUE.fullmatch(value) or value != value.strip():
            raise link.refusal(f"the header {name!r} cannot be sent with that value")
    waits = httpx.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS))
    client = checked_client(link.reach.hosts, timeout=waits) if connection.restricted else None
    try:
        with closing(client or httpx.Client(timeout=waits)) as http:
            built = http.build_request(method, url.copy_with(userinfo=b""), headers=sent, **body)
            with closing(http.send(built, auth=auth, stream=True)) as reply:
                yield reply
    except _UNSENT as error:
        raise link.failure(f"cannot reach {url.host}: {_cause(error)}", UNREACHABLE) from None
    except httpx.LocalProtocolError:
        raise link.refusal("the request has a method or a header that HTTP does not allow") from None
    except httpx.HTTPError as error:
        raise link.failure(f"{url.host} gave no whole reply: {_cause(error)}") from None


def _url_of(link: Link, path: str) -> httpx.URL:
    route, mark, query = path.partition("?")
    # Servers differ in how often they decode a path, and in what separates its segments.
    segments = re.split(r"[/\\;]", unquote(unquote(route)))
    if ".." in segments or re.match(r"//|[A-Za-z][\w+.-]*://", route):
        raise link.outside(path)
    base = link.connection.url
    try:
        joined = f"{base.rstrip('/')}/{route.lstrip('/')}" if route else base
        return httpx.URL((joined + mark + query).replace("#", "%23"))
    except httpx.InvalidURL as error:
        raise link.refusal(f"the path is not valid: {error}") from None


def _cause(error: Exception) -> str:
    return str(error) or type(error).__name__
