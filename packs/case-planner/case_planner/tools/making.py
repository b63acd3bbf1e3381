"""Creates one entity, once."""

import json
import os
import time
from functools import partial
from typing import Any, Literal

from pydantic_core import to_jsonable_python
from verbfleet import ConnectionFailed, Flow, Refusal, VerbfleetError

from case_planner.base import Json, Model, as_text, clip, lookup
from case_planner.tools.calls import request_of
from case_planner.tools.declared import Envelope, Http, Sql, Tool
from case_planner.tools.statements import bound

PASSING_STATUSES = (408, 425, 429, 502, 503, 504)

UNSENT = ("connection_unreachable", "secret_missing")

Guard = Literal["transaction", "idempotency-key", "idempotent-method", "none"]


class Made(Model):
    fields: Json
    may_be_duplicated: bool = False
    """An earlier try was sent and never answered, and the target cannot tell a repeat."""


class Busy(Exception):
    """The target failed at once, in a way that passes, and a repeat is safe."""


class ToolUnavailable(Exception):
    pass


def guard_of(tool: Tool) -> Guard:
    """How the target tells a repeated call from a new one."""
    if tool.http is None:
        return "transaction" if tool.sql and tool.sql.once else "none"
    if tool.http.idempotency_header:
        return "idempotency-key"
    return "idempotent-method" if tool.http.method in ("GET", "PUT") else "none"


def make(flow: Flow, tool: Tool, arguments: Json, key: str) -> Made:
    """A step. `key` stands for this entity of this case, in whichever job plans it.

    A `Refusal` means that the target made nothing. After any other error it may have.
    """
    if stored := flow.store.get(f"entity/{key}"):
        return Made.model_validate(stored)
    before = flow.store.get(f"tries/{key}", {"unanswered": 0, "refused": 0})
    flow.store[f"tries/{key}"] = before | {"unanswered": before["unanswered"] + 1}
    started = time.monotonic()
    try:
        if tool.sql:
            reply = _execute(flow, tool, tool.sql, arguments, key)
        else:
            assert tool.http is not None
            # A service repeats its refusal to a key that it has refused, even once the cause is mended.
            reply = _send(flow, tool, tool.http, arguments, f"{key}-{before['refused']}")
    except Refusal:
        flow.store[f"tries/{key}"] = before | {"refused": before["refused"] + (not before["unanswered"])}
        raise
    except (Busy, VerbfleetError) as error:
        code = getattr(error, "code", None)
        if code in UNSENT:
            flow.store[f"tries/{key}"] = before
        elif not isinstance(error, Busy | ConnectionFailed):
            raise
        if code not in UNSENT and guard_of(tool) == "none":
            raise ToolUnavailable(str(error)) from None
        passes = code != "secret_missing" and time.monotonic() - started < tool.timeout / 2
        raise (Busy if passes else ToolUnavailable)(str(error)) from None
    fields = {
        name: value for name, value in _unwrapped(reply, tool.envelope).items() if name not in tool.hide
    }
    made = Made(fields=fields, may_be_duplicated=guard_of(tool) == "none" and before["unanswered"] > 0)
    return Made.model_validate(flow.store.setdefault(f"entity/{key}", made))


def is_in_doubt(flow: Flow, key: str) -> bool:
    """A step. Whether a try was sent that the target has not answered."""
    return bool(flow.store.get(f"tries/{key}", {}).get("unanswered"))


def _execute(flow: Flow, tool: Tool, sql: Sql, arguments: Json, key: str) -> Any:
    with flow.database(sql.connection, timeout=tool.timeout) as database:
        call = partial(database.once, key) if sql.once else database.execute
        found = call(sql.statement, bound(arguments))
        if not found and "returning" in sql.statement.lower().split():
            raise Refusal("its statement returned no row, so it made nothing")
    rows = to_jsonable_python(found, bytes_mode="hex", inf_nan_mode="strings", fallback=str)
    return rows[0] if len(rows) == 1 else {"rows": rows} if rows else {}


def _send(flow: Flow, tool: Tool, http: Http, arguments: Json, key: str) -> Any:
    request = request_of(tool, http, arguments)
    response = flow.request(
        http.connection,
        request.method,
        request.path,
        headers=request.headers | {http.idempotency_header or "Idempotency-Key": key},
        content=None if request.body is None else request.body.encode(),
        timeout=tool.timeout,
    )
    text, status = response.text, response.status_code
    if (
        len(secret := os.environ.get(flow.connection(http.connection).password_env or "", "").strip()) >= 8
    ):  # Some services echo a request.
        text = text.replace(secret, "[secret]")
    said = f"{http.connection} answered {status}: {clip(text)}".removesuffix(": ")
    if status in PASSING_STATUSES:
        raise Busy(said)
    if status >= 500:
        raise ToolUnavailable(said)
    if status == 303 or (status == 302 and http.method == "POST"):  # A form's way to say that it is done.
        return {"location": response.headers.get("Location")}
    if not response.is_success:
        raise Refusal(said)
    try:
        reply = json.loads(text, parse_constant=str)
    except ValueError:
        reply = {"body": clip(text, 2000)} if text.strip() else {}
    for path, wanted in (tool.envelope.success if tool.envelope else {}).items():
        try:
            is_good = as_text(lookup(reply, path)) == as_text(wanted)
        except LookupError:
            is_good = False
        if not is_good:
            raise Refusal(f"{said}, and a good reply has {path} {as_text(wanted)}")
    return reply


def _unwrapped(reply: Any, envelope: Envelope | None) -> Json:
    """Only the envelope's own level is dropped: a `code` inside `data` is a business field."""
    if not isinstance(reply, dict):
        return {"items" if isinstance(reply, list) else "value": reply}
    if envelope is None:
        return reply
    dropped = {*envelope.drop, *(path.partition(".")[0] for path in envelope.success)}
    try:
        inner = lookup(reply, envelope.data) if envelope.data else None
    except LookupError:
        return {name: value for name, value in reply.items() if name not in dropped}
    dropped.add((envelope.data or "").partition(".")[0])
    beside = {name: value for name, value in reply.items() if name not in dropped}
    return beside | ({} if inner is None else _unwrapped(inner, None))
