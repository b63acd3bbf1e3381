"""The columns of a draft's tables: its files, and what its steps give."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from verbfleet.engine.compiler.graph import kahn_order, step_parents
from verbfleet.engine.compiler.linking import link
from verbfleet.errors import NotFound
from verbfleet.interfaces.console.draft import Draft, Given
from verbfleet.interfaces.console.trials import Findings
from verbfleet.interfaces.console.visit import Visit
from verbfleet.jobs.dataset_access import dataset_reader
from verbfleet.sandbox.process import NodeFailure
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.contract import TABULAR
from verbfleet.schemas.job import PREVIEW_LABELS, Job
from verbfleet.schemas.recipe import SQL_NODE, Step

READING = {
    "recipe_id": "columns",
    "title": "Columns",
    "goal": "Find the columns of a file, and count its rows.",
    "steps": [
        {"step_id": "shape", "sql": "select * from file limit 0"},
        {"step_id": "size", "sql": "select count(*) as n from file"},
    ],
}


@dataclass(frozen=True)
class Table:
    columns: dict[str, str]
    """Each one's SQL type. Those of records have none."""
    rows: int | None = None
    unknown: str = ""
    """Why the columns are not known."""

    @property
    def is_typed(self) -> bool:
        return bool(self.columns) and all(self.columns.values())


def table_name(visit: Visit, draft: Draft, file_name: str) -> str:
    """What a query can call the file, with no quotes."""
    stem = re.sub(r"\W+", "_", Path(file_name).name.partition(".")[0].lower()).strip("_")[:40] or "data"
    stem = f"data_{stem}" if stem[0].isdigit() else stem
    query = f"select * from {stem}"
    if stem == "sql" or "error" in visit.service.parse_queries([query])[query]:
        stem += "_data"
    taken = {*draft.inputs, *(step.step_id.lower() for step in draft.recipe.steps)}
    return next(name for name in (stem, *(f"{stem}_{n}" for n in range(2, 200))) if name not in taken)


def start_reading(visit: Visit, draft: Draft, given: Given) -> Job:
    """A job types the whole file as a run would, and leaves it in the cache for that run."""
    inputs = {"inputs": {"file": given.value}, "synthetic": False}
    request = {
        "recipe": READING,
        "inputs": inputs | {"contains_personal_data": draft.personal_data},
        "meta": {"title": clip(f"Columns of {' '.join(given.label.split())}", 100), "labels": PREVIEW_LABELS},
    }
    job = visit.service.submit("run-recipe", request)
    given.read_by = job.id
    return job


class Tables:
    """Queries are bound to the columns of their tables, which finds a wrong name without reading a row."""

    def __init__(self, visit: Visit, draft: Draft, findings: Findings) -> None:
        self._visit, self._draft, self._findings = visit, draft, findings
        self.linked = link(draft.recipe, visit.catalog)
        self.faults: list[JsonObject] = []
        self._results: dict[str, Table] = {}
        for step_id in kahn_order(step_parents(self.linked.recipe)):
            step, contract = draft.step(step_id), self.linked.contracts.get(step_id)
            if contract and contract.takes_sql and step_id not in self.linked.unread:
                self._bind(step)

    @cached_property
    def readings(self) -> dict[str, Job]:
        """The job that read each input, by the input's name."""
        found: dict[str, Job] = {}
        for name, given in self._draft.inputs.items():
            with suppress(NotFound):
                found |= {name: self._visit.service.job(given.read_by)} if given.read_by else {}
        return found

    def of_input(self, name: str) -> Table:
        if name not in self._draft.inputs:
            return Table({}, unknown="No step has this name, and it has no file yet.")
        if (job := self.readings.get(name)) is None:
            return Table({}, unknown="Preview the step to learn its columns.")
        if not job.succeeded:
            cause = job.error.message.partition("'file': ")[2] or job.error.message if job.error else ""
            return Table({}, unknown=cause or "It is being read.")
        manifest = (job.outputs or {})["shape"]["rows"]
        columns = {column["name"]: column["type"] for column in manifest["columns"]}
        return Table(columns, job.details["heads"]["size.rows"][0]["n"])

    def of_output(self, step_id: str, port: str) -> Table:
        if port == "rows" and step_id in self._results:
            return self._results[step_id]
        if (found := self._findings.outputs(step_id)) and port in found[1]:
            stored = found[0].port(found[1][port])
            is_table = stored.port_type == "table" and stored.value
            return Table(
                dict.fromkeys(stored.value["columns"], "") if is_table else stored.types, stored.rows
            )
        return Table({}, unknown=f"Preview {step_id} to learn its columns.")

    def read_by(self, step_id: str) -> dict[str, Table]:
        """By the step's input ports."""
        contract = self.linked.contracts.get(step_id)
        edges = {edge.dst_port: edge for edge in self.linked.recipe.edges if edge.dst_step == step_id}
        return {
            port.name: self.of_output(edge.src_step, edge.src_port)
            if (edge := edges.get(port.name))
            else self.of_input(self._draft.input_name(step_id, port.name))
            for port in (contract.inputs if contract else ())
            if port.port_type in TABULAR
        }

    def within_reach(self, step_id: str) -> dict[str, Table]:
        """Those that the step's query reads, then the files and the results that it could."""
        found = self.read_by(step_id)
        others = {name: self.of_input(name) for name in self._draft.inputs if "." not in name}
        for source, kind in self._draft.sources(step_id, self._visit.catalog).items():
            other, _, port = source.partition(".")
            if kind in TABULAR and (table := self.of_output(other, port)).columns:
                others[other if port == "rows" else source] = table
        return found | {name: table for name, table in others.items() if name.lower() not in found}

    def _bind(self, step: Step) -> None:
        tables, contract = self.read_by(step.step_id), self.linked.contracts[step.step_id]
        names = [param.name for param in contract.params if param.param_type == "value"]
        if not all(table.is_typed for table in tables.values()) or not {"sql", *names} <= step.params.keys():
            return
        types = {name: table.columns for name, table in tables.items()}
        fleet, params = self._visit.fleet, {f"${name}": step.params[name] for name in names}
        try:
            with dataset_reader(fleet.settings, fleet.blobs, self._visit.service.scope) as reader:
                columns = reader.describe_query(step.params["sql"], types, params)
        except NodeFailure as failure:
            if failure.code == "query_invalid":
                message = f"step {step.step_id!r}: {failure.message}"
                found = {"code": failure.code, "message": message, "step_id": step.step_id}
                self.faults.append(found | failure.details)
        else:
            self._results |= {step.step_id: Table(columns)} if step.node_id == SQL_NODE else {}
