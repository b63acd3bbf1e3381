"""A Redis URL, parsed once, so that Celery and verbfleet's own client reach the same server and database."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from verbfleet.errors import Misconfigured

DEFAULT_PORTS = {"redis": 6379, "rediss": 6379, "sentinel": 26379}
SOCKET_SCHEMES = ("unix", "redis+socket")
_FORMS = (
    "redis://[USER:PASSWORD@]HOST:6379/0, rediss:// for TLS, unix:///PATH?db=0, "
    "or sentinel://HOST:26379;sentinel://HOST:26379/0?master_name=NAME"
)


class _Options(BaseModel):
    """The URL's query. Apart from Sentinel's, the names are those of redis-py."""

    model_config = ConfigDict(extra="forbid")

    db: int = Field(default=0, ge=0)
    username: str | None = None
    password: str | None = None
    client_name: str | None = None
    socket_timeout: float | None = Field(default=None, gt=0)
    socket_connect_timeout: float | None = Field(default=None, gt=0)
    socket_keepalive: bool | None = None
    health_check_interval: int | None = None
    master_name: str | None = None
    sentinel_password: str | None = None
    ssl: bool = False
    ssl_cert_reqs: str = Field(default="required", pattern="^(required|optional|none)$")
    ssl_check_hostname: bool = True
    ssl_ca_certs: str | None = None
    ssl_ca_path: str | None = None
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None
    ssl_password: str | None = None

    @field_validator("ssl_cert_reqs", mode="before")
    @classmethod
    def _without_celerys_prefix(cls, value: str) -> str:
        return value.lower().removeprefix("cert_")


@dataclass(frozen=True)
class RedisUrl:
    location: str
    """The URL without its credentials and options, for messages."""
    hosts: tuple[tuple[str, int], ...]
    """The server, or the Sentinels. Empty for a Unix socket."""
    socket_path: str | None
    options: _Options = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "RedisUrl":
        try:
            parts = [urlsplit(each) for each in re.split(r";(?=sentinel://)", url)]
            scheme = parts[0].scheme
            on_socket = scheme in SOCKET_SCHEMES
            default_port = 0 if on_socket else DEFAULT_PORTS[scheme]
            hosts = tuple((part.hostname or "localhost", part.port or default_port) for part in parts)
        except (KeyError, ValueError):
            raise Misconfigured(f"a Redis URL must look like {_FORMS}") from None
        given = [("ssl", "true")] if scheme == "rediss" else []
        for part in parts:
            named = {"username": part.username, "password": part.password}
            named["db"] = None if on_socket else part.path.strip("/")
            given += [(name, unquote(value)) for name, value in named.items() if value]
            given += [("db" if name == "virtual_host" else name, v) for name, v in parse_qsl(part.query)]
        options = _options(given, scheme)
        if on_socket:
            path = unquote(parts[0].path)
            return cls(f"unix://{path}?db={options.db}", (), path, options)
        location = ";".join(f"{scheme}://{_netloc(*host)}" for host in hosts)
        return cls(f"{location}/{options.db}", hosts, None, options)

    @property
    def tls(self) -> dict[str, Any]:
        """redis-py's `ssl_*` arguments. Empty without TLS."""
        options = self.options
        if not options.ssl:
            return {}
        found = {name: value for name, value in options if name.startswith("ssl_") and value is not None}
        return found | {"ssl_check_hostname": options.ssl_check_hostname and options.ssl_cert_reqs != "none"}

    @property
    def tuning(self) -> dict[str, Any]:
        """The options that redis-py and kombu both take under the same names."""
        names = ("socket_", "client_name", "health_check_interval")
        return {name: value for name, value in self.options if name.startswith(names) and value is not None}

    def sentinel_arguments(self, timeout: float) -> dict[str, Any]:
        timeouts = {"socket_timeout": timeout, "socket_connect_timeout": timeout}
        return {"password": self.options.sentinel_password, "ssl": self.options.ssl, **self.tls, **timeouts}

    def for_celery(self) -> str:
        """In the one spelling that kombu reads correctly. The other options go in Celery's settings."""
        options = self.options
        user, password = (quote(text or "", safe="") for text in (options.username, options.password))
        credentials = f"{user}:{password}@" if user or password else ""
        if self.socket_path is not None:
            return f"redis+socket://{credentials}{quote(self.socket_path)}?virtual_host={options.db}"
        scheme = "sentinel" if options.master_name else "redis"
        return ";".join(f"{scheme}://{credentials}{_netloc(*host)}/{options.db}" for host in self.hosts)


def _options(given: list[tuple[str, str]], scheme: str) -> _Options:
    values = dict(given)
    for name, value in given:
        if values[name] != value:
            raise Misconfigured(f"the Redis URL gives two different values for {name}")
    try:
        options = _Options.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        known = f"there are {', '.join(_Options.model_fields)}"
        why = f"there is no such option; {known}" if first["type"] == "extra_forbidden" else first["msg"]
        raise Misconfigured(f"the Redis URL's {first['loc'][0]}: {why}") from None
    if (scheme == "sentinel") != bool(options.master_name):
        raise Misconfigured("a sentinel:// URL, and no other, needs ?master_name=NAME")
    if any(name.startswith("ssl") for name in values) and (scheme in SOCKET_SCHEMES or not options.ssl):
        raise Misconfigured("the Redis URL has TLS options, which need rediss:// (for Sentinel, ?ssl=true)")
    return options


def _netloc(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
