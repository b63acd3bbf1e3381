"""Requests to the verbs that verify, compile, run and compare."""

from typing import Annotated, Literal

from pydantic import Field

from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.connections import Write
from verbfleet.schemas.job import Request

RecipeField = Annotated[
    str | JsonObject, Field(description="A recipe, its pin, a published name or a bundled recipe's id.")
]
InputsField = str | JsonObject | None


class VerifyRequest(Request):
    run_tessera_integration: bool = False
    """Accepted for compatibility, and always reported as `not_run`."""


class CompileRequest(Request):
    recipe: RecipeField
    emit_python: bool = True
    """Store the standalone module as a blob."""
    emit_readers: bool = True
    """Have the module read files of every format. Without them it takes only JSON, and is far shorter."""
    inputs: InputsField = None
    """When given, the recipe is also tried on the head of each input, to catch a wrong column."""


class RunRequest(Request):
    recipe: RecipeField
    inputs: InputsField = None
    """Values, uploaded files or `$source`s by entry port, or the pin of such a map. Unset, the samples."""
    overrides: JsonObject = Field(default_factory=dict)
    """Values for the recipe's parameters, by `step.param`."""
    use_cache: bool = True
    """Reuse steps from the shared cache, and add to it."""
    verify_equivalence: bool | Literal["full"] = True
    """Prove each step against the emitted module. Datasets past 10,000 rows are proved on their heads,
    unless this is `full`."""
    fan_out: bool = True
    """Send heavy partitions to other workers, as child jobs."""
    write: Annotated[list[Write], Field(max_length=16)] = Field(default_factory=list)
    """Outputs to write through connections, once the run has passed its checks."""


class CompareRequest(Request):
    baseline: RecipeField
    variant: RecipeField
    inputs: InputsField = None
    """The inputs of both runs. Unset, the baseline's samples."""
    variant_inputs: InputsField = None
    """What the variant gets instead, to see what another file changes. Ports left out keep `inputs`."""
    keys: list[str] | dict[str, list[str]] = Field(default_factory=list)
    """Columns that identify a row, so that changed rows of a dataset can be told from added and removed
    ones: for every dataset that has them, or by `step.port`."""
