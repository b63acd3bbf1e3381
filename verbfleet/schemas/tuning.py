"""The request and product of tune-recipe."""

from typing import Annotated, Any, Literal

from pydantic import Field

from verbfleet.schemas.base import Document, Pin, Sha256
from verbfleet.schemas.batch import Reason
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Request
from verbfleet.schemas.requests import InputsField, RecipeField

MAX_VARIANTS = 1000

Values = Annotated[list[Any], Field(min_length=1, max_length=MAX_VARIANTS)]


class TuneRequest(Request):
    baseline: RecipeField
    inputs: InputsField = None
    """The inputs of every run. Unset, the baseline's samples."""
    candidates: Annotated[dict[str, Values], Field(min_length=1, max_length=16)]
    """The values to try, by `step.param`. Each combination is a variant."""
    weights: Annotated[dict[str, float], Field(min_length=1, max_length=16)]
    """What each metric adds to the score, by `step.metric` or `step.port.metric`. Negative minimises it."""
    round_size: Annotated[int, Field(ge=1, le=250)] = 25
    """How many variants run side by side."""
    max_rounds: Annotated[int, Field(ge=1, le=100)] = 8
    """The most rounds after the baseline's. No tuning runs more than 1,000 variants."""
    patience: Annotated[int, Field(ge=1)] | None = None
    """Stop after this many rounds in a row without a better score."""
    target: float | None = None
    """Stop once the best score is at least this."""


class Variant(Document):
    baseline: bool
    round: int
    params: JsonObject
    """Its value of each tuned parameter."""
    score: float | None
    metrics: dict[str, int | float]
    recipe_ref: Pin
    job_id: str
    receipt_sha256: Sha256 | None
    error: Reason | None


class RankedVariant(Variant):
    rank: int


class Round(Document):
    round: int
    """The baseline runs alone, as round 0."""
    variants: int
    best_score: float
    """Of this round and those before it."""
    decision: Literal["continue", "stop"]
    reason: str


class Tuning(Document):
    baseline_ref: Pin
    best_recipe_ref: Pin
    inputs_ref: Pin
    weights: dict[str, float]
    """By each metric's full name, `step.port.metric`."""
    baseline_score: float
    best_score: float
    improved: bool
    grid_size: int
    """How many combinations the candidates make."""
    rounds: list[Round]
    ranking: Annotated[list[RankedVariant], Field(min_length=1, max_length=MAX_VARIANTS + 1)]
    """Best first, with the baseline. Variants that have no score come last."""
