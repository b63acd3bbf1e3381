"""Receipts, written with their job's end and found by job or by digest."""

import json
from dataclasses import dataclass
from typing import Literal, get_args

from sqlalchemy import select

from verbfleet.schemas.canonical import JsonObject, canonical, compact, is_pin, sha256
from verbfleet.schemas.job import Receipt
from verbfleet.store.database.connection import Database, Row
from verbfleet.store.database.tables.receipts import receipts

RunDigest = Literal["recipe_sha256", "plan_sha256", "input_sha256", "output_sha256"]


@dataclass(frozen=True)
class StoredReceipt:
    job_id: str
    receipt_sha256: str
    receipt: JsonObject
    envelope: JsonObject | None


class Receipts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of_job(self, scope: str, job_id: str) -> StoredReceipt | None:
        query = select(receipts).where(receipts.c.scope == scope, receipts.c.job_id == job_id)
        row = self._database.first(query)
        return None if row is None else _stored(row)

    def find(
        self, scope: str, by: RunDigest | Literal["receipt_sha256"], digest: str, limit: int = 50
    ) -> list[StoredReceipt]:
        """Newest first."""
        if not is_pin(f"sha256:{digest}"):
            return []
        query = select(receipts).where(receipts.c.scope == scope, receipts.c[by] == digest)
        rows = self._database.run(query.order_by(receipts.c.created_at.desc()).limit(limit))
        return [_stored(row) for row in rows]


def receipt_columns(scope: str, job_id: str, receipt: Receipt, envelope: JsonObject | None) -> JsonObject:
    document = receipt.to_json()
    body = canonical(document)
    row = {
        "job_id": job_id,
        "scope": scope,
        "receipt": body.decode(),
        "receipt_sha256": sha256(body),
        "envelope": None if envelope is None else compact(envelope).decode(),
    }
    return row | {name: document[name] for name in get_args(RunDigest)}


def _stored(row: Row) -> StoredReceipt:
    envelope = None if row.envelope is None else json.loads(row.envelope)
    return StoredReceipt(row.job_id, row.receipt_sha256, json.loads(row.receipt), envelope)
