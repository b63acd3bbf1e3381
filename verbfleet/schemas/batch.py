"""The request and product of run-batch."""

from typing import Annotated, Any

from pydantic import Field

from verbfleet.schemas.base import Document, Pin, Sha256
from verbfleet.schemas.job import Request
from verbfleet.schemas.requests import RecipeField

MAX_CASES = 5000
MAX_NAME_LENGTH = 200
MAX_REASON_LENGTH = 400


class BatchRequest(Request):
    recipe: RecipeField
    cases: dict[str, Any] | list[Any]
    """The inputs of up to 5,000 runs, by name. Those of a list are named by their place, from 1."""
    use_cache: bool = True
    """Reuse steps from the shared cache, and add to it."""
    verify_equivalence: bool = True
    """Prove each step against the emitted module."""


class Reason(Document):
    """Why a child job gave no result. The job itself has the whole message and its diagnostics."""

    code: str
    message: Annotated[str, Field(max_length=MAX_REASON_LENGTH)]


class Case(Document):
    name: str
    job_id: str
    receipt_sha256: Sha256 | None
    output_sha256: Sha256 | None
    error: Reason | None


class BatchManifest(Document):
    recipe_ref: Pin
    total: int
    succeeded: int
    failed: int
    cases: Annotated[list[Case], Field(min_length=1, max_length=MAX_CASES)]
    """In the order of the request."""
