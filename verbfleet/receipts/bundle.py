"""A run in one file: the envelope, the documents that it signs, and the files that those name.

The key vouches for the envelope, the envelope for each document, `inputs.json` for each input file, and the
receipt for each Parquet part of the outputs.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import ConfigDict, TypeAdapter, ValidationError

from verbfleet.errors import Refusal, file_errors
from verbfleet.receipts.archive import MAX_MEMBER_BYTES, Member, Reader, Writer, require_within
from verbfleet.receipts.ed25519 import PublicKey
from verbfleet.receipts.envelope import (
    INPUTS,
    NODES,
    OUTPUTS,
    RECIPE,
    RESULT,
    WORKFLOW_PREDICATE_TYPE,
    Envelope,
    Statement,
    WorkflowStatement,
)
from verbfleet.schemas.canonical import canonical, is_pin, parse_json
from verbfleet.schemas.contract import Contract, code_digest
from verbfleet.schemas.inputs import BlobRef, ManyFiles, RunInputs
from verbfleet.schemas.job import Receipt, WorkflowReceipt

ENVELOPE = "envelope.json"
MAX_ENVELOPE_BYTES = 1 << 20
MAX_DOCUMENT_BYTES = 64 << 20
"""For the recipe, the inputs and the nodes, which are read whole. Files and outputs are streamed."""

_CONTRACTS = TypeAdapter(list[Contract], config=ConfigDict(defer_build=True))


@dataclass(frozen=True)
class Bundle:
    """Every digest in it has been checked."""

    key_id: str
    receipt: Receipt
    inputs: RunInputs
    adopted: list[Contract]
    members: dict[str, Member]
    reader: Reader

    def read(self, name: str, max_bytes: int = MAX_DOCUMENT_BYTES) -> bytes:
        require_within(name, self.members[name].size, max_bytes)
        return self.reader.read(self.members[name])

    @property
    def files(self) -> list[str]:
        return list(_files_named(self.inputs))

    @property
    def output_parts(self) -> list[str]:
        return list(_parts_named(self.receipt))

    def copy(self, name: str, file: BinaryIO, max_bytes: int) -> None:
        require_within(name, self.members[name].size, max_bytes)
        file.writelines(self.reader.chunks(self.members[name]))


@dataclass(frozen=True)
class WorkflowBundle:
    """A workflow's request, entries and product. Every digest in it has been checked."""

    key_id: str
    receipt: WorkflowReceipt
    members: dict[str, Member]


def write_workflow_bundle(
    file: BinaryIO, envelope: Envelope, result: Any, noun: Callable[[str], bytes]
) -> None:
    writer = Writer(file)
    writer.add(ENVELOPE, [canonical(envelope.to_json())])
    for name, sha256 in WorkflowStatement.read(envelope.payload).subjects.items():
        writer.add(name, [canonical(result) if name == RESULT else noun(f"sha256:{sha256}")])
    writer.finish()


def write_bundle(
    file: BinaryIO,
    envelope: Envelope,
    outputs: Iterable[bytes],
    noun: Callable[[str], bytes],
    blob: Callable[[str], Iterable[bytes]],
) -> None:
    statement = Statement.read(envelope.payload)
    subjects = statement.subjects
    documents = {
        name: noun(f"sha256:{subjects[name]}") for name in (RECIPE, INPUTS, NODES) if name in subjects
    }
    writer = Writer(file)
    for name, body in {ENVELOPE: canonical(envelope.to_json()), **documents}.items():
        writer.add(name, [body])
    for name, sha256 in _files_named(RunInputs.read(parse_json(documents[INPUTS], INPUTS))).items():
        writer.add(name, blob(f"sha256:{sha256}"))
    writer.add(OUTPUTS, outputs)
    for name, sha256 in _parts_named(statement.receipt).items():
        writer.add(name, blob(f"sha256:{sha256}"))
    writer.finish()


@contextmanager
def open_bundle(path: Path, keys: Sequence[PublicKey] | None) -> Iterator[Bundle]:
    """Raises a Refusal that names the first broken link. With `keys` None, anybody may have signed it."""
    with open_any_bundle(path, keys) as bundle:
        if isinstance(bundle, WorkflowBundle):
            message = f"{path} holds a workflow's receipt, which can be verified but not run again"
            raise Refusal(message, code="not_a_run")
        yield bundle


@contextmanager
def open_any_bundle(path: Path, keys: Sequence[PublicKey] | None) -> Iterator[Bundle | WorkflowBundle]:
    with file_errors("read", path):
        file = path.open("rb")
    with file:
        if not file.seekable():
            raise Refusal(f"cannot read {path}: a bundle must be a file, not a pipe", code="file_unreadable")
        yield _checked(Reader(file), keys)


