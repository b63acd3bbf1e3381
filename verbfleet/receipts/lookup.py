"""One scope's receipts, each verified against the public keys on record."""

import re
from typing import Any, get_args

from verbfleet.errors import Conflict, Refusal
from verbfleet.receipts.ed25519 import PublicKey
from verbfleet.receipts.envelope import Envelope, Statement
from verbfleet.receipts.keyring import recorded_keys
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import digest
from verbfleet.schemas.job import Job, Receipt
from verbfleet.schemas.receipts import DigestKind, RecordedKey, SignatureState, SignedReceipt
from verbfleet.store.database.receipts import StoredReceipt
from verbfleet.store.store import Store

MAX_FOUND = 1000


class ReceiptLookup:
    def __init__(self, store: Store) -> None:
        self._store = store

    def of_job(self, job: Job) -> SignedReceipt:
        stored = self._store.receipts.of_job(job.scope, job.id)
        if stored is None:
            why = job.error.message if job.error else f"it is a {job.verb} job, and {job.state}"
            raise Conflict(f"job {job.id} has no receipt: {why}", code="no_receipt")
        return _verified(stored, self._keys())

    def find(self, scope: str, sha256: str, by: DigestKind | None, limit: int) -> list[SignedReceipt]:
        """Newest first. With no `by`, the digest may be of any kind."""
        wanted = sha256.lower().removeprefix("sha256:")
        if not re.fullmatch(r"[0-9a-f]{64}", wanted):
            raise Refusal(f"{clip(sha256, 80)!r} is not a SHA-256 digest, which has 64 hexadecimal digits")
        if not 1 <= limit <= MAX_FOUND:
            raise Refusal(f"a look-up gives from 1 to {MAX_FOUND} receipts, not {limit}")
        kinds = get_args(DigestKind)
        if by not in (None, *kinds):
            raise Refusal(f"receipts are found by {', '.join(kinds)}, not by {clip(str(by), 80)!r}")
        found: dict[str, StoredReceipt] = {}
        for kind in [by] if by else kinds:
            column: Any = f"{kind}_sha256"
            found |= {row.job_id: row for row in self._store.receipts.find(scope, column, wanted, limit)}
        keys = self._keys()
        return [_verified(stored, keys) for stored in list(found.values())[:limit]]

    def public_keys(self) -> list[RecordedKey]:
        return recorded_keys(self._store.database)

    def _keys(self) -> list[PublicKey]:
        return [key for record in self.public_keys() for key in PublicKey.all_in(record.pem)]


def _verified(stored: StoredReceipt, keys: list[PublicKey]) -> SignedReceipt:
    key_id = None
    state: SignatureState = "unsigned"
    if stored.envelope is not None:
        try:
            envelope = Envelope.read(stored.envelope)
            key_id = envelope.key_id
            envelope.require_signed(keys)
            signed = digest(Statement.read(envelope.payload).receipt.to_json())
            state = "valid" if signed == stored.receipt_sha256 == digest(stored.receipt) else "invalid"
        except Refusal as refusal:
            state = "unknown_key" if refusal.code == "unknown_key" else "invalid"
    return SignedReceipt(
        job_id=stored.job_id,
        receipt_sha256=stored.receipt_sha256,
        receipt=Receipt.model_validate(stored.receipt),
        envelope=stored.envelope,
        key_id=key_id,
        signature=state,
    )
