"""The recipes that ship with the package, each with sample inputs and the digest they must give."""

import json
from functools import cache

from verbfleet.engine.compiler.catalog import PACKAGE
from verbfleet.schemas.canonical import JsonObject


@cache
def bundled_recipes() -> dict[str, JsonObject]:
    """`{recipe, sample_inputs, expected_run}` by recipe id."""
    paths = sorted((PACKAGE / "engine/recipes").glob("*.json"))
    return {path.stem: json.loads(path.read_bytes()) for path in paths}
