"""Sends events to webhooks and to the OpenLineage endpoint, at least once. Every worker does.

Each receiver has threads of its own, which hold neither a slot nor a database connection while they wait.
"""

import hashlib
import logging
import ssl
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache, partial

import httpx
from standardwebhooks.webhooks import Webhook as Signer

from verbfleet.connectors.checked_http import post_within
from verbfleet.connectors.hosts import AllowedHosts, HostNotAllowed
from verbfleet.errors import Unavailable
from verbfleet.jobs.logs import fields, whereabouts
from verbfleet.jobs.pipelines.lineage import LineageEndpoint
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject, compact
from verbfleet.settings import Settings
from verbfleet.store.database.connection import Row
from verbfleet.store.database.tables.webhooks import LINEAGE
from verbfleet.store.store import Store

TIMEOUT_SECONDS = 10.0
"""For a whole try, however slowly the receiver answers."""
FIRST_RETRY_SECONDS = 3.0
BACK_OFF = 1.5
MAX_RETRY_SECONDS = 3600
THREADS_PER_RECEIVER = 4

Send = Callable[[Row], str | None]
"""Tries one delivery, and gives what went wrong."""

log = logging.getLogger(__name__)


class Deliverer:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._allowed = AllowedHosts.parse(settings.allowed_hosts)
        self._lineage = LineageEndpoint(store, settings) if settings.openlineage_url else None
        self._threads: dict[str, list[threading.Thread]] = {}

    def deliver(self) -> None:
        """Start sending what is due, and return at once."""
        alive = {target: [t for t in threads if t.is_alive()] for target, threads in self._threads.items()}
        self._threads = {target: threads for target, threads in alive.items() if threads}
        for target, due in self._store.deliveries.due().items():
            if send := self._sender_for(target):
                threads = self._threads.setdefault(target, [])
                for _ in range(min(due, THREADS_PER_RECEIVER - len(threads))):
                    threads.append(threading.Thread(target=self._drain, args=(target, send), daemon=True))
                    threads[-1].start()

    def join(self) -> None:
        for threads in self._threads.values():
            for thread in threads:
                thread.join()

    def _sender_for(self, target: str) -> Send | None:
        if target == LINEAGE:
            return partial(self._to_lineage, self._lineage) if self._lineage else None
        if webhook := self._store.webhooks.get(target):
            return partial(self._to_webhook, webhook)
        self._store.webhooks.remove(target)  # A job ended just as the webhook was removed.
        return None

    def _drain(self, target: str, send: Send) -> None:
        """It stops at a failure, so a receiver that is down costs only a few tries a second."""
        deliveries = self._store.deliveries
        try:
            while delivery := deliveries.take(target, 2 * TIMEOUT_SECONDS + FIRST_RETRY_SECONDS):
                if (error := _tried(send, delivery)) is None:
                    deliveries.mark_delivered(delivery)
                    continue
                given_up = deliveries.mark_failed(delivery, error, retry_seconds(delivery.tries))
                if given_up or delivery.tries == 1:
                    about = fields(scope=delivery.scope, job_id=delivery.job_id, target=target, error=error)
                    log.warning("a delivery was given up" if given_up else "a delivery failed", extra=about)
                return
        except Unavailable as error:
            log.warning(error.message)

    def _to_webhook(self, webhook: Row, delivery: Row) -> str | None:
        body, now = compact(self._payload(delivery)).decode(), datetime.now(UTC)
        headers = {
            "webhook-id": message_id(delivery),
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Signer(webhook.secret).sign(message_id(delivery), now, body),
        }
        return _post(self._allowed, webhook.url, headers, body)

    def _to_lineage(self, endpoint: LineageEndpoint, delivery: Row) -> str | None:
        bodies = endpoint.events_of(delivery.job_id)
        errors = (_post(endpoint.allowed, endpoint.url, endpoint.headers, body) for body in bodies)
        return next(filter(None, errors), None)

    def _payload(self, delivery: Row) -> JsonObject:
        data = {"scope": delivery.scope}
        if event := delivery.job_id and self._store.deliveries.event_of(delivery):
            data |= {
                name: event._mapping[name] for name in ("job_id", "parent_id", "verb", "state", "outcome")
            }
            if event.kind == "asks":
                data["question_id"] = event.id.removesuffix(":asks")
        happened = datetime.fromtimestamp(delivery.created_at, UTC)
        return {"type": type_of(delivery), "timestamp": happened.isoformat(), "data": data}


def retry_seconds(tries: int) -> float:
    return min(FIRST_RETRY_SECONDS * BACK_OFF ** min(tries - 1, 100), MAX_RETRY_SECONDS)


def message_id(delivery: Row) -> str:
    """The specification allows no dot in it, and a job's id may have one."""
    return "msg_" + hashlib.sha256(delivery.event_id.encode()).hexdigest()[:32]


def type_of(delivery: Row) -> str:
    return f"{'job' if delivery.job_id else 'webhook'}.{delivery.event_id.rpartition(':')[2]}"


def _tried(send: Send, delivery: Row) -> str | None:
    try:
        return send(delivery)
    except Unavailable:
        raise
    except Exception as error:
        log.error("a delivery met a bug", extra=fields(job_id=delivery.job_id, **whereabouts(error)))
        return "verbfleet has a bug; the worker's log says where"


def _post(allowed: AllowedHosts, url: str, headers: dict[str, str], body: str) -> str | None:
    """No error quotes the reply: whoever added the webhook must not read other servers through it."""
    headers = {"Content-Type": "application/json", "User-Agent": "verbfleet", **headers}
    try:
        status = post_within(allowed, _tls(), url, headers, body.encode(), TIMEOUT_SECONDS)
    except HostNotAllowed as refusal:
        return refusal.message
    except TimeoutError:
        return f"no answer within {TIMEOUT_SECONDS:g} s"
    except httpx.ConnectError as error:
        return clip(f"cannot connect: {error}", 300)
    except (httpx.HTTPError, ssl.SSLError):
        return "the connection broke, or the answer was not HTTP"
    if httpx.codes.is_success(status):
        return None
    return f"HTTP {status}" + (", and no redirect is followed" if httpx.codes.is_redirect(status) else "")


_tls = cache(httpx.create_ssl_context)
