"""One attempt's view of the nouns, blobs and jobs in its scope."""

import json
from collections.abc import Callable
from typing import Any

from verbfleet.errors import NotFound
from verbfleet.schemas.canonical import JsonObject, canonical, is_pin, pin_of
from verbfleet.settings import Settings
from verbfleet.store.blobs.store import Blobs
from verbfleet.store.store import Store

PackRecipes = Callable[[], dict[str, JsonObject]]
"""Gives every pack's recipes, by `pack.id`."""


class JobStorage:
    def __init__(
        self,
        scope: str,
        store: Store,
        blobs: Blobs,
        settings: Settings,
        recipes: PackRecipes,
        job_id: str | None = None,
    ) -> None:
        self.scope = scope
        self.blobs = blobs
        self.jobs = store.jobs
        self.settings = settings
        self.pack_recipes = recipes
        self._store = store
        self._job_id = job_id
        self._nouns = store.nouns
        self.new_nouns: dict[str, bytes] = {}
        """By pin. They are inserted in the transaction that ends the attempt, or not at all."""

    def keep(self, document: Any) -> str:
        return self.keep_bytes(canonical(document))

    def keep_bytes(self, body: bytes) -> str:
        """Keep a document that is already in canonical form."""
        pin = pin_of(body)
        self.new_nouns[pin] = body
        return pin

    def fetch(self, pin: str, what: str) -> Any:
        body = self.new_nouns.get(pin) or self._nouns.get(self.scope, pin)
        if body is None:
            raise NotFound(f"{what}: scope {self.scope!r} holds no noun {pin}", code="pin_not_found")
        return json.loads(body)

    def published(self, reference: str) -> JsonObject | None:
        """The document that `name` or `name@version` stands for, or None if the name was never published."""
        published = self._store.published
        if self._job_id is None:
            found = published.find(self.scope, reference)
        else:
            found = published.resolve_for(self._job_id, self.scope, reference)
        if found is None and (refusal := published.why_missing(self.scope, reference)):
            raise refusal
        return found.document if found else None

    def published_names(self) -> list[str]:
        return [each.name for each in self._store.published.live(self.scope)]

    def resolve(self, value: Any, what: str) -> Any:
        """A request field's document, whether it came inline or as a pin."""
        return self.fetch(value, what) if is_pin(value) else value
