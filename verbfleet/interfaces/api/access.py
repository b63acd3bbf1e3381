"""Who is calling, and what their role lets them do."""

import ipaddress
import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from pydantic import Field
from starlette.requests import HTTPConnection

from verbfleet.errors import Forbidden, Unavailable
from verbfleet.jobs.fleet import Fleet
from verbfleet.jobs.intake import Sender
from verbfleet.jobs.service import JobService
from verbfleet.schemas.base import Document
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.contract import Contract
from verbfleet.schemas.job import DEFAULT_QUEUE, ROLES, Erased, Job, Meta, Role
from verbfleet.store.database.tokens import Token, Tokens

ACTOR_HEADER = "Verbfleet-Actor"

_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_HOST = re.compile(r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>[^:]+))(?::\d+)?")


class Unauthenticated(Forbidden):
    code = "unauthenticated"


class QueueFull(Unavailable):
    code = "queue_full"


class Caller(Document):
    name: str | None
    """The token's name. On a server that has no tokens, whatever the caller says."""
    scope: str
    role: Role
    queues: list[str] | None = Field(default=None, exclude_if=lambda value: value is None)
    """Those that it may use, or null for any."""

    @classmethod
    def holding(cls, token: Token) -> "Caller":
        return cls(name=token.name, scope=token.scope, role=token.role, queues=token.queues)

    def may(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def require(self, role: Role, doing: str) -> None:
        if not self.may(role):
            raise Forbidden(f"{doing} needs the role {role}, and this token has {self.role}")


class Authenticator:
    """Turns a token, or the lack of one, into a caller. Its methods read the database."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self._tokens = Tokens(fleet.store.database)
        self._admissions: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self.known_to_need_tokens = False

    def needs_tokens(self) -> bool:
        """True for good once a token has been created, even if all are revoked."""
        if not self.known_to_need_tokens and self._tokens.ever_created():
            self.known_to_need_tokens = True
        return self.known_to_need_tokens

    def authenticate(self, secret: str | None, connection: HTTPConnection) -> Caller:
        if secret is not None:
            if (token := self._tokens.find(secret)) is None:
                raise Unauthenticated("the token is unknown or revoked")
            return Caller.holding(token)
        if self.needs_tokens():
            raise Unauthenticated("send a token as `Authorization: Bearer ...`, or set VERBFLEET_TOKEN")
        require_local(connection)
        name = unquote(connection.headers.get(ACTOR_HEADER, "")) or None
        Meta.parse({"actor": name}, f"the {ACTOR_HEADER} header")
        return Caller(name=name, scope=self.fleet.settings.scope, role="owner")

    def service(self, caller: Caller, traceparent: str | None = None) -> "CallerService":
        return CallerService(self.fleet, caller, self._admissions[caller.scope], traceparent)


class CallerService(JobService):
    """A service that holds its caller to their role, and their scope to its cap on queued jobs."""

    def __init__(
        self, fleet: Fleet, caller: Caller, admission: threading.Lock, traceparent: str | None
    ) -> None:
        queue = caller.queues[0] if caller.queues else DEFAULT_QUEUE
        sender = Sender(caller.scope, caller.name, queue, False, caller.queues, traceparent=traceparent)
        super().__init__(fleet, sender)
        self.caller = caller
        self._admission = admission

    def submit(self, verb: str, request: JsonObject, *, catalog_seq: int | None = None) -> Job:
        self.caller.require(self._fleet.verbs.role_for(verb, request), f"this {verb} request")
        meta = request.get("meta")
        self._sender.require_allowed(meta.get("queue") if isinstance(meta, dict) else None)
        with self._room(meta.get("idempotency_key") if isinstance(meta, dict) else None):
            return super().submit(verb, request, catalog_seq=catalog_seq)

    def retry(self, job_id: str) -> Job:
        job = self.job(job_id)
        self._sender.require_allowed(job.queue)
        verb = job.verb
        self.caller.require(
            self._fleet.verbs.role_for(verb, self.request(job_id)), f"retrying this {verb} job"
        )
        with self._room():
            return super().retry(job_id)

    def adopt(self, review_pin: str) -> Contract:
        self.caller.require("owner", "adopting a node")
        return super().adopt(review_pin)

    def quarantine(self, node_id: str) -> Contract:
        self.caller.require("owner", "quarantining a node")
        return super().quarantine(node_id)

    def erase(self, job_id: str) -> Erased:
        self.caller.require("owner", "erasing a job")
        return super().erase(job_id)

    def erase_scope(self, scope: str) -> Erased:
        self.caller.require("owner", "erasing a scope")
        return super().erase_scope(scope)

    def _require_role(self, role: Role, doing: str) -> None:
        self.caller.require(role, doing)

    @contextmanager
    def _room(self, key: object = None) -> Iterator[None]:
        cap = self._fleet.settings.max_queued_jobs
        with self._admission:
            if self.count_queued() >= cap and not self._repeats_a_request(key):
                raise QueueFull(
                    f"scope {self.scope!r} has {cap:,} jobs queued, which is its limit "
                    "(VERBFLEET_MAX_QUEUED_JOBS); send the request again once some have started"
                )
            yield

    def _repeats_a_request(self, key: object) -> bool:
        return isinstance(key, str) and "\0" not in key and bool(self._store.jobs.with_key(self.scope, key))


def require_local(connection: HTTPConnection) -> None:
    """What a server that has no tokens asks of every request."""
    if not is_local(connection):
        raise Forbidden(
            "this server has no tokens yet, so it serves only direct requests to localhost; "
            "make one with `verbfleet token create`",
            code="loopback_only",
        )


def is_local(connection: HTTPConnection) -> bool:
    """A web page can point its own name at 127.0.0.1, and a proxy makes every caller a local one."""
    return (
        connection.client is not None
        and is_loopback(connection.client.host)
        and is_loopback(host_of(connection))
        and not any(header in connection.headers for header in _PROXY_HEADERS)
    )


def host_of(connection: HTTPConnection) -> str:
    found = _HOST.fullmatch(connection.headers.get("host", "").lower())
    return (found["v6"] or found["name"]) if found else ""


def is_loopback(host: str) -> bool:
    address = address_of(host)
    return host == "localhost" or (address is not None and address.is_loopback)


def address_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return None
