"""The client's calls about published recipes, schedules and webhooks, and what they need of a transport."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from verbfleet.interfaces.client.manifests import read_manifests
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.documents import read_document
from verbfleet.schemas.job import Job
from verbfleet.schemas.published import PublishedRecipe, RecipeVersion, SavedDraft, bare_recipe
from verbfleet.schemas.schedules import Backfilled, Change, Missed, Overlap, Schedule, Tick
from verbfleet.schemas.webhooks import Delivery, Webhook, WebhookWithSecret
from verbfleet.settings import Settings

if TYPE_CHECKING:
    from verbfleet.interfaces.client.transport import Transport


class Library(Protocol):
    def publish(self, document: Any) -> RecipeVersion: ...
    def recipes(self) -> list[RecipeVersion]: ...
    def versions(self, name: str) -> list[RecipeVersion]: ...
    def recipe(self, reference: str) -> PublishedRecipe: ...
    def runs(self, name: str, limit: int = 20) -> list[Job]: ...
    def rollback(self, reference: str) -> RecipeVersion: ...
    def unpublish(self, name: str) -> RecipeVersion: ...
    def drafts(self) -> list[SavedDraft]: ...
    def save_draft(self, given: Any) -> SavedDraft: ...
    def remove_draft(self, name: str) -> SavedDraft: ...


class Schedules(Protocol):
    def add(self, given: Any, *, replace: bool = False) -> Schedule: ...
    def all(self) -> list[Schedule]: ...
    def get(self, name: str) -> Schedule: ...
    def ticks(self, name: str, limit: int = 20) -> list[Tick]: ...
    def pause(self, name: str) -> Schedule: ...
    def resume(self, name: str) -> Schedule: ...
    def backfill(self, name: str, given: Any) -> Backfilled: ...
    def remove(self, name: str) -> Schedule: ...


class Webhooks(Protocol):
    def add(self, given: Any) -> WebhookWithSecret: ...
    def all(self) -> list[Webhook]: ...
    def get(self, name: str) -> Webhook: ...
    def deliveries(self, name: str, limit: int = 20) -> list[Delivery]: ...
    def test(self, name: str) -> Delivery: ...
    def resend(self, name: str) -> Webhook: ...
    def remove(self, name: str) -> Webhook: ...


class Pipelines(Protocol):
    @property
    def library(self) -> Library: ...
    @property
    def schedules(self) -> Schedules: ...
    @property
    def webhooks(self) -> Webhooks: ...
    def apply(self, given: Any) -> list[Change]: ...


class PipelineCalls:
    """A part of `Client`."""

    _settings: Settings
    _transport: "Transport"

    def publish(self, recipe: str | Path | Mapping[str, Any]) -> RecipeVersion:
        """Make a recipe, or the one in a file, the live version of the name that is its `recipe_id`."""
        return self._pipelines.library.publish(self._document(recipe))

    def recipes(self, name: str | None = None) -> list[RecipeVersion]:
        """The live version of each published recipe or, with a name, all of its versions, newest first."""
        library = self._pipelines.library
        return library.recipes() if name is None else library.versions(name)

    def recipe(self, reference: str) -> PublishedRecipe:
        """By `name` or `name@version`."""
        return self._pipelines.library.recipe(reference)

    def rollback(self, reference: str) -> RecipeVersion:
        """Make `name@version` live. A name alone goes back by one version."""
        return self._pipelines.library.rollback(reference)

    def unpublish(self, name: str) -> RecipeVersion:
        return self._pipelines.library.unpublish(name)

    def save_draft(self, recipe: str | Path | Mapping[str, Any], name: str | None = None) -> SavedDraft:
        """Keep a recipe that need not compile yet, by default under its `recipe_id`."""
        document = self._document(recipe)
        if name is None and isinstance(document, dict):
            name = bare_recipe(document).get("recipe_id")
        return self._pipelines.library.save_draft({"name": name, "document": document})

    def drafts(self) -> list[SavedDraft]:
        return self._pipelines.library.drafts()

    def remove_draft(self, name: str) -> SavedDraft:
        return self._pipelines.library.remove_draft(name)

    def add_schedule(
        self,
        name: str,
        verb: str,
        request: Mapping[str, Any],
        *,
        cron: str,
        tz: str = "UTC",
        missed: Missed = "latest",
        overlap: Overlap = "wait",
        paused: bool | None = None,
        replace: bool = False,
    ) -> Schedule:
        """Have the request sent at each tick. A `Path` in it is uploaded once, now."""
        when = {"cron": cron, "tz": tz, "missed": missed, "overlap": overlap, "paused": paused}
        given = {"name": name, "verb": verb, "request": self._request_for(verb, request), **when}
        return self._pipelines.schedules.add(given, replace=replace)

    def schedules(self) -> list[Schedule]:
        return self._pipelines.schedules.all()

    def ticks(self, schedule: str, limit: int = 20) -> list[Tick]:
        """What became of a schedule's latest ticks, newest first."""
        return self._pipelines.schedules.ticks(schedule, limit)

    def pause_schedule(self, name: str) -> Schedule:
        return self._pipelines.schedules.pause(name)

    def resume_schedule(self, name: str) -> Schedule:
        return self._pipelines.schedules.resume(name)

    def backfill(
        self,
        name: str,
        start: date | str | None = None,
        end: date | str | None = None,
        *,
        rerun: bool = False,
    ) -> Backfilled:
        """Queue the ticks from `start` to `end`, both included, that have not succeeded."""
        days = {key: None if day is None else str(day) for key, day in (("start", start), ("end", end))}
        return self._pipelines.schedules.backfill(name, days | {"rerun": rerun})

    def remove_schedule(self, name: str) -> Schedule:
        return self._pipelines.schedules.remove(name)

    def apply(self, folder: str | Path, *, dry_run: bool = False, prune: bool = False) -> list[Change]:
        """Publish a folder's recipes and set its schedules: all of them, or none."""
        manifests, _ = read_manifests(Path(folder), self._settings.max_request_bytes)
        return self._pipelines.apply(manifests | {"dry_run": dry_run, "prune": prune})

    def add_webhook(self, name: str, url: str) -> WebhookWithSecret:
        """Its `secret` is never shown again."""
        return self._pipelines.webhooks.add({"name": name, "url": url})

    def webhooks(self) -> list[Webhook]:
        return self._pipelines.webhooks.all()

    def deliveries(self, webhook: str, limit: int = 20) -> list[Delivery]:
        return self._pipelines.webhooks.deliveries(webhook, limit)

    def test_webhook(self, name: str) -> Delivery:
        return self._pipelines.webhooks.test(name)

    def resend_to_webhook(self, name: str) -> Webhook:
        return self._pipelines.webhooks.resend(name)

    def remove_webhook(self, name: str) -> Webhook:
        return self._pipelines.webhooks.remove(name)

    @property
    def _pipelines(self) -> Pipelines:
        return self._transport.pipelines

    def _document(self, recipe: str | Path | Mapping[str, Any]) -> Any:
        if isinstance(recipe, Mapping):
            return dict(recipe)
        return read_document(Path(recipe), self._settings.max_request_bytes)

    def _request_for(self, verb: str, request: Mapping[str, Any]) -> JsonObject:
        raise NotImplementedError
