"""Adding and inspecting a scope's webhooks. `delivery.py` sends to them."""

import base64
import secrets
import socket
from datetime import UTC, datetime
from typing import Any

import httpx

from verbfleet.connectors.hosts import AllowedHosts, endpoint
from verbfleet.errors import Conflict, Forbidden, Refusal, TooLarge
from verbfleet.jobs.pipelines.base import ScopedService, require_limit
from verbfleet.jobs.pipelines.delivery import message_id, type_of
from verbfleet.schemas.published import not_found
from verbfleet.schemas.webhooks import Delivery, NewWebhook, Webhook, WebhookWithSecret
from verbfleet.store.database.connection import Row

MAX_WEBHOOKS = 20
"""In one scope. Each adds a row to the transaction that ends a job."""


class Webhooks(ScopedService):
    def add(self, given: Any) -> WebhookWithSecret:
        self._require("owner", "adding a webhook")
        new = NewWebhook.parse(given, "the webhook")
        self._check(new.url)
        if len(self._store.webhooks.all(self._scope)) >= MAX_WEBHOOKS:
            raise TooLarge(f"a scope has at most {MAX_WEBHOOKS} webhooks; remove one first")
        secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
        row = self._store.webhooks.add(self._scope, new.name, new.url, secret, self._sender.actor)
        if row is None:
            raise Conflict(f"there is a webhook called {new.name!r}; remove it, or choose another name")
        return WebhookWithSecret(**dict(self._described(row)), secret=secret)

    def all(self) -> list[Webhook]:
        return list(map(self._described, self._store.webhooks.all(self._scope)))

    def get(self, name: str) -> Webhook:
        return self._described(self._row(name))

    def deliveries(self, name: str, limit: int = 20) -> list[Delivery]:
        """Newest first."""
        return list(map(_delivery, self._store.deliveries.latest(self._row(name).id, require_limit(limit))))

    def test(self, name: str) -> Delivery:
        """Have a worker send it an event that is about no job."""
        self._require("owner", "testing a webhook")
        return _delivery(self._store.deliveries.add_test(self._row(name).id, self._scope))

    def resend(self, name: str) -> Webhook:
        """Try again, now, every delivery that has failed so far."""
        self._require("owner", "resending to a webhook")
        self._store.deliveries.resend((row := self._row(name)).id)
        return self._described(row)

    def remove(self, name: str) -> Webhook:
        self._require("owner", "removing a webhook")
        found = self._described(row := self._row(name))
        self._store.webhooks.remove(row.id)
        return found

    def _check(self, url: str) -> None:
        """Every try is checked again, so a name that does not resolve yet can be let through."""
        host, port, plain = endpoint(url)
        if httpx.URL(url).userinfo:
            raise Refusal(
                "a webhook's URL holds no user or password: its signature is what the receiver checks"
            )
        allowed = AllowedHosts.parse(self._fleet.settings.allowed_hosts)
        try:
            allowed.resolve(host, port, plain=plain)
        except socket.gaierror:
            allowed.check(host, port, [], plain=plain)

    def _row(self, name: str) -> Row:
        rows = {row.name: row for row in self._store.webhooks.all(self._scope)}
        if name not in rows:
            raise not_found("webhook", name, rows)
        return rows[name]

    def _described(self, row: Row) -> Webhook:
        pending, failed = self._store.deliveries.counts(row.id)
        return Webhook(
            name=row.name,
            url=self._shown(row.url),
            added_by=row.actor,
            added_at=datetime.fromtimestamp(row.created_at, UTC),
            pending=pending,
            failed=failed,
            last_delivery=next(map(_delivery, self._store.deliveries.latest(row.id, 1)), None),
        )

    def _shown(self, url: str) -> str:
        try:
            self._require("owner", "seeing a webhook's path")
        except Forbidden:
            return f"{httpx.URL(url).scheme}://{httpx.URL(url).netloc.decode()}/…"
        return url


def _delivery(row: Row) -> Delivery:
    return Delivery(
        id=message_id(row),
        type=type_of(row),
        job_id=row.job_id,
        state="pending" if row.due_at else "failed" if row.error else "delivered",
        tries=row.tries,
        error=row.error,
        created_at=datetime.fromtimestamp(row.created_at, UTC),
        next_try_at=row.due_at and datetime.fromtimestamp(row.due_at, UTC),
    )
