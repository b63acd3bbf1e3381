"""Webhooks and their deliveries."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.concurrency import run_in_threadpool

from verbfleet.interfaces.api.dependencies import Limited, Service, json_of
from verbfleet.interfaces.api.openapi import takes
from verbfleet.schemas.webhooks import Delivery, NewWebhook, Webhook, WebhookWithSecret

router = APIRouter(prefix="/v1/webhooks", tags=["webhooks"])


@router.get("")
def list_webhooks(service: Service) -> list[Webhook]:
    return service.pipelines.webhooks.all()


@router.post("", status_code=201, openapi_extra=takes(NewWebhook.model_json_schema()))
async def add_webhook(request: Request, service: Service) -> WebhookWithSecret:
    """It gets the scope's events from now on. Only this reply has its secret. For owners."""
    return await run_in_threadpool(service.pipelines.webhooks.add, await json_of(request))


@router.get("/{webhook}")
def get_webhook(webhook: str, service: Service) -> Webhook:
    return service.pipelines.webhooks.get(webhook)


@router.get("/{webhook}/deliveries")
def list_deliveries(webhook: str, service: Service, query: Annotated[Limited, Query()]) -> list[Delivery]:
    """Newest first."""
    return service.pipelines.webhooks.deliveries(webhook, query.limit)


@router.post("/{webhook}/test")
def test_webhook(webhook: str, service: Service) -> Delivery:
    """Have a worker send it a `webhook.test` event. For owners."""
    return service.pipelines.webhooks.test(webhook)


@router.post("/{webhook}/resend")
def resend_to_webhook(webhook: str, service: Service) -> Webhook:
    """Try again, now, every delivery that has failed so far. For owners."""
    return service.pipelines.webhooks.resend(webhook)


@router.delete("/{webhook}")
def remove_webhook(webhook: str, service: Service) -> Webhook:
    """What it is still owed is dropped. For owners."""
    return service.pipelines.webhooks.remove(webhook)
