"""A receipt as an in-toto Statement in a DSSE envelope."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from securesystemslib import dsse
from securesystemslib.exceptions import VerificationError

from verbfleet.errors import Refusal
from verbfleet.receipts.ed25519 import PrivateKey, PublicKey
from verbfleet.schemas.canonical import JsonObject, canonical, is_pin, parse_json
from verbfleet.schemas.job import Receipt, WorkflowReceipt

PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:verbfleet:receipt:v1"
WORKFLOW_PREDICATE_TYPE = "urn:verbfleet:workflow-receipt:v1"

# The statement's subjects, under the names that they have in a bundle.
OUTPUTS = "outputs.json"
RECIPE = "recipe.json"
INPUTS = "inputs.json"
NODES = "nodes.json"
RESULT = "result.json"


@dataclass(frozen=True)
class Statement:
    receipt: Receipt
    subjects: Mapping[str, str]
    """Each document's SHA-256, by name."""

    @classmethod
    def about(cls, receipt: Receipt, inputs_pin: str, nodes_pin: str | None) -> "Statement":
        """`input_sha256` covers decoded values, so the kept inputs are named too: they need no decoder."""
        pins = {INPUTS: inputs_pin, NODES: nodes_pin}
        kept = {name: pin.removeprefix("sha256:") for name, pin in pins.items() if pin}
        return cls(receipt, {OUTPUTS: receipt.output_sha256, RECIPE: receipt.recipe_sha256, **kept})

    @classmethod
    def read(cls, payload: bytes) -> "Statement":
        document = parse_json(payload, "the envelope's payload")
        try:
            subjects = {subject["name"]: subject["digest"]["sha256"] for subject in document["subject"]}
            statement = cls(Receipt.model_validate(document["predicate"], strict=True), subjects)
            sound = (
                (document["_type"], document["predicateType"]) == (STATEMENT_TYPE, PREDICATE_TYPE)
                and subjects.keys() - {NODES} == {OUTPUTS, RECIPE, INPUTS}
                and all(
                    is_pin(f"sha256:{digest}") and isinstance(digest, str) for digest in subjects.values()
                )
                and subjects[OUTPUTS] == statement.receipt.output_sha256
                and subjects[RECIPE] == statement.receipt.recipe_sha256
            )
        except (KeyError, TypeError, ValidationError):
            sound = False
        if not sound:
            raise _malformed(f"its payload is not an in-toto Statement of a receipt ({PREDICATE_TYPE})")
        return statement

    def to_json(self) -> JsonObject:
        return _statement(self.subjects, PREDICATE_TYPE, self.receipt.to_json())


@dataclass(frozen=True)
class WorkflowStatement:
    receipt: WorkflowReceipt

    @property
    def subjects(self) -> dict[str, str]:
        receipt = self.receipt
        return {
            "request.json": receipt.request_sha256,
            "entries.json": receipt.entries_sha256,
            RESULT: receipt.result_sha256,
        }

    @classmethod
    def read(cls, payload: bytes) -> "WorkflowStatement":
        document = parse_json(payload, "the envelope's payload")
        with suppress(KeyError, TypeError, ValidationError):
            statement = cls(WorkflowReceipt.model_validate(document["predicate"], strict=True))
            if statement.to_json() == document:
                return statement
        raise _malformed(f"its payload is not an in-toto Statement of a workflow ({WORKFLOW_PREDICATE_TYPE})")

    def to_json(self) -> JsonObject:
        return _statement(self.subjects, WORKFLOW_PREDICATE_TYPE, self.receipt.signed_part())


def _statement(subjects: Mapping[str, str], predicate_type: str, predicate: JsonObject) -> JsonObject:
    return {
        "_type": STATEMENT_TYPE,
        "subject": [{"name": name, "digest": {"sha256": sha}} for name, sha in subjects.items()],
        "predicateType": predicate_type,
        "predicate": predicate,
    }


@dataclass(frozen=True)
class Envelope:
    """A DSSE envelope with one signature."""

    _dsse: dsse.Envelope

    @classmethod
    def seal(cls, statement: Statement | WorkflowStatement, key: PrivateKey) -> "Envelope":
        envelope = dsse.Envelope(canonical(statement.to_json()), PAYLOAD_TYPE, {})
        envelope.sign(key.signer)
        return cls(envelope)

    @classmethod
    def read(cls, document: Any) -> "Envelope":
        """Only the exact form that `to_json` writes: the signature does not cover the envelope itself."""
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            (signature,) = document["signatures"]
            known = {"keyid": signature["keyid"], "sig": signature["sig"]}
            envelope = cls(dsse.Envelope.from_dict(document | {"signatures": [known]}))
            is_ours = is_pin("sha256:" + envelope.key_id) and document["payloadType"] == PAYLOAD_TYPE
            if is_ours and envelope.to_json() == document:
                return envelope
        raise _malformed("it is not a DSSE envelope with one signature, as verbfleet writes them")

    @property
    def payload(self) -> bytes:
        return self._dsse.payload

    @property
    def key_id(self) -> str:
        return next(iter(self._dsse.signatures))

    def to_json(self) -> JsonObject:
        return self._dsse.to_dict()

    def require_signed(self, keys: Iterable[PublicKey]) -> None:
        key = next((key for key in keys if key.key_id == self.key_id), None)
        if key is None:
            message = f"the envelope names the key {self.key_id}, which is not among the keys given"
            raise Refusal(message, code="unknown_key")
        try:
            self._dsse.verify([key.verifier], threshold=1)
        except VerificationError:
            message = f"the signature by key {self.key_id} does not hold: the envelope was changed"
            raise Refusal(message, code="signature_invalid") from None


def _malformed(why: str) -> Refusal:
    return Refusal(f"the envelope cannot be read: {why}", code="envelope_malformed")
