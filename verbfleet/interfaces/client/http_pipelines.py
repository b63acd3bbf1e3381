"""Published recipes, schedules and webhooks through the HTTP API."""

from collections.abc import Callable
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel

from verbfleet.schemas.job import Job
from verbfleet.schemas.published import PublishedRecipe, RecipeVersion, SavedDraft
from verbfleet.schemas.schedules import Backfilled, Change, Schedule, Tick
from verbfleet.schemas.webhooks import Delivery, Webhook, WebhookWithSecret

M = TypeVar("M", bound=BaseModel)


class _Routes:
    def __init__(self, call: Callable[..., httpx.Response], encode: Callable[[Any, str], bytes]) -> None:
        self._call = call
        self._encode = encode

    def _list(self, model: type[M], *path: str, **params: Any) -> list[M]:
        return list(map(model.model_validate, self._call("GET", *path, params=params).json()))

    def _get(self, model: type[M], *path: str) -> M:
        return model.model_validate_json(self._call("GET", *path).content)

    def _post(self, model: type[M], *path: str, body: Any = None, **params: Any) -> M:
        content = self._encode(body, "the request")
        return model.model_validate(
            self._call("POST", *path, content=content, params=params, resend=False).json()
        )

    def _delete(self, model: type[M], *path: str) -> M:
        return model.model_validate_json(self._call("DELETE", *path, resend=False).content)


class HttpLibrary(_Routes):
    def publish(self, document: Any) -> RecipeVersion:
        return self._post(RecipeVersion, "recipes", body=document)

    def recipes(self) -> list[RecipeVersion]:
        return self._list(RecipeVersion, "recipes")

    def versions(self, name: str) -> list[RecipeVersion]:
        return self._list(RecipeVersion, "recipes", name, "versions")

    def recipe(self, reference: str) -> PublishedRecipe:
        return self._get(PublishedRecipe, "recipes", reference)

    def runs(self, name: str, limit: int = 20) -> list[Job]:
        return self._list(Job, "recipes", name, "runs", limit=limit)

    def rollback(self, reference: str) -> RecipeVersion:
        return self._post(RecipeVersion, "recipes", reference, "rollback")

    def unpublish(self, name: str) -> RecipeVersion:
        return self._delete(RecipeVersion, "recipes", name)

    def drafts(self) -> list[SavedDraft]:
        return self._list(SavedDraft, "drafts")

    def save_draft(self, given: Any) -> SavedDraft:
        return self._post(SavedDraft, "drafts", body=given)

    def remove_draft(self, name: str) -> SavedDraft:
        return self._delete(SavedDraft, "drafts", name)


class HttpSchedules(_Routes):
    def add(self, given: Any, *, replace: bool = False) -> Schedule:
        return self._post(Schedule, "schedules", body=given, replace=replace)

    def all(self) -> list[Schedule]:
        return self._list(Schedule, "schedules")

    def get(self, name: str) -> Schedule:
        return self._get(Schedule, "schedules", name)

    def ticks(self, name: str, limit: int = 20) -> list[Tick]:
        return self._list(Tick, "schedules", name, "ticks", limit=limit)

    def pause(self, name: str) -> Schedule:
        return self._post(Schedule, "schedules", name, "pause")

    def resume(self, name: str) -> Schedule:
        return self._post(Schedule, "schedules", name, "resume")

    def backfill(self, name: str, given: Any) -> Backfilled:
        return self._post(Backfilled, "schedules", name, "backfill", body=given)

    def remove(self, name: str) -> Schedule:
        return self._delete(Schedule, "schedules", name)


class HttpWebhooks(_Routes):
    def add(self, given: Any) -> WebhookWithSecret:
        return self._post(WebhookWithSecret, "webhooks", body=given)

    def all(self) -> list[Webhook]:
        return self._list(Webhook, "webhooks")

    def get(self, name: str) -> Webhook:
        return self._get(Webhook, "webhooks", name)

    def deliveries(self, name: str, limit: int = 20) -> list[Delivery]:
        return self._list(Delivery, "webhooks", name, "deliveries", limit=limit)

    def test(self, name: str) -> Delivery:
        return self._post(Delivery, "webhooks", name, "test")

    def resend(self, name: str) -> Webhook:
        return self._post(Webhook, "webhooks", name, "resend")

    def remove(self, name: str) -> Webhook:
        return self._delete(Webhook, "webhooks", name)


class HttpPipelines(_Routes):
    def __init__(self, call: Callable[..., httpx.Response], encode: Callable[[Any, str], bytes]) -> None:
        super().__init__(call, encode)
        self.library = HttpLibrary(call, encode)
        self.schedules = HttpSchedules(call, encode)
        self.webhooks = HttpWebhooks(call, encode)

    def apply(self, given: Any) -> list[Change]:
        reply = self._call("POST", "apply", content=self._encode(given, "the folder"))
        return list(map(Change.model_validate, reply.json()))
