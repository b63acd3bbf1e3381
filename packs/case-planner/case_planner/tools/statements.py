"""The `:name` parameters of a SQL statement."""

import re
from collections.abc import Callable
from typing import Any

from case_planner.base import as_text

_TOKEN = re.compile(
    r"""(?P<space>(?:\s|--[^\n]*|/\*.*?\*/)+)
      | \b[eE]'(?:\\.|''|[^'\\])*' | '[^']*' | "[^"]*" | (?P<tag>\$\w*\$).*?(?P=tag)
      | :: | (?<!\w):(?P<name>[^\W\d]\w*)""",
    re.DOTALL | re.VERBOSE,
)


def parameter_names(statement: str) -> list[str]:
    return list(dict.fromkeys(match["name"] for match in _TOKEN.finditer(statement) if match["name"]))


def bound(arguments: dict[str, Any]) -> dict[str, Any]:
    """A list or an object is passed as its JSON."""
    return {
        name: as_text(value) if isinstance(value, list | dict) else value for name, value in arguments.items()
    }


def with_literals(statement: str, arguments: dict[str, Any], dialect: str) -> str:
    """The statement on one line, with each parameter's value written in."""
    values = bound(arguments)
    quote = _sqlite_text if dialect == "sqlite" else _postgresql_text

    def replace(match: re.Match[str]) -> str:
        return (
            _literal(values[match["name"]], quote) if match["name"] else " " if match["space"] else match[0]
        )

    return _TOKEN.sub(replace, statement).strip()


def _literal(value: Any, quote: Callable[[str], str]) -> str:
    if isinstance(value, str):
        return quote(value)
    text = as_text(value)
    return f"({text})" if text.startswith("-") else text  # `1-:n` must not become a comment.


def _sqlite_text(text: str) -> str:
    quoted = "'" + text.replace("'", "''") + "'"
    spliced = re.sub(r"[\x00-\x1f\x7f]", lambda match: f"' || char({ord(match[0])}) || '", quoted)
    return quoted if spliced == quoted else f"({spliced})"


def _postgresql_text(text: str) -> str:
    quoted = "'" + text.replace("'", "''") + "'"
    escaped = re.sub(r"[\x00-\x1f\x7f\\]", lambda match: f"\\x{ord(match[0]):02x}", quoted)
    return quoted if escaped == quoted else f"E{escaped}"
