"""The list of webhooks, and one webhook with its deliveries."""

from typing import Literal

from fastapi import APIRouter, Response

from verbfleet.errors import VerbfleetError
from verbfleet.interfaces.api.problems import problem_of
from verbfleet.interfaces.console.visit import Posted, SignedIn, Visit, text_of

SHOWN_DELIVERIES = 50

router = APIRouter(prefix="/webhooks")


@router.get("")
def webhooks_page(visit: SignedIn) -> Response:
    return _show(visit)


@router.post("")
def add(visit: SignedIn, form: Posted) -> Response:
    """The reply is the page itself: a redirect would have to carry the secret."""
    typed = {key: text_of(form, key).strip() for key in ("name", "url")}
    try:
        return _show(visit, added=visit.service.pipelines.webhooks.add(typed))
    except VerbfleetError as error:
        problem = problem_of(error)
        return _show(visit, problem.status, typed=typed, refusal=problem.detail)


@router.get("/{name}")
def webhook_page(visit: SignedIn, name: str) -> Response:
    webhooks = visit.service.pipelines.webhooks
    return visit.page(
        "webhook.html",
        webhook=webhooks.get(name),
        deliveries=webhooks.deliveries(name, SHOWN_DELIVERIES),
        unserved=not visit.service.packs(),
    )


@router.post("/{name}/{action}")
def act(visit: SignedIn, _: Posted, name: str, action: Literal["test", "resend", "remove"]) -> Response:
    webhooks = visit.service.pipelines.webhooks
    {"test": webhooks.test, "resend": webhooks.resend, "remove": webhooks.remove}[action](name)
    return visit.go("webhooks") if action == "remove" else visit.go("webhooks", name)


def _show(visit: Visit, status: int = 200, **context: object) -> Response:
    context = {"added": None, "typed": {}, "refusal": "", **context}
    return visit.page(
        "webhooks.html", status=status, webhooks=visit.service.pipelines.webhooks.all(), **context
    )
