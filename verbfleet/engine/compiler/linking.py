"""Gives each step its own contract, and each table that a query names its edge or its input of the run."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from verbfleet.engine.compiler.catalog import Catalog, pins
from verbfleet.engine.compiler.diagnostics import Diagnostic, closest
from verbfleet.engine.compiler.graph import kahn_order, step_parents
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.contract import TABULAR, Contract, Param, Port
from verbfleet.schemas.recipe import Edge, Recipe, Step

MAX_QUERY_LENGTH = 100_000

Queries = Mapping[str, JsonObject]
"""By a query's text, what the parser found: its `tables` and `params`, or an `error`."""


def queries_in(recipe: Recipe, catalog: Mapping[str, Contract]) -> dict[str, str]:
    """The text of each step's query."""
    steps = (step for step in recipe.steps if step.node_id in catalog and catalog[step.node_id].takes_sql)
    return {step.step_id: sql for step in steps if isinstance(sql := step.params.get("sql"), str)}


def link(recipe: Recipe, catalog: Mapping[str, Contract]) -> "LinkedRecipe":
    texts = [
        sql for sql in dict.fromkeys(queries_in(recipe, catalog).values()) if len(sql) <= MAX_QUERY_LENGTH
    ]
    if not texts:
        return LinkedRecipe(recipe, catalog, {})
    assert isinstance(catalog, Catalog) and catalog.parse_queries, "this catalog cannot parse queries"
    return LinkedRecipe(recipe, catalog, catalog.parse_queries(texts))


class LinkedRecipe:
    def __init__(self, recipe: Recipe, catalog: Mapping[str, Contract], queries: Queries) -> None:
        lists = {"edges": list(recipe.edges), "external_inputs": list(recipe.external_inputs)}
        self.recipe = recipe.model_copy(update=lists)
        """With the edges and inputs that its queries imply."""
        self.contracts = {
            step.step_id: catalog[step.node_id] for step in recipe.steps if step.node_id in catalog
        }
        self.queries = queries
        self.faults: list[Diagnostic] = []
        self.unread: set[str] = set()
        """Steps whose query is at fault, so that their ports and parameters are unknown."""
        texts = queries_in(recipe, catalog)
        for step in recipe.steps:
            if step.step_id in texts and len(texts[step.step_id]) > MAX_QUERY_LENGTH:
                self.faults += self._link(
                    step, {"error": f"the query is longer than {MAX_QUERY_LENGTH:,} characters"}
                )
            elif step.step_id in texts:
                self.faults += self._link(step, queries[texts[step.step_id]])
        for step_id in kahn_order(step_parents(self.recipe)):
            self._choose_form(step_id)

    @classmethod
    def of_run(cls, recipe: Recipe, catalog: Mapping[str, Contract], details: JsonObject) -> "LinkedRecipe":
        """From what a job says of its queries, so that no parser is needed."""
        unread = {"error": "it was not read"}
        tables = details.get("tables", {})
        return cls(
            recipe, catalog, {sql: tables.get(s, unread) for s, sql in queries_in(recipe, catalog).items()}
        )

    def _link(self, step: Step, query: JsonObject) -> Iterator[Diagnostic]:
        step_id, contract = step.step_id, self.contracts[step.step_id]

        def fault(code: str, message: str, place: JsonObject, suggestion: str | None = None) -> Diagnostic:
            line, column = place.get("line"), place.get("column")
            return Diagnostic(
                code, f"step {step_id!r}: {message}", step_id, suggestion=suggestion, line=line, column=column
            )

        if "error" in query:
            self.unread.add(step_id)
            yield fault("query_invalid", query["error"], query)
            return
        own = {param.name for param in contract.params}
        if taken := own & {*query["tables"], *query["params"]}:
            yield fault(
                "query_invalid", f"{min(taken)} is a parameter of {contract.node_id}; choose another name", {}
            )
        params = [
            Param(n, "value", f"the query uses ${n}", required=True) for n in query["params"] if n not in own
        ]
        ports = [Port(table, "dataset", f"The table {table}.") for table in query["tables"]]
        self.contracts[step_id] = replace(contract, inputs=tuple(ports), params=(*contract.params, *params))
        wired = {edge.dst_port for edge in self.recipe.edges if edge.dst_step == step_id}
        others = {other.step_id.lower(): other.step_id for other in self.recipe.steps if other is not step}
        for table, place in query["tables"].items():
            if table in wired or f"{step_id}.{table}" in self.recipe.external_inputs:
                continue
            name, dot, port = table.partition(".")
            where = f"line {place['line']}, column {place['column']}"
            if name not in others and not dot:
                self.recipe.external_inputs.append(f"{step_id}.{table}")
            elif name not in others:
                self.unread.add(step_id)
                yield fault(
                    "unknown_step",
                    f"{where}: there is no step {name!r}",
                    place,
                    closest(name, others.values()),
                )
            elif source := self.contracts.get(others[name]):
                tables = [output.name for output in source.outputs if output.port_type in TABULAR]
                port = port or ("rows" if "rows" in tables else tables[0] if len(tables) == 1 else "")
                if port not in ("", *(outputs := [output.name for output in source.outputs])):
                    self.unread.add(step_id)
                    message = f"{where}: step {others[name]!r} has no output {port!r}"
                    yield fault("port_not_found", message, place, closest(port, outputs))
                    continue
                if port:
                    edge = Edge.model_construct(
                        src_step=others[name], src_port=port, dst_step=step_id, dst_port=table
                    )
                    self.recipe.edges.append(edge)
                    continue
                self.unread.add(step_id)
                choice = " or ".join(f"{others[name]}.{table}" for table in tables)
                cause = f"gives several tables; write {choice}" if tables else "gives no table"
                yield fault("port_not_found", f"{where}: step {others[name]!r} {cause}", place)

    def _choose_form(self, step_id: str) -> None:
        """A rule whose rows come from a dataset checks it in place, and gives datasets."""
        contract = self.contracts.get(step_id)
        for edge in self.recipe.edges:
            source = self.contracts.get(edge.src_step) if edge.dst_step == step_id else None
            ports = source.outputs if source and contract and contract.origin == "builtin" else ()
            is_dataset = any((port.name, port.port_type) == (edge.src_port, "dataset") for port in ports)
            if contract and is_dataset and (form := pins()["dataset_forms"].get(contract.node_id)):
                inputs, outputs = (
                    tuple(replace(p, port_type="dataset") if p.port_type == "records" else p for p in ports)
                    for ports in (contract.inputs, contract.outputs)
                )
                self.contracts[step_id] = replace(contract, inputs=inputs, outputs=outputs, **form)
