"""What a model may know of example inputs: the names and types of columns, and never a value."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from verbfleet.engine.compiler.plan import Plan, PlanStep
from verbfleet.engine.run.executor_client import shape_of
from verbfleet.sandbox.process import NodeFailure, SandboxProcess
from verbfleet.schemas.canonical import JsonObject, compact
from verbfleet.schemas.inputs import BlobRef, RunInputs

HEAD_ROWS = 1000
MAX_COLUMNS = 200
MAX_HEADER_WORDS = 5
TABLE_FORMATS = ("csv", "json", "jsonl")
JSON_PORTS = ("series", "table", "metrics", "json")

_WORD = re.compile(r"[^\W_]+")
_LIKE_A_VALUE = re.compile(r"@|://|\d{5}|\d[-/.:]\d|^[\W\d]+$|^.{61}", re.DOTALL)


def describe(
    inputs: RunInputs, child: SandboxProcess, read_blob: Callable[[str], bytes], max_bytes: int
) -> JsonObject:
    """By input: the port types that it fits, and its columns if it is a table."""
    limits = {"max_bytes": max_bytes, "head": HEAD_ROWS}
    described: JsonObject = {}
    for name, value in inputs.inputs.items():
        data, encoding = _encoded(name, value, read_blob)
        kinds = JSON_PORTS if data[:100].lstrip().startswith((b"[", b"{")) else ()
        shapes = {kind: _shape(child, data, encoding, kind, limits) for kind in ("records", "text", *kinds)}
        described[name] = {"port_types": [kind for kind, shape in shapes.items() if shape is not None]}
        table = _shape(child, data, "csv", "records", limits) if encoding == "string" else shapes["records"]
        columns = (table or {}).get("columns", {})
        # Any text parses as CSV, so further signs must show that its first line is a header.
        said_to_be_table = encoding in TABLE_FORMATS or "csv" in name
        looks_like_header = len(columns) > 1 and all(map(_is_a_name, columns))
        signs = all if inputs.contains_personal_data else any
        if columns and (shapes["text"] is None or signs([said_to_be_table, looks_like_header])):
            described[name]["columns"] = _shown(columns, lambda column: not _LIKE_A_VALUE.search(column))
    return described


def _encoded(name: str, value: Any, read_blob: Callable[[str], bytes]) -> tuple[bytes, str]:
    if isinstance(value, dict) and "$blob" in value:
        file = BlobRef.parse(value, f"the file for {name}")
        return read_blob(file.blob), file.format
    return (value.encode(), "string") if isinstance(value, str) else (compact(value), "value")


def _shape(
    child: SandboxProcess, data: bytes, encoding: str, port_type: str, limits: JsonObject
) -> JsonObject | None:
    try:
        return shape_of(child, data, port_type, encoding, limits)
    except NodeFailure:
        return None


def _is_a_name(column: str) -> bool:
    return not _LIKE_A_VALUE.search(column) and len(column.split()) <= MAX_HEADER_WORDS


def _shown(columns: Mapping[str, str], may_show: Callable[[str], bool]) -> dict[str, str]:
    return dict([(name, kind) for name, kind in columns.items() if may_show(name)][:MAX_COLUMNS])


def without_values(
    fault: JsonObject, plan: Plan, shapes: Mapping[str, JsonObject], already_seen: Iterable[Any]
) -> JsonObject:
    """A trial's fault, told afresh, since a node's own message may quote a cell.

    `shapes` are by `step.port`. A node may make columns out of cells, so a column is named only if every
    word in it occurs in what the model has `already_seen`.
    """
    step = plan.steps.get(fault.get("step_id", ""))
    if step is None:
        return {"code": fault["code"], "message": "the recipe does not fit the example inputs"}
    if port := fault.get("port"):
        kind = next(entry.port_type for entry in step.entries if entry.port == port)
        message = f"step {step.step_id!r}: no example input fits its {kind} port {port!r}"
        return {"code": fault["code"], "step_id": step.step_id, "message": message}
    words = set(_WORD.findall(compact(list(already_seen)).decode()))
    sources = {**{entry.port: entry for entry in step.entries}, **step.wired}
    columns = {port: shapes.get(source.name, {}).get("columns", {}) for port, source in sources.items()}
    absent = _columns_named(step) - {name for found in columns.values() for name in found}
    cause = (
        f"its input has no column {', '.join(map(repr, sorted(absent)))}" if absent else "check its params"
    )
    return {
        "code": fault["code"],
        "step_id": step.step_id,
        "message": f"step {step.step_id!r} failed on the example inputs; {cause}",
        "input_columns": {
            port: _shown(found, lambda column: words.issuperset(_WORD.findall(column)))
            for port, found in columns.items()
        },
    }


def _columns_named(step: PlanStep) -> set[str]:
    values = (step.params[param.name] for param in step.contract.params if param.format == "column")
    return {name for value in values for name in (value if isinstance(value, list) else [value]) if name}
