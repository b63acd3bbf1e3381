"""A tool with its arguments: as a request, and as a command line that sends the same."""

import json
import shlex
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit

from verbfleet import Refusal

from case_planner.base import Json, as_text
from case_planner.tools.declared import PATH_PARAMETER, Http, Parameter, Target, Tool
from case_planner.tools.statements import with_literals

RANDOM_KEY = "$(od -An -N16 -tx1 /dev/urandom | tr -dc 0-9a-f)"


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    """With its query."""
    headers: dict[str, str]
    body: str | None


def request_of(tool: Tool, http: Http, arguments: Json) -> Request:
    """Refuses a value that its place in the request cannot hold."""
    other = Parameter(place="query" if http.method in ("GET", "DELETE") else "body")
    parameters = tool.parameters
    places: dict[str, Json] = {"path": {}, "query": {}, "header": {}, "body": {}}
    for name, value in arguments.items():
        place = parameters.get(name, other).place
        places[place][name.removeprefix("body.") if place == "body" else name] = value
    path = fill_path(http.path, places["path"])
    if places["query"]:
        path += ("&" if "?" in path else "?") + _encoded(places["query"])
    headers = {name: as_text(value) for name, value in places["header"].items()}
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise Refusal(f"the header {name} can hold only one line of ASCII, not {value!r}")
    body = None
    if http.body == "form":
        body, media = _encoded(places["body"]), "application/x-www-form-urlencoded"
    elif places["body"] or (other.place == "body" and http.body == "json"):
        content = places["body"].get("body") if http.body == "value" else places["body"]
        body, media = json.dumps(content, ensure_ascii=False), "application/json"
    return Request(
        http.method, path, ({} if body is None else {"Content-Type": media}) | http.headers | headers, body
    )


def fill_path(path: str, values: Json) -> str:
    texts = {name: as_text(value) for name, value in values.items()}
    for name, text in texts.items():
        if text in ("", ".", ".."):
            raise Refusal(f"{name} is part of a path, so it cannot be {text!r}")
    return PATH_PARAMETER.sub(lambda match: quote(texts.get(match[1], match[0]), safe=""), path)


def command_of(tool: Tool, arguments: Json, target: Target) -> str:
    """One line for a POSIX shell. A secret is left as the name of its environment variable."""
    secret = f'"${target.password_env}"' if target.password_env else ""
    if tool.http:
        line = _curl(request_of(tool, tool.http, arguments), target, secret)
        needs_key = tool.http.idempotency_header and tool.http.idempotency_required
        return f'{line} -H "{tool.http.idempotency_header}: {RANDOM_KEY}"' if needs_key else line
    assert tool.sql is not None
    if "\\u0000" in json.dumps(arguments).replace("\\\\", ""):
        raise Refusal("a statement cannot hold a NUL character")
    statement = with_literals(tool.sql.statement, arguments, target.kind)
    if target.kind == "sqlite":
        path = target.url.removeprefix("sqlite:///")
        return _joined(["sqlite3", "-bail", "-json", "-cmd", ".timeout 5000", path, statement])
    line = _joined(["psql", "-X", "--csv", "-d", target.url, "-c", statement])
    return f"PGPASSWORD={secret} {line}" if secret else line


def _curl(request: Request, target: Target, secret: str) -> str:
    """An error's status is shown and is no failure of the command, since a case may expect it."""
    parts = urlsplit(target.url)
    url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}/{request.path.lstrip('/')}"
    words = ["curl", "-sSg", "-X", request.method, url]
    for name, value in request.headers.items():
        words += ["-H", f"{name}: {value}" if value else f"{name};"]
    if request.body is not None:
        words += ["--data-raw", request.body]
    line = _joined([*words, "-w", r"\n%{stderr}HTTP %{http_code}\n"])
    if target.header:
        return f"{line} -H {shlex.quote(target.header + ': ')}{secret}"
    if parts.username:
        return f"{line} -u {shlex.quote(unquote(parts.username) + ':')}{secret}"
    return f"{line} -H 'Authorization: Bearer '{secret}" if secret else line


def _joined(words: list[str]) -> str:
    """SQL is full of single quotes, so it goes in double ones wherever the shell reads nothing into it."""
    return " ".join(
        f'"{word}"' if "'" in word and not set(word) & set('"$`\\!') else shlex.quote(word) for word in words
    )


def _encoded(values: Json) -> str:
    def listed(value: Any) -> list[Any]:
        return value if isinstance(value, list) else [value]

    pairs = [(name, as_text(each)) for name, value in values.items() for each in listed(value)]
    return urlencode(pairs, quote_via=quote)
