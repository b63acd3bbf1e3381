"""Signing in with a token, and out again."""

import re
from http import HTTPStatus

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from starlette.concurrency import run_in_threadpool

from verbfleet.interfaces.api.access import Unauthenticated
from verbfleet.interfaces.console.visit import SIGN_IN_COOKIE, Posted, SignedIn, Visit, text_of

MAX_FORM_BYTES = 16 << 10
TOKEN_COOKIE = "verbfleet_token"
"""Release 0.1.0 kept the token itself in this one."""

router = APIRouter()


def ask_to_sign_in(visit: Visit) -> Response:
    request = visit.request
    wanted = request.url.path + (f"?{request.url.query}" if request.url.query else "")
    response = visit.go("sign-in", then=wanted if request.method == "GET" else None)
    for name in request.cookies.keys() & {SIGN_IN_COOKIE, TOKEN_COOKIE}:
        visit.set_cookie(response, name, None)
    return response


@router.get("/sign-in")
def sign_in_page(request: Request, then: str = "") -> Response:
    visit = Visit(request)
    needed = visit.authenticator.needs_tokens()
    return visit.page("signin.html", then=then, fault=None) if needed else visit.go()


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    visit = Visit(request)
    async with visit.form(MAX_FORM_BYTES) as form:
        token, then = text_of(form, "token").strip(), text_of(form, "then")
    try:
        await run_in_threadpool(visit.authenticator.authenticate, token, request)
    except Unauthenticated as refusal:
        return visit.page("signin.html", status=HTTPStatus.FORBIDDEN, then=then, fault=refusal.message)
    is_ours = re.fullmatch(re.escape(visit.url()) + r"[\w:%.?&=+/-]*", then, re.ASCII) and ".." not in then
    response = RedirectResponse(then if is_ours else visit.url(), HTTPStatus.SEE_OTHER)
    await run_in_threadpool(visit.sign_ins.end, visit.cookie)
    visit.set_cookie(response, SIGN_IN_COOKIE, await run_in_threadpool(visit.sign_ins.begin, token))
    return response


@router.post("/sign-out")
def sign_out(visit: SignedIn, _: Posted) -> Response:
    visit.sign_ins.end(visit.cookie)
    response = visit.go("sign-in")
    visit.set_cookie(response, SIGN_IN_COOKIE, None)
    return response
