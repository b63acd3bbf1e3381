"""Signed receipts, and the keys that signed them, as every way in reports them."""

from datetime import datetime
from typing import Literal

from verbfleet.schemas.base import Sha256
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Receipt, Report

DigestKind = Literal["recipe", "plan", "input", "output", "receipt"]
SignatureState = Literal["valid", "invalid", "unknown_key", "unsigned"]


class SignedReceipt(Report):
    job_id: str
    receipt_sha256: Sha256
    receipt: Receipt
    envelope: JsonObject | None
    """A DSSE envelope around an in-toto Statement whose predicate is the receipt."""
    key_id: str | None
    signature: SignatureState
    """Whether the envelope holds this very receipt, signed by a key that the fleet has on record."""


class RecordedKey(Report):
    key_id: Sha256
    pem: str
    """The public key."""
    recorded_at: datetime
