"""What a job is about, in a few words."""

import json
from typing import Any

from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import is_pin
from verbfleet.store.store import Store

NAMING_KEYS = (
    "title",
    "node_id",
    "recipe",
    "variant",
    "baseline",
    "proposal",
    "subject_ref",
    "draft",
    "revises",
    "goal",
    "need",
)
"""Where a request, or a document in it, says what it is about."""
MAX_TITLE_LENGTH = 200
MAX_DEPTH = 6


class Titles:
    """Reads each stored document once, since the children of a batch all name the same recipe."""

    def __init__(self, store: Store, scope: str) -> None:
        self._store = store
        self._scope = scope
        self._known: dict[str, str | None] = {}

    def of(self, verb: str, request: Any) -> str:
        named = as_title(self._name_in(request, MAX_DEPTH) or "")
        return named or verb.rpartition(".")[2].replace("-", " ").replace("_", " ").capitalize()

    def _name_in(self, value: Any, depth: int) -> str | None:
        if depth and isinstance(value, dict):
            return next(filter(None, (self._name_in(value.get(key), depth - 1) for key in NAMING_KEYS)), None)
        if not (depth and isinstance(value, str)):
            return None
        if value in bundled_recipes():
            return str(bundled_recipes()[value]["recipe"]["title"])
        if value not in self._known:
            self._known[value] = self._look_up(value, depth)
        return self._known[value]

    def _look_up(self, text: str, depth: int) -> str | None:
        if is_pin(text):
            body = self._store.nouns.get(self._scope, text)
            return None if body is None else self._name_in(json.loads(body), depth - 1)
        published = self._store.published.find(self._scope, text)
        return f"{published.title} ({text})" if published and published.title != text else text


def as_title(text: str) -> str:
    """One line, of a length that a list can show."""
    line = " ".join(text.lstrip()[: 4 * MAX_TITLE_LENGTH].replace("\0", " ").split())
    return clip(line, MAX_TITLE_LENGTH)
