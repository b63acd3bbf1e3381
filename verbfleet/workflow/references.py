"""Reads one job's output for another job."""

import json
from functools import partial
from typing import Any

from verbfleet.errors import Conflict, NotFound
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import joined_parts
from verbfleet.schemas.outputs import StoredOutputs, StoredPort
from verbfleet.workflow.context import Context


def stored_output(context: Context, job_id: str, name: str) -> StoredPort:
    """`name` is `step.port`, or a port's name alone where only one step has it."""
    job = context.store.jobs.get(job_id)
    if job is None or job.scope != context.scope:
        raise NotFound(
            f"there is no job {clip(job_id, 80)!r} in scope {context.scope!r}", code="output_not_found"
        )
    if not (job.succeeded and (pin := (job.result or {}).get("outputs_ref"))):
        why = job.error.message if job.error else f"it is a {job.verb} job, and {job.state}"
        raise Conflict(f"job {job.id} has no outputs: {why}", code="output_not_found")
    ports = StoredOutputs.model_validate(context.storage.fetch(pin, "outputs")).by_name()
    found = [port for full, port in ports.items() if name in (full, full.partition(".")[2])]
    if len(found) != 1:
        message = f"job {job.id} has {'several outputs' if found else 'no output'} {clip(name, 130)!r}"
        raise NotFound(f"{message}; it has {', '.join(ports)}", code="output_not_found")
    return found[0]


def read_output(context: Context, job_id: str, name: str) -> Any:
    port = stored_output(context, job_id, name)
    value = json.loads(
        b"".join(joined_parts(port.read_parts(partial(context.resources.blobs.get, context.scope))))
    )
    if port.port_type == "records" and port.columns:  # Canonical JSON has sorted the columns.
        return [{column: row[column] for column in port.columns if column in row} for row in value]
    return value
