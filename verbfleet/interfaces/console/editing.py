"""A draft as the editor shows it: the compiler's faults on its steps, and one panel to fill in."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from starlette.datastructures import FormData

from verbfleet.engine.compiler.linking import link
from verbfleet.engine.compiler.plan import compile_recipe
from verbfleet.engine.compiler.properties import step_schema
from verbfleet.errors import Refusal
from verbfleet.interfaces.console.draft import CALLER, Catalog, Draft
from verbfleet.interfaces.console.panel import Panel
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.contract import Contract, can_feed
from verbfleet.schemas.job import Job, JobWarning
from verbfleet.schemas.recipe import Recipe

RECIPE_FIELDS = {"title": "Title", "recipe_id": "Recipe id", "goal": "Goal"}
_NAMES_THE_STEP = re.compile(r"^step '[^']*'(?: \([^)]*\))?[:,] ")
_NAMES_THE_FIELD = re.compile(r"^step '[^']*': (?:parameter|input) '[^']*' ")
_REQUIRED = "This is required"


class Editing:
    def __init__(self, draft: Draft, catalog: Catalog, step_id: str | None, tried: Job | None = None) -> None:
        """`tried` is a job that ran or checked this draft, and so may know faults that only data shows."""
        self.draft = draft
        self.catalog = catalog
        self.step = next((step for step in draft.recipe.steps if step.step_id == step_id), None)
        self.faults: list[JsonObject] = []
        self.warnings: list[JobWarning] = list(tried.warnings) if tried else []
        try:
            found = compile_recipe(draft.recipe, catalog).warnings
            self.warnings += [warning for warning in found if warning not in self.warnings]
        except Refusal as refusal:
            self.faults = refusal.diagnostics
        self.compiles = not self.faults
        if self.compiles and tried and tried.error:
            self.faults = tried.error.diagnostics or [{"message": tried.error.message}]

    @cached_property
    def fault_counts(self) -> Counter[str | None]:
        return Counter(fault.get("step_id") for fault in self.faults)

    @cached_property
    def panel(self) -> Panel:
        if self.step is None:
            declared = Recipe.model_json_schema()["properties"]
            fields = {name: declared[name] | {"title": title} for name, title in RECIPE_FIELDS.items()}
            schema = {"properties": fields, "required": list(fields), "x-group": "Identity"}
            return Panel(schema, self.draft.recipe.model_dump(include=set(fields)))
        step = self.step
        schema = step_schema(
            self._own_contract(c)
            for c in self.catalog.values()
            if not c.quarantined or c.node_id == step.node_id
        )
        sources = self.draft.sources(step.step_id, self.catalog)
        for port in _ports_in(schema):
            fitting = [
                {"const": name} for name, kind in sources.items() if can_feed(kind, port["x-port-type"])
            ]
            port["oneOf"] = [*fitting, {"const": CALLER, "title": "An input of the run"}]
        return Panel(schema, step.to_json() | {"in": self.draft.wiring(step, self.catalog)})

    def _own_contract(self, contract: Contract) -> Contract:
        """A query's step has that query's parameters. Its tables are wired by their names, not here."""
        if self.step is None or not contract.takes_sql or contract.node_id != self.step.node_id:
            return contract
        own = link(self.draft.recipe, self.catalog).contracts[self.step.step_id]
        wired = self.draft.wiring(self.step, self.catalog)
        return replace(own, inputs=tuple(port for port in own.inputs if port.name in wired))

    def place_faults(self) -> list[str]:
        """Put each of the selected step's faults on its field. Gives those that belong to no field."""
        unplaced: list[str] = []
        for fault in self.faults:
            if self.step and fault.get("step_id") == self.step.step_id:
                path = ("params", fault["param"]) if "param" in fault else ("in", fault.get("port", ""))
                found = self.panel.fields.get(path)
                if found is None:
                    unplaced.append(_NAMES_THE_STEP.sub("", fault["message"]))
                elif not (said := _NAMES_THE_FIELD.sub("This ", fault["message"])).startswith(_REQUIRED):
                    found.faults.append(said)
                else:  # The rest of that message is the field's description, which is shown anyway.
                    found.faults.append(_REQUIRED)
        return unplaced

    def apply(self, form: FormData) -> str | None:
        """Change the draft as the panel says, unless a field is at fault. Gives the selected step's id."""
        draft, step, value = self.draft, self.step, self.panel.read(form)
        if step is None:
            if not self.panel.has_faults:
                draft.recipe = draft.recipe.model_copy(update=value)
            return None
        if any(value.get("step_id") == other.step_id != step.step_id for other in draft.recipe.steps):
            self.panel.fields["step_id",].faults.append("Another step has this id.")
        return step.step_id if self.panel.has_faults else draft.change(step, value, self.catalog)


def _ports_in(schema: JsonObject) -> Iterator[JsonObject]:
    if "x-port-type" in schema:
        yield schema
        return
    for inner in (*schema.get("oneOf", ()), *schema.get("properties", {}).values()):
        yield from _ports_in(inner)
