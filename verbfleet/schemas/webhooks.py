"""An address that is told of a scope's events, and how each delivery went."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from verbfleet.schemas.base import Document, Name
from verbfleet.schemas.job import Report


class NewWebhook(Document):
    name: Name
    url: Annotated[str, Field(pattern=r"^[^\x00-\x20]*$", max_length=2000)]
    """HTTPS to a public address, unless the operator has allowed the host."""


class Delivery(Report):
    id: str
    """The `webhook-id` header, the same on every try."""
    type: str
    """`job.ended`, `job.asks` or `webhook.test`."""
    job_id: str | None
    state: str
    """`pending`, `delivered` or, after a day of tries, `failed`."""
    tries: int
    error: str | None
    """What went wrong on the last try."""
    created_at: datetime
    next_try_at: datetime | None


class Webhook(Report):
    name: str
    url: str
    """Its path may be a secret, so only an owner sees more than the host."""
    added_by: str | None
    added_at: datetime
    pending: int
    failed: int
    last_delivery: Delivery | None


class WebhookWithSecret(Webhook):
    secret: str = Field(repr=False)
    """What the receiver verifies signatures with. It is never shown again."""
