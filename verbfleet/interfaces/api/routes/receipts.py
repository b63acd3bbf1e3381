"""Signed receipts, and the public keys that check them."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from verbfleet.interfaces.api.dependencies import Parameters, Service
from verbfleet.jobs.service import MAX_PAGE
from verbfleet.schemas.receipts import DigestKind, RecordedKey, SignedReceipt

router = APIRouter(prefix="/v1", tags=["receipts"])


class ReceiptFilter(Parameters):
    digest: str
    """A SHA-256 in hexadecimal."""
    by: DigestKind | None = None
    """What it is the digest of. Unset, any of them."""
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE)] = 50


@router.get("/jobs/{job_id}/receipt")
def get_receipt(job_id: str, service: Service) -> SignedReceipt:
    return service.receipt(job_id)


@router.get("/receipts")
def find_receipts(service: Service, query: Annotated[ReceiptFilter, Query()]) -> list[SignedReceipt]:
    return service.receipts(query.digest, by=query.by, limit=query.limit)


@router.get("/keys")
def list_keys(service: Service) -> list[RecordedKey]:
    """Every public key that has signed for this fleet."""
    return service.public_keys()
