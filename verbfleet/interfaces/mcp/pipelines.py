"""Tools for published recipes, schedules and webhooks. Changes need the owner's role."""

from typing import Literal

from verbfleet.interfaces.client.transport import Transport
from verbfleet.interfaces.mcp.base import Tool
from verbfleet.schemas.base import Document, Ref
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.schedules import Backfill, NewSchedule


class ListRecipes(Tool):
    """The published recipes and saved drafts. Wherever a recipe is asked for, a published one's name or
    `name@version` will do.
    """

    tool_name = "list-recipes"

    name: Ref | None = None
    """Show this recipe in full, with its versions."""

    def call(self, transport: Transport) -> JsonObject:
        library = transport.pipelines.library
        if self.name is None:
            return {
                "recipes": list(map(_brief, library.recipes())),
                "drafts": list(map(_brief, library.drafts())),
            }
        found = library.recipe(self.name)
        return {"document": found.document, "versions": list(map(_brief, library.versions(found.name)))}


class PublishRecipe(Tool):
    """Make a recipe what its recipe_id stands for, for every caller and schedule of the scope."""

    tool_name = "publish-recipe"
    read_only = False

    recipe: JsonObject | Ref
    """A recipe, or `name@version` to roll back to."""

    def call(self, transport: Transport) -> JsonObject:
        library = transport.pipelines.library
        if not isinstance(self.recipe, str):
            return _brief(library.publish(self.recipe))
        return _brief(library.rollback(library.recipe(self.recipe).reference))


class AddSchedule(Tool, NewSchedule):
    """Have a verb's request sent at set times, such as a published recipe run on a connection's data."""

    tool_name = "add-schedule"
    read_only = False

    replace: bool = False
    """Replace a different schedule of this name."""

    def call(self, transport: Transport) -> JsonObject:
        given = self.model_dump(exclude={"replace"})
        return _brief(transport.pipelines.schedules.add(given, replace=self.replace), "request")


class ListSchedules(Tool):
    """The schedules, and the webhooks that are told when a job ends."""

    tool_name = "list-schedules"

    name: Ref | None = None
    """Show this schedule in full, with its latest ticks and their jobs."""

    def call(self, transport: Transport) -> JsonObject:
        schedules = transport.pipelines.schedules
        if self.name is not None:
            return _brief(schedules.get(self.name)) | {"ticks": list(map(_brief, schedules.ticks(self.name)))}
        return {
            "schedules": [_brief(schedule, "request") for schedule in schedules.all()],
            "webhooks": [_brief(webhook, "url") for webhook in transport.pipelines.webhooks.all()],
        }


class ControlSchedule(Tool, Backfill):
    """Pause, resume or remove a schedule, or backfill its ticks from `start` to `end`."""

    tool_name = "control-schedule"
    read_only = False

    name: Ref
    action: Literal["pause", "resume", "backfill", "remove"]

    def call(self, transport: Transport) -> JsonObject:
        schedules = transport.pipelines.schedules
        if self.action == "backfill":
            return _brief(schedules.backfill(self.name, self.model_dump(exclude={"name", "action"})))
        change = {"pause": schedules.pause, "resume": schedules.resume, "remove": schedules.remove}
        return _brief(change[self.action](self.name), "request")


class SetWebhook(Tool):
    """Have an address told whenever a job of the scope ends or asks. The secret is shown only this once."""

    tool_name = "set-webhook"
    read_only = False

    name: Ref
    url: str | None
    """Null removes the webhook."""

    def call(self, transport: Transport) -> JsonObject:
        webhooks = transport.pipelines.webhooks
        return _brief(webhooks.remove(self.name) if self.url is None else webhooks.add(self.model_dump()))


def _brief(document: Document, *without: str) -> JsonObject:
    return {
        key: value for key, value in document.to_json().items() if value is not None and key not in without
    }
