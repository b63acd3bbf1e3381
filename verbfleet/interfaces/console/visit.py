"""One request to the console: who makes it, the form that it carries, and the page that answers it."""

import hashlib
import hmac
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from http import HTTPStatus
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.datastructures import FormData

from verbfleet.engine.compiler.catalog import Catalog
from verbfleet.errors import Forbidden, Refusal, TooLarge, VerbfleetError
from verbfleet.interfaces.api.access import Caller, CallerService, Unauthenticated
from verbfleet.interfaces.api.dependencies import authenticator_of
from verbfleet.interfaces.console.rendering import templates
from verbfleet.jobs.reviews import Reviews
from verbfleet.schemas.canonical import digest
from verbfleet.schemas.job import Job
from verbfleet.settings import Settings
from verbfleet.store.database.provenance import Review
from verbfleet.store.database.sign_ins import SignIns
from verbfleet.workflow.titles import Titles

SIGN_IN_COOKIE, FORM_COOKIE = "verbfleet_sign_in", "verbfleet_form"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}


class Visit:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.authenticator = authenticator_of(request)
        self.fleet = self.authenticator.fleet
        self.sign_ins = SignIns(self.fleet.store.database)
        self.cookie = request.cookies.get(SIGN_IN_COOKIE, "")
        self._secret = request.cookies.get(FORM_COOKIE) or secrets.token_urlsafe(32)
        self._service: CallerService | None = None
        request.state.visit = self

    def sign_in(self) -> None:
        """On every request, so that a revoked token stops working at once."""
        if not self.authenticator.needs_tokens():
            caller = self.authenticator.authenticate(None, self.request)
        elif token := self.sign_ins.find(self.cookie):
            caller = Caller.holding(token)
        else:
            raise Unauthenticated("sign in first")
        self._service = self.authenticator.service(caller)

    @property
    def service(self) -> CallerService:
        if self._service is None:
            raise Unauthenticated("sign in first")
        return self._service

    @property
    def form_key(self) -> str:
        """The CSRF token, bound to this browser and its sign-in."""
        return hmac.new(
            self._secret.encode(), self.cookie.encode(errors="replace"), hashlib.sha256
        ).hexdigest()

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(self.service.nodes(), parse_queries=self.service.parse_queries)

    @cached_property
    def reviews(self) -> Reviews:
        return Reviews(self.fleet.store, self.service.scope)

    @cached_property
    def open_reviews(self) -> list[Review]:
        """Those that wait for this person: to adopt, or to revise unless that has been asked for."""
        caller, store = self.service.caller, self.fleet.store
        return [
            review
            for review in self.reviews.open()
            if (review.decision == "accept" and caller.may("owner"))
            or (
                review.decision == "revise"
                and (caller.name in (None, *review.authors) or not review.authors)
                and not store.jobs.with_key(caller.scope, button_key(review.job_id, "next 0"))
            )
        ]

    def subject(self, job: Job) -> str:
        """A job of an earlier release may have no title yet."""
        return job.title or Titles(self.fleet.store, job.scope).of(job.verb, self.service.request(job.id))

    def url(self, *parts: str, **query: object) -> str:
        path = "/".join(quote(part, safe=":") for part in parts)
        given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
        return f"{self.request.scope['root_path']}/{path}{'?' if given else ''}{given}"

    def go(self, *parts: str, **query: object) -> Response:
        return RedirectResponse(self.url(*parts, **query), HTTPStatus.SEE_OTHER)

    def page(self, template: str, /, *, status: int = 200, **context: Any) -> Response:
        frame = {
            "url": self.url,
            "form_key": self.form_key,
            "who": self._service and self._service.caller,
            "has_token": self.authenticator.known_to_need_tokens,
            "flower_url": self.fleet.settings.flower_url,
            "asking": self._count_asking(),
        }
        response = HTMLResponse(templates.get_template(template).render(frame | context), status, HEADERS)
        if FORM_COOKIE not in self.request.cookies:
            self.set_cookie(response, FORM_COOKIE, self._secret)
        return response

    def set_cookie(self, response: Response, name: str, value: str | None) -> None:
        """None removes it."""
        request = self.request
        is_https = request.url.scheme == "https" or request.headers.get("x-forwarded-proto") == "https"
        response.set_cookie(
            name,
            value or "",
            max_age=None if value else 0,
            path=request.scope["root_path"],
            secure=is_https,
            httponly=True,
            samesite="lax",
        )

    @asynccontextmanager
    async def form(self, limit: int) -> AsyncIterator[FormData]:
        """The posted form, if it came from one of this console's own pages."""
        headers = self.request.headers
        if headers.get("sec-fetch-site", "same-origin") != "same-origin":
            raise Forbidden("another site may not post to the console", code="cross_site_form")
        if "transfer-encoding" in headers:
            raise Refusal("a form must state its length")
        if int(headers.get("content-length", 0)) > limit:
            raise TooLarge(f"this is larger than the limit of {limit:,} bytes")
        async with self.request.form(max_part_size=self.fleet.settings.max_request_bytes) as form:
            if not hmac.compare_digest(text_of(form, "form_key").encode(), self.form_key.encode()):
                message = (
                    "this form is out of date, or is not the console's own; reload the page and try again"
                )
                raise Forbidden(message, code="cross_site_form")
            yield form

    def _count_asking(self) -> int:
        with suppress(VerbfleetError):  # The page may be the one that reports an outage.
            return self.fleet.store.jobs.count_asking(self.service.scope) + len(self.open_reviews)
        return 0


def button_key(job_id: str, button: str, after: str | None = None) -> str:
    """The idempotency key of what a button on a job's page sends. See `sending.py`."""
    return f"console:{digest([job_id, button, after or None])}"


def text_of(form: FormData, name: str) -> str:
    value = form.get(name)
    return value.replace("\r\n", "\n") if isinstance(value, str) else ""


def _signed_in(request: Request) -> Visit:
    visit = Visit(request)
    visit.sign_in()
    return visit


SignedIn = Annotated[Visit, Depends(_signed_in)]


def _form_within(limit: Callable[[Settings], int]) -> Callable[[Visit], AsyncIterator[FormData]]:
    async def read(visit: SignedIn) -> AsyncIterator[FormData]:
        async with visit.form(limit(visit.fleet.settings)) as form:
            yield form

    return read


Posted = Annotated[FormData, Depends(_form_within(lambda settings: settings.max_request_bytes))]
PostedWithFiles = Annotated[
    FormData, Depends(_form_within(lambda settings: settings.max_request_bytes + settings.max_input_bytes))
]
