"""Exports a run as a bundle, and checks one with nothing but a public key."""

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from verbfleet.errors import Conflict, Refusal, file_errors
from verbfleet.interfaces.client.transport import Transport
from verbfleet.receipts.bundle import (
    Bundle,
    WorkflowBundle,
    open_any_bundle,
    write_bundle,
    write_workflow_bundle,
)
from verbfleet.receipts.ed25519 import PublicKey
from verbfleet.receipts.envelope import Envelope
from verbfleet.schemas.canonical import JsonObject, digest
from verbfleet.schemas.job import Job, Receipt, WorkflowReceipt
from verbfleet.schemas.outputs import StoredOutputs

Side = Literal["baseline", "variant"]

MAX_KEY_FILE_BYTES = 1 << 20


@dataclass(frozen=True)
class Contents:
    """What a sound bundle holds."""

    receipt: Receipt | WorkflowReceipt
    key_id: str
    members: dict[str, int]
    """The size of each in bytes, by name."""
    adopted_nodes: list[str]
    contains_personal_data: bool

    @classmethod
    def of(cls, bundle: Bundle | WorkflowBundle) -> "Contents":
        sizes = {name: member.size for name, member in bundle.members.items()}
        if isinstance(bundle, WorkflowBundle):
            return cls(bundle.receipt, bundle.key_id, sizes, [], False)
        adopted = [contract.node_id for contract in bundle.adopted]
        return cls(bundle.receipt, bundle.key_id, sizes, adopted, bundle.inputs.contains_personal_data)

    def to_json(self) -> JsonObject:
        receipt = self.receipt.model_dump(mode="json", exclude={"envelope"})
        return {"receipt_sha256": digest(receipt), **vars(self), "receipt": receipt}


def export_bundle(transport: Transport, job_id: str, path: Path, side: Side | None = None) -> Contents:
    """`path` changes only once the whole bundle has been written and checked against the fleet's keys."""
    write = _writer(transport, transport.job(job_id), side)
    keys = [key for record in transport.public_keys() for key in PublicKey.all_in(record.pem)]
    with file_errors("write", path), tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        draft = Path(scratch) / "bundle"
        with draft.open("wb") as file:
            write(file)
        with open_any_bundle(draft, keys) as bundle:
            contents = Contents.of(bundle)
        draft.replace(path)
    return contents


def verify_bundle(path: Path, key_files: Iterable[Path]) -> Contents:
    """Raises a Refusal that names the link that broke."""
    with open_any_bundle(path, read_keys(key_files)) as bundle:
        return Contents.of(bundle)


def read_keys(paths: Iterable[Path]) -> list[PublicKey]:
    """A file may hold several keys, as `verbfleet receipt key` prints them."""
    keys = []
    for path in paths:
        with file_errors("read", path), path.open("rb") as file:
            text = file.read(MAX_KEY_FILE_BYTES).decode(errors="replace")
        if not (found := PublicKey.all_in(text)):
            holds = (
                "a private key, which is not to be shared"
                if "PRIVATE KEY" in text
                else "no Ed25519 key in PEM"
            )
            raise Refusal(
                f"{path} holds {holds}; `verbfleet receipt key` prints the public ones", code="usage"
            )
        keys += found
    return keys


def _writer(transport: Transport, job: Job, side: Side | None) -> Callable[[BinaryIO], None]:
    if job.workflow_receipt and side is None:
        signed = Envelope.read(job.workflow_receipt.envelope)
        return lambda file: write_workflow_bundle(file, signed, job.result, transport.noun)
    envelope, outputs_ref = _signed_run(transport, job, side)
    stored = StoredOutputs.model_validate_json(transport.noun(outputs_ref))
    outputs = stored.document(lambda pin: b"".join(transport.blob(pin)))
    return lambda file: write_bundle(file, Envelope.read(envelope), outputs, transport.noun, transport.blob)


def _signed_run(transport: Transport, job: Job, side: Side | None) -> tuple[JsonObject, str]:
    """The envelope, and the pin of the outputs."""
    if "baseline" in job.details and "envelope" in job.details["baseline"]:
        if side is None:
            raise Refusal(
                f"job {job.id} compared two runs; choose with --side baseline|variant", code="usage"
            )
        return job.details[side]["envelope"], job.details[side]["outputs_ref"]
    envelope = transport.receipt(job.id).envelope
    if side is not None:
        raise Refusal(f"job {job.id} is one run, so it has no {side}", code="usage")
    if envelope is None or job.result is None:
        raise Conflict(f"the receipt of job {job.id} was not signed", code="no_receipt")
    return envelope, job.result["outputs_ref"]
