"""SQL text for a user's database: quoted names, and the places of parameters."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from verbfleet.errors import Refusal

_QUOTED = r"""--[^\n]* | /\*.*?(?:\*/|\Z) | '[^']*'? | "[^"]*"? """
_NOT_CODE = {
    "postgresql": rf"""(?<!\w)[eE]'(?:[^'\\]|\\.|'')*'? | {_QUOTED}
        | (?<![\w$])(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z)""",
    "sqlite": rf"{_QUOTED} | `[^`]*`? | \[[^\]]*\]?",
}


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def with_parameters(
    sql: str, dialect: str, sigil: str, params: Mapping[str, Any], spell: Callable[[str], str]
) -> str:
    """`sql` with `spell(name)` in place of each `sigil` and name that is outside strings and comments."""

    def replaced(found: re.Match[str]) -> str:
        if (name := found["name"]) is None:
            return found[0]
        if name not in params:
            raise Refusal(f"the statement has the parameter {sigil}{name}, and no value was given for it")
        return spell(name)

    parameter = rf"(?<![\w:$]){re.escape(sigil)}(?P<name>[^\W\d]\w*)"
    return re.sub(f"{_NOT_CODE[dialect]} | {parameter}", replaced, sql, flags=re.VERBOSE | re.DOTALL)


def without_semicolon(sql: str, dialect: str) -> str:
    """Less those that close it, which only comments can follow."""

    def blanked(found: re.Match[str]) -> str:
        return (" " if found[0].startswith(("--", "/*")) else "x") * len(found[0])

    code = re.sub(_NOT_CODE[dialect], blanked, sql, flags=re.VERBOSE | re.DOTALL)
    return sql[: len(code.rstrip("; \t\r\n"))]
