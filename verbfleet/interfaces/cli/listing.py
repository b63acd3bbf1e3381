"""Prints a list of documents as a table, or as JSON."""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

import typer

from verbfleet.interfaces.cli.terminal import err, out, plain, say, table
from verbfleet.schemas.base import Document

D = TypeVar("D", bound=Document)


def show_list(
    found: Sequence[D], columns: Mapping[str, Callable[[D], Any]], empty: str, as_json: bool
) -> None:
    if as_json:
        typer.echo(json.dumps([each.to_json() for each in found], indent=2))
    elif found:
        out.print(table(list(columns), ([_cell(read(each)) for read in columns.values()] for each in found)))
    else:
        note(empty)


def show_one(document: Document, line: str, as_json: bool) -> None:
    if as_json:
        typer.echo(document.model_dump_json(indent=2))
    else:
        say(line)


def note(text: str) -> None:
    say(plain(text, "dim"), console=err)


def moment(time: datetime) -> str:
    """With its offset, which tells the two passes of a repeated hour apart."""
    return time.isoformat(" ", "seconds" if time.second else "minutes")


def _cell(value: Any) -> Any:
    return f"{value.astimezone():%Y-%m-%d %H:%M:%S}" if isinstance(value, datetime) else value
