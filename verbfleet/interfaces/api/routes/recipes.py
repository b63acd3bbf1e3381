"""Published recipes and saved drafts."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.concurrency import run_in_threadpool

from verbfleet.interfaces.api.dependencies import Limited, Service, json_of
from verbfleet.interfaces.api.openapi import takes
from verbfleet.schemas.job import Job
from verbfleet.schemas.published import NewDraft, PublishedRecipe, RecipeVersion, SavedDraft

router = APIRouter(prefix="/v1", tags=["recipes"])


@router.get("/recipes")
def list_recipes(service: Service) -> list[RecipeVersion]:
    """The live version of each published recipe."""
    return service.pipelines.library.recipes()


@router.post("/recipes", openapi_extra=takes({"type": "object"}))
async def publish_recipe(request: Request, service: Service) -> RecipeVersion:
    """Make the recipe the live version of the name that is its `recipe_id`. For owners."""
    return await run_in_threadpool(service.pipelines.library.publish, await json_of(request))


@router.get("/recipes/{recipe}")
def get_recipe(recipe: str, service: Service) -> PublishedRecipe:
    """By `name` or `name@version`."""
    return service.pipelines.library.recipe(recipe)


@router.get("/recipes/{recipe}/versions")
def list_versions(recipe: str, service: Service) -> list[RecipeVersion]:
    """Newest first."""
    return service.pipelines.library.versions(recipe)


@router.get("/recipes/{recipe}/runs")
def list_runs(recipe: str, service: Service, query: Annotated[Limited, Query()]) -> list[Job]:
    """The newest jobs that named any of its versions."""
    return service.pipelines.library.runs(recipe, query.limit)


@router.post("/recipes/{recipe}/rollback")
def roll_back_recipe(recipe: str, service: Service) -> RecipeVersion:
    """Make `name@version` live. A name alone goes back by one version. For owners."""
    return service.pipelines.library.rollback(recipe)


@router.delete("/recipes/{recipe}")
def unpublish_recipe(recipe: str, service: Service) -> RecipeVersion:
    """Leave the name with no live version. Its versions stay. For owners."""
    return service.pipelines.library.unpublish(recipe)


@router.get("/drafts")
def list_drafts(service: Service) -> list[SavedDraft]:
    """Each one's `pin` names the noun that holds it."""
    return service.pipelines.library.drafts()


@router.post("/drafts", openapi_extra=takes(NewDraft.model_json_schema()))
async def save_draft(request: Request, service: Service) -> SavedDraft:
    """Keep an unfinished recipe under a name, in place of any draft that has it."""
    return await run_in_threadpool(service.pipelines.library.save_draft, await json_of(request))


@router.delete("/drafts/{draft}")
def remove_draft(draft: str, service: Service) -> SavedDraft:
    return service.pipelines.library.remove_draft(draft)