def _checked(reader: Reader, keys: Sequence[PublicKey] | None) -> Bundle | WorkflowBundle:
    members = {ENVELOPE: reader.expect(ENVELOPE, MAX_ENVELOPE_BYTES)}

    def take(name: str, sha256: str, named_by: str, max_bytes: int = MAX_MEMBER_BYTES) -> None:
        members[name] = reader.expect(name, max_bytes)
        if (found := reader.sha256(members[name])) != sha256:
            message = f"{name} was changed: its SHA-256 is {found}, but {named_by} names {sha256}"
            raise Refusal(message, code="digest_mismatch")

    envelope = _envelope(reader.read(members[ENVELOPE]))
    if keys is not None:
        envelope.require_signed(keys)
    if f'"predicateType":"{WORKFLOW_PREDICATE_TYPE}"'.encode() in envelope.payload:
        workflow = WorkflowStatement.read(envelope.payload)
        for name, sha256 in workflow.subjects.items():
            take(name, sha256, "the envelope")
        reader.expect_end()
        return WorkflowBundle(envelope.key_id, workflow.receipt, members)
    statement = Statement.read(envelope.payload)
    for name in (RECIPE, INPUTS, NODES):
        if name in statement.subjects:
            take(name, statement.subjects[name], "the envelope", MAX_DOCUMENT_BYTES)
    inputs = RunInputs.read(parse_json(reader.read(members[INPUTS]), INPUTS))
    adopted = _adopted(reader.read(members[NODES]), statement.receipt) if NODES in members else []
    for name, sha256 in _files_named(inputs).items():
        take(name, sha256, INPUTS)
    take(OUTPUTS, statement.subjects[OUTPUTS], "the envelope")
    for name, sha256 in _parts_named(statement.receipt).items():
        take(name, sha256, "the receipt")
    reader.expect_end()
    return Bundle(envelope.key_id, statement.receipt, inputs, adopted, members, reader)


def _envelope(body: bytes) -> Envelope:
    try:
        document = parse_json(body, ENVELOPE)
    except Refusal as refusal:
        raise Refusal(refusal.message, code="envelope_malformed") from None
    if canonical(document) != body:
        raise Refusal(f"{ENVELOPE} was changed: it is not canonical JSON", code="envelope_malformed")
    return Envelope.read(document)


def _files_named(inputs: RunInputs) -> dict[str, str]:
    """Each uploaded file's digest, by its name in the bundle."""
    given = [value for value in inputs.inputs.values() if isinstance(value, dict)]
    files = [BlobRef.parse(value, f"a file in {INPUTS}") for value in given if "$blob" in value]
    many = (ManyFiles.parse(value, f"the files in {INPUTS}") for value in given if "$blobs" in value)
    files += (file for value in many for file in value.files)
    digests = {file.blob.removeprefix("sha256:") for file in files}
    return {f"files/{sha256}": sha256 for sha256 in sorted(digests)}


def _parts_named(receipt: Receipt) -> dict[str, str]:
    """The digest of each Parquet part of the outputs, by its name in the bundle."""
    pins = getattr(receipt, "output_parts", [])
    if not isinstance(pins, list) or not all(map(is_pin, pins)):
        raise Refusal("the receipt's output_parts are not pins", code="bundle_malformed")
    digests = (pin.removeprefix("sha256:") for pin in pins)
    return {f"outputs/{sha256}.parquet": sha256 for sha256 in digests}


def _adopted(body: bytes, receipt: Receipt) -> list[Contract]:
    parse_json(body, NODES)
    try:
        contracts = _CONTRACTS.validate_json(body, strict=True)
    except ValidationError:
        raise Refusal(f"{NODES} is not a list of node contracts", code="bundle_malformed") from None
    for contract in contracts:
        if not (contract.source_code and _has_adopted_form(contract)):
            raise Refusal(f"{NODES} holds a node that is not an adopted one", code="bundle_malformed")
        node_id = contract.node_id
        if not code_digest(contract.source_code) == contract.code_sha256 == receipt.nodes.get(node_id):
            message = f"the source of {node_id[:130]!r} in {NODES} is not the one that the receipt names"
            raise Refusal(message, code="digest_mismatch")
    return contracts


def _has_adopted_form(contract: Contract) -> bool:
    """The compiler trusts contracts, and only a node marked as adopted gets a confined sandbox of its own."""
    return (
        contract.origin == "adopted"
        and bool(contract.outputs)
        and all(port.name.isidentifier() for port in (*contract.inputs, *contract.outputs))
        and not any(param.one_per or param.format for param in contract.params)
    )
