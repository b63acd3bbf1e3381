"""A draft as the editor shows it: the compiler's faults on its steps, and one panel to fill in."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from starlette.datastructures import FormData

from verbfleet.engine.compiler.converters import converter_hint
from verbfleet.engine.compiler.linking import link
from verbfleet.engine.compiler.plan import compile_recipe
from verbfleet.engine.compiler.properties import step_schema
from verbfleet.errors import Refusal
from verbfleet.interfaces.console.draft import CALLER, Draft
from verbfleet.interfaces.console.mending import TITLE
from verbfleet.interfaces.console.panel import Field, Panel
from verbfleet.interfaces.console.rendering import sentence
from verbfleet.interfaces.console.tables import Tables
from verbfleet.interfaces.console.trials import Findings
from verbfleet.interfaces.console.visit import Visit
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.contract import Contract, Port, can_feed
from verbfleet.schemas.job import JobWarning
from verbfleet.schemas.recipe import Recipe

RECIPE_FIELDS = {"title": "Title", "recipe_id": "Recipe id", "goal": "Goal"}
_NAMES_THE_STEP = re.compile(r"^(?:variant: )?step '[^']*'(?: \([^)]*\))?[:,] ")
_NAMES_THE_FIELD = re.compile(r"^step '[^']*': (?:parameter|input) '[^']*' ")
_REQUIRED = "This is required"


class Editing:
    def __init__(self, visit: Visit, draft: Draft, step_id: str | None) -> None:
        self._visit = visit
        self.draft = draft
        self.catalog = visit.catalog
        self.step = next((step for step in draft.recipe.steps if step.step_id == step_id), None)

    @cached_property
    def findings(self) -> Findings:
        return Findings(self.draft, self.catalog, self._visit.service)

    @cached_property
    def tables(self) -> Tables:
        return Tables(self._visit, self.draft, self.findings)

    @cached_property
    def _compiled(self) -> tuple[list[JsonObject], list[JobWarning]]:
        try:
            return [], compile_recipe(self.draft.recipe, self.catalog).warnings
        except Refusal as refusal:
            return refusal.diagnostics, []

    @cached_property
    def certain_faults(self) -> list[JsonObject]:
        """Those that are found with no job."""
        return [*self._compiled[0], *self.tables.faults]

    @cached_property
    def faults(self) -> list[JsonObject]:
        known = {fault.get("step_id") for fault in self.certain_faults}
        return [*self.certain_faults, *(f for f in self.findings.faults if f.get("step_id") not in known)]

    @cached_property
    def warnings(self) -> list[JobWarning]:
        return [*self._compiled[1], *self.findings.warnings]

    @cached_property
    def entries(self) -> dict[str, Port]:
        return self.draft.entries(self.catalog)

    @property
    def missing(self) -> list[str]:
        """The inputs that still need a file."""
        return [n for n, port in self.entries.items() if port.required and n not in self.draft.inputs]

    @property
    def query(self) -> Field | None:
        found = self.panel.fields.get(("params", "sql"))
        return found if found and found.editor.widget == "query" else None

    @cached_property
    def query_fault(self) -> JsonObject | None:
        """The first fault in the selected step's query, or else a table of it that is not there."""
        if self.step is None or self.query is None:
            return None
        step_id = self.step.step_id
        for fault in self.faults:
            if fault.get("step_id") == step_id and fault.get("code") == "query_invalid":
                message = sentence(_NAMES_THE_STEP.sub("", fault["message"]))
                return {"line": fault.get("line"), "column": fault.get("column"), "message": message}
        linked = self.tables.linked
        for table, place in linked.queries.get(self.step.params.get("sql", ""), {}).get("tables", {}).items():
            is_input = f"{step_id}.{table}" in linked.recipe.external_inputs
            if is_input and self.draft.input_name(step_id, table) not in self.draft.inputs:
                message = f"No step or file is called {table}. Correct the name, or upload a file for it."
                return {**place, "message": message}
        return None

    @cached_property
    def column_names(self) -> list[str]:
        """To offer wherever the selected step asks for a column."""
        tables = self.tables.read_by(self.step.step_id).values() if self.step else ()
        return list(dict.fromkeys(name for table in tables for name in table.columns))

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
        hints: dict[str, str] = {}
        for port in _ports_in(schema):
            fitting = [
                {"const": name} for name, kind in sources.items() if can_feed(kind, port["x-port-type"])
            ]
            port["oneOf"] = [*fitting, {"const": CALLER, "title": "An input of the run"}]
            kind = port["x-port-type"]
            if kind not in hints:
                hints[kind] = "" if fitting else converter_hint(sources.values(), kind, self.catalog)
            if hints[kind]:
                port["description"] += f" {sentence(hints[kind])}"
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
            if self.query and fault.get("code") == "query_invalid":
                continue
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
                if draft.recipe.recipe_id == value["recipe_id"] == "untitled" and value["title"] != TITLE:
                    value["recipe_id"] = (
                        "-".join(re.findall("[a-z0-9]+", value["title"].lower()))[:60].rstrip("-")
                        or "untitled"
                    )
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
