"""Prints users' text as text: never as Rich markup, and never as escape sequences."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

out = Console(highlight=False, markup=False, emoji=False)
err = Console(highlight=False, markup=False, emoji=False, stderr=True)

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def plain(value: Any, style: str = "") -> Text:
    if isinstance(value, Text):
        return value
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return Text(printable(text), style)


def say(*parts: Any, console: Console = out) -> None:
    """One line that the terminal wraps, so that digests and paths can be copied whole."""
    console.print(Text(" ").join(map(plain, parts)), soft_wrap=True)


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]], right: Sequence[str] = ()) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for header in headers:
        grid.add_column(plain(header), justify="right" if header in right else "left", overflow="fold")
    for row in rows:
        grid.add_row(*map(plain, row))
    return grid


def show_error(code: str, message: str, diagnostics: Sequence[Mapping[str, Any]] = ()) -> None:
    """A refusal with several diagnostics is shown as those, since its message only repeats the first."""
    several = len(diagnostics) > 1 and all("repair" in d or d.get("step_id") for d in diagnostics)
    for fault in (
        diagnostics if several else [{**next(iter(diagnostics), {}), "code": code, "message": message}]
    ):
        side = f"{fault['recipe']}: " if several and "recipe" in fault else ""
        say(plain(f"error[{fault.get('code', code)}]", "bold red"), side + fault["message"], console=err)
        if "repair" in fault:
            say(plain(f"  {fault['repair']}", "dim"), console=err)
