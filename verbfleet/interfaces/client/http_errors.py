"""The API's problems as the errors that a direct connection would raise."""

from contextlib import suppress

import httpx

from verbfleet import errors

KINDS: dict[int, type[errors.VerbfleetError]] = {
    401: errors.Forbidden,
    403: errors.Forbidden,
    404: errors.NotFound,
    409: errors.Conflict,
    413: errors.TooLarge,
    429: errors.Unavailable,
}


def error_of(response: httpx.Response, url: str) -> errors.VerbfleetError:
    status = response.status_code
    kind = KINDS.get(status, errors.Unavailable if status >= 500 else errors.Refusal)
    with suppress(ValueError, KeyError, TypeError):
        problem = response.json()
        return kind(problem["detail"], code=problem["code"], diagnostics=problem["diagnostics"])
    answered = f"{url} (VERBFLEET_URL) answered {status} {response.reason_phrase}"
    if kind in (errors.Unavailable, errors.TooLarge):  # As a proxy in front of the API would.
        return kind(answered)
    moved = f"; it points to {response.headers['location']}" if response.has_redirect_location else ""
    return errors.Misconfigured(f"{answered}, and not as a verbfleet API does{moved}")
