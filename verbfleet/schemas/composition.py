"""A request to compose a recipe, and its product."""

from typing import Annotated

from pydantic import Field

from verbfleet.schemas.base import MAX_DIAGNOSTICS, Document, Sha256, ToolCode
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Request
from verbfleet.schemas.proposal import Sentence
from verbfleet.schemas.recipe import Recipe

Attempts = Annotated[int, Field(ge=1, le=6)]


class ComposeRequest(Request):
    goal: str | JsonObject
    """What the recipe must produce from which inputs: text, a brief, or the pin of one."""
    example_inputs: str | JsonObject | None = None
    """Values or uploaded files by name, or the pin of such a map. Each draft is tried on their head."""
    draft: str | JsonObject | None = None
    """A first recipe, its pin, or `{"nodes_missing": [...]}`. Unset, the model drafts or the job waits."""
    max_compiles: Attempts = 4
    """How many drafts are tried before the job gives up."""


class Lack(Document):
    nodes_missing: Annotated[list[Sentence], Field(max_length=10)] = Field(default_factory=list)
    """Each capability that the goal needs and no node has."""


class CompileVerdict(Document):
    valid: bool
    attempts: Attempts
    plan_sha256: Sha256 | None
    error_code: Annotated[str, Field(max_length=80)] | None
    error_detail: Annotated[str, Field(max_length=1000)] | None
    diagnostics: Annotated[list[JsonObject], Field(max_length=MAX_DIAGNOSTICS)]


class RecipeCandidate(Lack):
    goal_summary: Annotated[str, Field(min_length=1, max_length=600)]
    recipe: Recipe
    tool_code: ToolCode
    compile: CompileVerdict
