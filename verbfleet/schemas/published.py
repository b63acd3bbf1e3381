"""Recipes that go by a name: published versions, and saved drafts."""

import re
from collections.abc import Iterable
from datetime import datetime
from difflib import get_close_matches
from typing import Any

from verbfleet.errors import NotFound
from verbfleet.schemas.base import Document, Name, Pin, clip
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Report

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
NAME_RULE = "up to 64 letters, digits, `_`, `.` and `-`, beginning with a letter or digit"
_REFERENCE = re.compile(rf"({NAME.pattern})(?:@([0-9]{{1,9}}))?")


class RecipeVersion(Report):
    """One version of a published recipe. It never changes."""

    name: str
    version: int
    live: bool
    """Whether the name alone stands for this version."""
    title: str
    pin: Pin
    published_by: str | None
    published_at: datetime

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


class PublishedRecipe(RecipeVersion):
    document: JsonObject
    """The recipe or, if it was published with samples, `{recipe, sample_inputs}`."""


class NewDraft(Document):
    name: Name
    document: JsonObject
    """A recipe, which need not compile yet."""


class SavedDraft(Report):
    name: str
    title: str
    pin: Pin
    """The noun that holds it."""
    saved_by: str | None
    saved_at: datetime


def parse_reference(text: str) -> tuple[str, int | None] | None:
    """The name and version in `revenue` or `revenue@1`."""
    found = _REFERENCE.fullmatch(text)
    return found and (found[1], None if found[2] is None else int(found[2]))


def not_found(kind: str, name: str, names: Iterable[str]) -> NotFound:
    close = get_close_matches(name := clip(name, 130), list(names), n=1)
    return NotFound(f"there is no {kind} {name!r}" + (f"; did you mean {close[0]!r}?" if close else ""))


def bare_recipe(document: Any) -> Any:
    """A recipe may come under `recipe`, beside its samples or a draft's inputs."""
    is_wrapped = isinstance(document, dict) and isinstance(document.get("recipe"), dict)
    return document["recipe"] if is_wrapped else document
