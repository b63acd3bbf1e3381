"""Datasets of several files, as the worker sees them: manifests with a part for each file."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from verbfleet.data.datasets.values import columns_in, listed, partition_columns
from verbfleet.engine.compiler.entries import Entry
from verbfleet.engine.compiler.plan import Plan, PlanStep
from verbfleet.engine.run.executor_client import ExecutorClient
from verbfleet.errors import Refusal
from verbfleet.schemas.canonical import JsonObject, compact

MOST_NOTES = 20


def split_port(step: PlanStep, entries: Mapping[str, Entry]) -> str | None:
    """The input port on whose partitions the step runs: its `each`, or a `file` that was given many."""
    many = (
        p.port for p in step.entries if p.port_type == "file" and p.name in entries and entries[p.name].files
    )
    return step.each or next(many, None)


def source_of(plan: Plan, step: PlanStep, entries: Mapping[str, Entry]) -> Entry | None:
    """The input of many files that the step's partitions come from."""
    if (port := split_port(step, entries)) in step.wired:
        return source_of(plan, plan.steps[step.wired[port].step_id], entries)
    entry = entries.get(f"{step.step_id}.{port}")
    return entry if entry and entry.files else None


def split(manifest: JsonObject, sql: str | None) -> list[JsonObject]:
    """A manifest for each partition, which does not change when other files come and go."""
    found = []
    for part in manifest["parts"]:
        own = columns_in(part["columns"]) if "columns" in part else None
        columns = partition_columns(columns_in(manifest["columns"]), own, sql)
        rows = part.get("rows", manifest["rows"])
        parts = [{"pin": part["pin"], "size": part["size"], "rows": rows}]
        found.append({"columns": listed(columns), "rows": rows, "parts": parts})
    return found


def merged(tables: Sequence[JsonObject], names: Sequence[str], executor: ExecutorClient) -> JsonObject:
    """The `manifest` of the whole, and `notes`. Each table has its own `manifest` and its `empty` columns."""
    schemas = [{"columns": table["manifest"]["columns"], "empty": table["empty"]} for table in tables]
    columns, notes, seen = schemas[0]["columns"], [], {}
    if any(schema["columns"] != columns for schema in schemas):
        distinct: dict[bytes, JsonObject] = {}
        for schema, name in zip(schemas, names, strict=True):
            distinct.setdefault(compact(schema), {**schema, "name": name})
        reply = executor.merge_schemas(list(distinct.values()))
        columns, notes, seen = (
            reply["columns"],
            reply["notes"],
            dict(zip(distinct, reply["seen"], strict=True)),
        )
    parts = []
    for table, schema in zip(tables, schemas, strict=True):
        own = seen[compact(schema)] if seen else columns
        part = {**table["manifest"]["parts"][0], "rows": table["manifest"]["rows"]}
        parts.append(part if own == columns else {**part, "columns": own})
    manifest = {"columns": columns, "rows": sum(part["rows"] for part in parts), "parts": parts}
    return {"manifest": manifest, "notes": notes}


def gathered_notes(found: Sequence[JsonObject], names: Sequence[str]) -> list[str]:
    """Each note once, with the files that it is about."""
    files: dict[str, list[str]] = {}
    for entry, name in zip(found, names, strict=True):
        for text in entry["notes"]:
            files.setdefault(text, []).append(name)
    notes = [
        f"{text.rstrip('.')} ({first}{f' and {len(others):,} more' if others else ''})"
        for text, (first, *others) in files.items()
    ]
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [f"there are {len(notes) - MOST_NOTES:,} more notes about single files"]
    return notes


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Say in a refusal which file it is about."""
    try:
        yield
    except Refusal as refusal:
        if not refusal.diagnostics:
            raise
        faults = [{**d, "message": f"{d['message']} (in {name})", "file": name} for d in refusal.diagnostics]
        raise Refusal(faults[0]["message"], code=refusal.code, diagnostics=faults) from None
