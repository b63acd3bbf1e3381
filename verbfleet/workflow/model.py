"""An OpenAI-compatible chat endpoint, asked for one JSON object."""

import json
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any, NamedTuple

from verbfleet.errors import Refusal, VerbfleetError
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject, parse_json
from verbfleet.settings import Settings

COMPLETIONS_PATH = "/chat/completions"
TRIES = 3
FIRST_PAUSE_SECONDS = 0.5
MAX_PAUSE_SECONDS = 30
TICK_SECONDS = 0.05
MAX_REPLY_BYTES = 1 << 20
MAX_REPLY_TOKENS = 8192
PASSING_STATUSES = (408, 409, 429, 500, 502, 503, 504, 529)
MISFIT_STATUSES = (400, 422)

_FILTERED = re.compile(rb'"code":\s*"content_(filter|policy_violation)"')
_FENCED = re.compile(r"^```(?:json)?\s*\n(.*?)^```", re.DOTALL | re.MULTILINE)


class ModelUnavailable(VerbfleetError):
    code = "model_unavailable"


class ModelRefused(ModelUnavailable):
    """Asking again would get the same answer, so the question goes to a person."""

    code = "model_refused"


class UnusableReply(Refusal):
    code = "model_reply_unusable"


@dataclass
class Usage:
    """Replies received, and the tokens that the endpoint counted for them."""

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0

    def add(self, reported: Any) -> None:
        counts = reported if isinstance(reported, dict) else {}
        prompt, completion = (
            count if type(count := counts.get(name)) is int else 0
            for name in ("prompt_tokens", "completion_tokens")
        )
        self.calls += 1
        self.prompt_tokens += prompt
        self.completion_tokens += completion
        self.total_tokens += prompt + completion


class _Response(NamedTuple):
    status: int
    body: bytes
    retry_after: str = ""


class Model:
    def __init__(self, settings: Settings, pulse: Callable[[], None]) -> None:
        self._url = settings.model_url or ""
        self._name = settings.model_name
        self._key = settings.model_key.get_secret_value().strip() if settings.model_key else ""
        self._timeout = settings.model_timeout_seconds
        self._pulse = pulse
        self.usage = Usage()
        self.requests = 0  # Every request sent, whether or not a reply came.

    def draft(self, messages: list[JsonObject], schema: JsonObject) -> JsonObject:
        """An endpoint that refuses the request is asked for less: a schema that is not strict (OpenAI's
        strict mode takes no free-form object), then any JSON, then anything."""

        def held(*, strict: bool) -> JsonObject:
            wanted = {
                "type": "json_schema",
                "json_schema": {"name": "draft", "schema": schema, "strict": strict},
            }
            return {"response_format": wanted, "max_completion_tokens": MAX_REPLY_TOKENS}

        request = {"messages": messages, **({"model": self._name} if self._name else {})}
        for options in (
            held(strict=True),
            held(strict=False),
            {"response_format": {"type": "json_object"}},
            {},
        ):
            response = self._post_patiently({**request, **options})
            if response.status == 400 and _FILTERED.search(response.body):
                raise ModelRefused(f"the endpoint's content filter refused the prompt{self._said(response)}")
            if response.status not in MISFIT_STATUSES:
                break
        if response.status != 200:
            raise ModelUnavailable(f"the model endpoint answered {response.status}{self._said(response)}")
        return self._read(response)

    def _post_patiently(self, request: JsonObject) -> _Response:
        for tried in range(TRIES - 1):
            pause = FIRST_PAUSE_SECONDS * 2**tried
            try:
                response = self._post(request)
            except ModelUnavailable:
                pass
            else:
                if response.status not in PASSING_STATUSES:
                    return response
                if re.fullmatch(r"[0-9]+(\.[0-9]+)?", response.retry_after):
                    pause = min(float(response.retry_after), MAX_PAUSE_SECONDS)
            self._await(Future(), pause)
        return self._post(request)

    def _post(self, request: JsonObject) -> _Response:
        """From a thread, so that the job can still be cancelled while the model thinks."""
        self.requests += 1
        response: Future[_Response] = Future()
        deadline = time.monotonic() + self._timeout

        def send() -> None:
            try:
                response.set_result(self._send(request, deadline))
            except Exception as error:
                # Only the kind of error is told: its text may quote the URL or the key.
                cause = f"the model endpoint could not be reached ({type(error).__name__})"
                response.set_exception(ModelUnavailable(f"{cause}; check VERBFLEET_MODEL_URL"))

        threading.Thread(target=send, name="model-request", daemon=True).start()
        if not self._await(response, self._timeout):
            limit = f"{self._timeout:g} s (VERBFLEET_MODEL_TIMEOUT_SECONDS)"
            raise ModelUnavailable(f"the model endpoint did not reply within {limit}")
        return response.result()

    def _send(self, request: JsonObject, deadline: float) -> _Response:
        import httpx

        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        base = httpx.URL(self._url)
        url = base.copy_with(path=base.path.rstrip("/").removesuffix(COMPLETIONS_PATH) + COMPLETIONS_PATH)
        with httpx.stream("POST", url, json=request, headers=headers, timeout=self._timeout + 1) as response:
            body = bytearray()
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MAX_REPLY_BYTES or time.monotonic() > deadline:
                    break
            return _Response(response.status_code, bytes(body), response.headers.get("Retry-After", ""))

    def _await(self, future: "Future[_Response]", seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not future.done() and time.monotonic() < deadline:
            self._pulse()
            wait([future], TICK_SECONDS)
        return future.done()

    def _read(self, response: _Response) -> JsonObject:
        if len(response.body) > MAX_REPLY_BYTES:
            raise UnusableReply(f"the reply is longer than {MAX_REPLY_BYTES:,} bytes")
        try:
            completion = json.loads(response.body)
            choice = completion["choices"][0]
            message = choice.get("message") or {}
            content = message.get("content")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            cause = f"the model endpoint's reply is not a chat completion{self._said(response)}"
            raise ModelUnavailable(cause) from None
        self.usage.add(completion.get("usage"))
        if refusal := message.get("refusal"):
            raise ModelRefused(f"the model refused: {clip(str(refusal), 300)}")
        if choice.get("finish_reason") in ("content_filter", "refusal"):
            raise ModelRefused(f"the endpoint withheld the model's reply ({choice['finish_reason']})")
        if choice.get("finish_reason") == "length":
            raise UnusableReply("the reply was cut off at the model's token limit; write a shorter one")
        return _object_in(content if isinstance(content, str) else "")

    def _said(self, response: _Response) -> str:
        text = response.body.decode(errors="replace")
        text = " ".join((text.replace(self._key, "[key]") if self._key else text).split())
        return f": {clip(text, 300)}" if text else ""


def _object_in(content: str) -> JsonObject:
    """A model that is not held to a schema may think aloud first, or put its JSON in a code block."""
    text = content.strip()
    if not text.startswith("{"):
        text = text.rpartition("</think>")[2]
        if fenced := _FENCED.search(text):
            text = fenced[1]
    try:
        found = parse_json(text, "the reply")
    except Refusal as refusal:
        raise UnusableReply(refusal.message) from None
    if not isinstance(found, dict):
        raise UnusableReply("the reply is not a JSON object")
    return found
