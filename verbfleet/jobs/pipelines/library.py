"""Publishing recipes under their names, and saving drafts."""

import json
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.engine.compiler.plan import compile_recipe
from verbfleet.errors import Conflict, Refusal
from verbfleet.jobs.pipelines.base import ScopedService, require_limit
from verbfleet.jobs.pipelines.placeholders import RECIPE_FIELDS
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject, canonical, pin_of
from verbfleet.schemas.job import Job
from verbfleet.schemas.published import (
    NAME,
    NAME_RULE,
    NewDraft,
    PublishedRecipe,
    RecipeVersion,
    SavedDraft,
    bare_recipe,
    not_found,
    parse_reference,
)
from verbfleet.schemas.recipe import Recipe
from verbfleet.store.database.jobs import job_of


@dataclass(frozen=True)
class Release:
    """A recipe that has passed the checks for publishing."""

    recipe: Recipe
    body: bytes
    text: str
    """Its document as it is stored."""


class Library(ScopedService):
    def publish(self, document: Any) -> RecipeVersion:
        """Publishing what is live already changes nothing."""
        self._require("owner", "publishing a recipe")
        release = self.check(document)
        self._fleet.intake.keep_named(self._scope, release.text)
        with self._store.database.transaction() as connection:
            reference = self.add(connection, release)
        return self._version(reference)

    def recipes(self) -> list[RecipeVersion]:
        """The live version of each name."""
        return self._store.published.live(self._scope)

    def versions(self, name: str) -> list[RecipeVersion]:
        """Newest first."""
        if NAME.fullmatch(name) and (found := self._store.published.versions(self._scope, name)):
            return found
        raise not_found("published recipe", name, (each.name for each in self.recipes()))

    def recipe(self, reference: str) -> PublishedRecipe:
        if found := self._store.published.find(self._scope, reference):
            return found
        raise self._store.published.why_missing(self._scope, reference) or not_found(
            "published recipe", reference, (each.name for each in self.recipes())
        )

    def runs(self, name: str, limit: int = 20) -> list[Job]:
        """The newest jobs that named any version."""
        ids = self._store.published.run_ids(self._scope, self.versions(name)[0].name, require_limit(limit))
        return [job_of(row) for row in self._store.jobs.rows(ids) if row]

    def rollback(self, reference: str) -> RecipeVersion:
        """Make this version live. A name alone means the version before its live one."""
        self._require("owner", "rolling a recipe back")
        found = self.recipe(reference)
        version = found.version if "@" in reference else found.version - 1
        if version == 0:
            raise Conflict(f"{found.reference} is live, and is the first version")
        self._store.published.make_live(self._scope, found.name, version)
        return self._version(f"{found.name}@{version}")

    def unpublish(self, name: str) -> RecipeVersion:
        """The name alone then stands for nothing. Its versions stay, for whoever names one."""
        self._require("owner", "unpublishing a recipe")
        if "@" in name and parse_reference(name):
            raise Refusal(f"a version is never removed; to withdraw the name, give {name.partition('@')[0]}")
        found = self.recipe(name)
        if users := self.schedules_by_recipe(live_only=True).get(name):
            raise Conflict(
                f"{name} is run by the schedule {' and '.join(users)}; change or remove that first"
            )
        self._store.published.make_live(self._scope, name, None)
        return self._version(found.reference)

    def schedules_by_recipe(self, *, live_only: bool = False) -> dict[str, list[str]]:
        """The names of the schedules that run each recipe, in any version or by its name alone."""
        found: dict[str, list[str]] = {}
        for row in self._store.schedules.all(self._scope):
            named = (
                each
                for each in map(json.loads(row.definition)["request"].get, RECIPE_FIELDS)
                if isinstance(each, str)
            )
            for name in {each if live_only else each.partition("@")[0] for each in named}:
                found.setdefault(name, []).append(row.name)
        return found

    def check(self, document: Any) -> Release:
        """The recipe must compile with the scope's nodes, and its id must be free as a name."""
        self._fleet.intake.encode(document, "the recipe")
        recipe = Recipe.read(bare_recipe(document))
        name = recipe.recipe_id
        if not NAME.fullmatch(name):
            raise Refusal(f"a published recipe's name is its recipe_id: {NAME_RULE}, unlike {name!r}")
        if name.lower().endswith((".json", ".yaml", ".yml", ".sql")):
            raise Refusal(f"{name} would be taken for a file's name; give the recipe another recipe_id")
        if name in bundled_recipes() or ("." in name and name in self._fleet.verbs.recipes()):
            raise Conflict(f"{name} is the id of a bundled or a pack's recipe; give yours another recipe_id")
        compile_recipe(recipe, self._catalog())
        body = canonical(recipe.to_json())
        kept: JsonObject = json.loads(body)
        if samples := document.get("sample_inputs"):
            kept = {"recipe": kept, "sample_inputs": samples}
        return Release(recipe, body, self._fleet.intake.encode(kept, "the recipe"))

    def add(self, connection: Connection, release: Release) -> str:
        """Gives its `name@version`."""
        name, pin = release.recipe.recipe_id, pin_of(release.body)
        self._store.nouns.put_within(connection, self._scope, {pin: release.body})
        about = {"title": _printable(release.recipe.title), "pin": pin, "actor": self._sender.actor}
        return f"{name}@{self._store.published.add(connection, self._scope, name, release.text, **about)}"

    def drafts(self) -> list[SavedDraft]:
        return self._store.drafts.all(self._scope)

    def save_draft(self, given: Any) -> SavedDraft:
        """It replaces a draft of the same name."""
        draft = NewDraft.parse(given, "the draft")
        body = self._fleet.intake.encode(draft.document, "the draft", canonical)
        self._fleet.intake.keep_named(self._scope, body)
        title = bare_recipe(draft.document).get("title")
        title = _printable(title) if isinstance(title, str) and title.strip() else draft.name
        pin = self._store.nouns.put(self._scope, body.encode())
        return self._store.drafts.save(self._scope, draft.name, title, pin, self._sender.actor)

    def remove_draft(self, name: str) -> SavedDraft:
        if NAME.fullmatch(name) and (removed := self._store.drafts.remove(self._scope, name)):
            return removed
        raise not_found("draft", name, (draft.name for draft in self.drafts()))

    def _version(self, reference: str) -> RecipeVersion:
        return RecipeVersion(**self.recipe(reference).model_dump(exclude={"document"}))


def _printable(title: str) -> str:
    """PostgreSQL's text cannot hold a NUL."""
    return clip(title.replace("\0", " "), 200)
