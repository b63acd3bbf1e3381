"""A receipt as an in-toto Statement in a DSSE envelope."""

import base64
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from verbfleet.errors import Refusal
from verbfleet.receipts.ed25519 import PrivateKey, PublicKey
from verbfleet.schemas.canonical import JsonObject, canonical, is_pin, parse_json
from verbfleet.schemas.job import Receipt

PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:verbfleet:receipt:v1"

# The statement's subjects, under the names that they have in a bundle.
OUTPUTS = "outputs.json"
RECIPE = "recipe.json"
INPUTS = "inputs.json"
NODES = "nodes.json"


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
        return {
            "_type": STATEMENT_TYPE,
            "subject": [{"name": name, "digest": {"sha256": sha}} for name, sha in self.subjects.items()],
            "predicateType": PREDICATE_TYPE,
            "predicate": self.receipt.to_json(),
        }


@dataclass(frozen=True)
class Envelope:
    payload: bytes
    key_id: str
    signature: bytes

    @classmethod
    def seal(cls, statement: Statement, key: PrivateKey) -> "Envelope":
        payload = canonical(statement.to_json())
        return cls(payload, key.public.key_id, key.sign(_signed_bytes(payload)))

    @classmethod
    def read(cls, document: Any) -> "Envelope":
        """Only the exact form that `to_json` writes: the signature does not cover the envelope itself."""
        try:
            (signature,) = document["signatures"]
            envelope = cls(
                base64.b64decode(document["payload"]), signature["keyid"], base64.b64decode(signature["sig"])
            )
            sound = is_pin(f"sha256:{envelope.key_id}") and envelope.to_json() == document
        except (KeyError, TypeError, ValueError):
            sound = False
        if not sound or not isinstance(envelope.key_id, str):
            raise _malformed("it is not a DSSE envelope with one signature, as verbfleet writes them")
        return envelope

    def to_json(self) -> JsonObject:
        return {
            "payload": base64.b64encode(self.payload).decode(),
            "payloadType": PAYLOAD_TYPE,
            "signatures": [{"keyid": self.key_id, "sig": base64.b64encode(self.signature).decode()}],
        }

    def require_signed(self, keys: Iterable[PublicKey]) -> None:
        key = next((key for key in keys if key.key_id == self.key_id), None)
        if key is None:
            message = f"the envelope names the key {self.key_id}, which is not among the keys given"
            raise Refusal(message, code="unknown_key")
        if not key.signed(_signed_bytes(self.payload), self.signature):
            message = f"the signature by key {self.key_id} does not hold: the envelope was changed"
            raise Refusal(message, code="signature_invalid")


def _signed_bytes(payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    return b"DSSEv1 %d %b %d %b" % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(payload), payload)


def _malformed(why: str) -> Refusal:
    return Refusal(f"the envelope cannot be read: {why}", code="envelope_malformed")
