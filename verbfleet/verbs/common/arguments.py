"""Reads the `recipe` and `inputs` fields that several verbs have."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.engine.compiler.catalog import Catalog, pins
from verbfleet.engine.compiler.diagnostics import closest
from verbfleet.engine.compiler.entries import ORDERED, Entry
from verbfleet.engine.compiler.plan import Plan, compile_recipe
from verbfleet.errors import Refusal
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject, canonical, compact, is_pin
from verbfleet.schemas.inputs import RunInputs
from verbfleet.schemas.job import JobWarning
from verbfleet.schemas.recipe import Recipe
from verbfleet.workflow.references import read_inputs_document
from verbfleet.workflow.storage import JobStorage


@dataclass(frozen=True, eq=False)
class GivenRecipe:
    recipe: Recipe
    sample_inputs: JsonObject | None = None
    expected_output: str | None = None
    """What the sample inputs must give, as the document that held the recipe states it."""
    _plans: dict[Catalog, Plan] = field(default_factory=dict)

    @cached_property
    def body(self) -> bytes:
        return canonical(self.recipe.to_json())

    @cached_property
    def namesake(self) -> "GivenRecipe | None":
        """The bundled recipe with this id, of which this one is a copy or a variant."""
        recipe_id = self.recipe.recipe_id
        return _parse(compact(bundled_recipes()[recipe_id])) if recipe_id in bundled_recipes() else None

    def with_overrides(self, overrides: JsonObject) -> "GivenRecipe":
        """With other values for some parameters, by `step.param`. The compiler judges names and values."""
        if not overrides:
            return self
        recipe = self.recipe.model_copy(deep=True)
        steps = {step.step_id: step for step in recipe.steps}
        for target, value in overrides.items():
            step_id, _, name = target.partition(".")
            if not name or step_id not in steps:
                raise Refusal(
                    f"overrides: {clip(target, 130)!r} is no STEP.PARAM; the steps are {', '.join(steps)}"
                )
            steps[step_id].params[name] = value
        return GivenRecipe(recipe, self.sample_inputs)

    def compile(self, catalog: Catalog) -> Plan:
        if catalog not in self._plans:
            self._plans.clear()
            self._plans[catalog] = compile_recipe(self.recipe, catalog)
        return self._plans[catalog]

    def expected_plan(self, plan: Plan) -> str | None:
        """Only a bundled recipe has one, and only while it uses built-in nodes."""
        bundled = self.namesake is not None and self.namesake.body == self.body and not plan.has_adopted_code
        return str(pins()["plans"][self.recipe.recipe_id]) if bundled else None

    def expected_output_for(self, plan: Plan, inputs: RunInputs) -> str | None:
        if self.expected_output and inputs.inputs == self.sample_inputs and not plan.has_adopted_code:
            return self.expected_output
        bundled = self.namesake
        if (
            bundled
            and inputs.inputs == bundled.sample_inputs
            and plan.sha256 == pins()["plans"][plan.recipe.recipe_id]
        ):
            return bundled.expected_output
        return None


def read_recipe(value: str | JsonObject, storage: JobStorage, what: str = "recipe") -> GivenRecipe:
    """A recipe may come bare, or under `recipe` in a candidate or beside its `sample_inputs`."""
    if isinstance(value, str) and not is_pin(value):
        if value in bundled_recipes():
            return _bundled(value)
        published = storage.published(value)
        return _parse(compact(published)) if published else _of_a_pack(value, storage, what)
    return _parse(compact(storage.resolve(value, what)))


@lru_cache(maxsize=8)
def _bundled(recipe_id: str) -> GivenRecipe:
    return _parse(compact(bundled_recipes()[recipe_id]))


def _of_a_pack(name: str, storage: JobStorage, what: str) -> GivenRecipe:
    """By `pack.id`, or by the id alone where only one pack has it."""
    recipes = storage.pack_recipes()
    found = [name] if name in recipes else [full for full in recipes if full.partition(".")[2] == name]
    if len(found) == 1:
        return _parse(compact(recipes[found[0]]))
    if found:
        raise Refusal(
            f"{what}: several packs have {name!r}; name {' or '.join(found)}", code="recipe_not_found"
        )
    known = [*storage.published_names(), *bundled_recipes(), *recipes]
    meant = closest(name, known)
    hint = f"did you mean {meant!r}?" if meant else f"those are {clip(', '.join(known), 500)}"
    message = f"{what}: {clip(name, 130)!r} is neither a pin nor a published or bundled recipe; {hint}"
    raise Refusal(message, code="recipe_not_found")


@lru_cache(maxsize=32)
def _parse(text: bytes) -> GivenRecipe:
    document = json.loads(text)
    if not isinstance(document, dict) or not isinstance(document.get("recipe"), dict):
        return GivenRecipe(Recipe.read(document))
    samples, run = document.get("sample_inputs"), document.get("expected_run")
    expected = run.get("output_sha256") if isinstance(run, dict) else None
    return GivenRecipe(
        Recipe.read(document["recipe"]), samples, expected if is_pin(f"sha256:{expected}") else None
    )


def read_inputs(
    value: str | JsonObject | None, given: GivenRecipe, storage: JobStorage
) -> tuple[RunInputs, list[JobWarning]]:
    """The inputs, and a warning if they are samples that the caller may not have meant."""
    if value is not None:
        return read_inputs_document(storage, value), []
    samples, warnings = given.sample_inputs, []
    if samples is None and given.namesake:
        samples = given.namesake.sample_inputs
        message = f"no inputs were given, so the samples of the bundled {given.recipe.recipe_id} were used"
        warnings.append(JobWarning(code="sample_inputs", message=message))
    return RunInputs.read(
        {"inputs": samples or {}, "synthetic": True, "contains_personal_data": False}
    ), warnings


def keep_inputs(inputs: RunInputs, entries: Mapping[str, Entry], storage: JobStorage) -> str:
    """Keep the inputs by `step.port`, so that the run can be repeated."""
    values = {name: _kept_value(entry, storage) for name, entry in entries.items()}
    return storage.keep({**inputs.model_dump(exclude_defaults=True, exclude={"inputs"}), "inputs": values})


def _kept_value(entry: Entry, storage: JobStorage) -> Any:
    if entry.data is None:
        return entry.reference
    if entry.encoding == "string":
        return entry.data.decode()
    if entry.port.port_type in ORDERED:  # A noun's keys are sorted, which would reorder the columns.
        return {"$blob": storage.blobs.put(storage.scope, entry.data), "format": "value"}
    return json.loads(entry.data)
