"""One job's output as another's input: `{"$output": {"job": ID, "name": "step.port"}}`."""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Any

from verbfleet.errors import Conflict, NotFound, Refusal
from verbfleet.schemas.base import Document, Ref, clip
from verbfleet.schemas.canonical import JsonObject, compact, joined_parts
from verbfleet.schemas.inputs import BlobRef, RunInputs
from verbfleet.schemas.job import Job
from verbfleet.schemas.outputs import Manifest, StoredOutputs, StoredPort
from verbfleet.workflow.storage import JobStorage

NOT_FOUND = "output_not_found"


class OutputRef(Document):
    job: Ref
    name: Ref
    """Of a run: `step.port`, or a port that only one step has. Of any other job: a field of its product."""


def read_inputs_document(storage: JobStorage, value: Any, what: str = "inputs") -> RunInputs:
    """Inputs, inline or by pin, with each reference replaced by a stored file or a value.

    They are personal data if those of a run that they refer to were.
    """
    inputs = RunInputs.read(storage.resolve(value, what))
    for port, given in inputs.inputs.items():
        if is_reference(given):
            reference = OutputRef.parse(given["$output"], f"the $output for {clip(port, 130)!r}")
            job = _finished(storage, reference.job)
            inputs.inputs[port] = _as_input(storage, job, reference.name)
            inputs.contains_personal_data |= _is_personal(storage, job)
    return inputs


def read_fields(storage: JobStorage, references: JsonObject, schema: JsonObject) -> tuple[JsonObject, bool]:
    """What the references in a request's fields stand for, and whether any is personal data.

    A field that takes a `BlobRef` gets a stored file, and any other the value.
    """
    found, personal = {}, False
    for name, given in references.items():
        reference = OutputRef.parse(given["$output"], f"the $output for {clip(name, 130)!r}")
        job = _finished(storage, reference.job)
        if "/BlobRef" in json.dumps(schema.get("properties", {}).get(name)):
            found[name] = _as_input(storage, job, reference.name)
        else:
            value = read_output(storage, job.id, reference.name)
            found[name] = value.to_json() if isinstance(value, BlobRef) else value
        personal |= _is_personal(storage, job)
    return found, personal


def is_reference(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"$output"}


def read_output(storage: JobStorage, job_id: str, name: str) -> Any:
    """Its value. For a dataset, its Parquet file."""
    job = _finished(storage, job_id)
    if not _is_run(job):
        return _field(job, name)
    port = _port(storage, job, name)
    if port.port_type == "dataset":
        return BlobRef.model_validate(_parquet(port, name))
    return json.loads(b"".join(json_pieces(storage, port)))


def _as_input(storage: JobStorage, job: Job, name: str) -> Any:
    if not _is_run(job):
        return _field(job, name)
    port = _port(storage, job, name)
    if port.port_type == "dataset":
        files = [
            {"$blob": part.pin, "format": "parquet"} for part in Manifest.model_validate(port.value).parts
        ]
        return files[0] if len(files) == 1 else {"$blobs": files}
    if port.port_type in ("text", "artifact"):
        text = json.loads(b"".join(json_pieces(storage, port)))
        return {"$blob": storage.blobs.put(storage.scope, text.encode()), "format": "string"}
    with tempfile.TemporaryFile() as file:
        file.writelines(json_pieces(storage, port))
        file.seek(0)
        limit = storage.settings.max_input_bytes
        return {"$blob": storage.blobs.put_stream(storage.scope, file, limit), "format": "value"}


def _finished(storage: JobStorage, job_id: str) -> Job:
    job = storage.jobs.get(job_id)
    if job is None or job.scope != storage.scope:
        raise NotFound(f"there is no job {clip(job_id, 80)!r} in scope {storage.scope!r}", code=NOT_FOUND)
    if not (job.succeeded and job.result):
        why = job.error.message if job.error else f"it is {job.outcome or job.state}"
        raise Conflict(f"job {job.id} has no outputs: {why}", code=NOT_FOUND)
    return job


def _is_run(job: Job) -> bool:
    return job.receipt is not None


def _is_personal(storage: JobStorage, job: Job) -> bool:
    if job.result and _is_run(job):
        return marked_personal(storage.fetch(job.result["inputs_ref"], "inputs"))
    return bool(job.details.get("contains_personal_data"))


def marked_personal(value: Any) -> bool:
    """Whether a document says `contains_personal_data: true` at any depth."""
    if isinstance(value, dict):
        return value.get("contains_personal_data") is True or any(map(marked_personal, value.values()))
    return isinstance(value, list) and any(map(marked_personal, value))


def _field(job: Job, name: str) -> Any:
    found: Any = job.result
    for key in name.split("."):
        if not isinstance(found, dict) or key not in found:
            message = f"the product of job {job.id} has no {clip(name, 130)!r}"
            raise NotFound(f"{message}; it has {clip(', '.join(job.result or ()), 500)}", code=NOT_FOUND)
        found = found[key]
    return found


def _port(storage: JobStorage, job: Job, name: str) -> StoredPort:
    assert job.result is not None
    ports = StoredOutputs.model_validate(storage.fetch(job.result["outputs_ref"], "outputs")).by_name()
    found = [port for full, port in ports.items() if name in (full, full.partition(".")[2])]
    if len(found) != 1:
        message = f"job {job.id} has {'several outputs' if found else 'no output'} {clip(name, 130)!r}"
        raise NotFound(f"{message}; it has {', '.join(ports)}", code=NOT_FOUND)
    return found[0]


def _parquet(port: StoredPort, name: str) -> JsonObject:
    parts = Manifest.model_validate(port.value).parts
    if len(parts) != 1:
        raise Refusal(f"the dataset {name!r} has {len(parts)} partitions; join them in a SQL step")
    return {"$blob": parts[0].pin, "format": "parquet"}


def json_pieces(storage: JobStorage, port: StoredPort) -> Iterator[bytes]:
    parts = port.read_parts(partial(storage.blobs.get, storage.scope))
    if port.port_type == "records" and (columns := port.columns):  # Canonical JSON has sorted them.
        rows = map(json.loads, parts)
        parts = (compact([{key: row[key] for key in columns if key in row} for row in part]) for part in rows)
    return joined_parts(parts)
