"""The API's problems as the errors that a direct connection would raise."""

from contextlib import suppress

import httpx

from verbfleet.errors import (
    Conflict,
    Forbidden,
    Misconfigured,
    NotFound,
    Refusal,
    TooLarge,
    Unavailable,
    VerbfleetError,
)

KINDS: dict[int, type[VerbfleetError]] = {
    401: Forbidden,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    413: TooLarge,
    429: Unavailable,
}


def error_of(response: httpx.Response, url: str) -> VerbfleetError:
    status = response.status_code
    kind = KINDS.get(status, Unavailable if status >= 500 else Refusal)
    with suppress(ValueError, KeyError, TypeError):
        problem = response.json()
        return kind(problem["detail"], code=problem["code"], diagnostics=problem["diagnostics"])
    answered = f"{url} (VERBFLEET_URL) answered {status} {response.reason_phrase}"
    if kind in (Unavailable, TooLarge):  # As a proxy in front of the API would.
        return kind(answered)
    moved = f"; it points to {response.headers['location']}" if response.has_redirect_location else ""
    return Misconfigured(f"{answered}, and not as a verbfleet API does{moved}")
