"""A dataset, and how two of them differ, for a person at a terminal."""

import re
from collections.abc import Sequence

from verbfleet.interfaces.cli.terminal import out, plain, say, table
from verbfleet.interfaces.exports.wording import NUMBER_TYPE, counted, dataset_changes, typed_text
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject

MOST_COLUMNS = 12


def show_dataset(name: str, manifest: JsonObject, head: Sequence[JsonObject]) -> None:
    types = {column["name"]: column["type"] for column in manifest["columns"]}
    shown = dict(list(types.items())[:MOST_COLUMNS])
    say(
        plain(name, "bold"),
        plain(f"{counted(manifest['rows'], 'row')}, {counted(len(types), 'column')}", "dim"),
    )
    cells = ([clip(typed_text(row[column], kind), 200) for column, kind in shown.items()] for row in head)
    out.print(
        table(list(shown), cells, right=[c for c, kind in shown.items() if re.fullmatch(NUMBER_TYPE, kind)])
    )
    left_out = {"row": manifest["rows"] - len(head), "column": len(types) - len(shown)}
    if more := " and ".join(counted(count, f"more {noun}") for noun, count in left_out.items() if count):
        say(plain(f"… and {more}; --out writes them all", "dim"))
    out.print()


def show_dataset_change(change: JsonObject) -> None:
    say(f"  {dataset_changes(change)}")
    for sign, style, rows in (
        ("-", "red", change.get("removed", ())),
        ("+", "green", change.get("added", ())),
    ):
        for row in rows:
            say(plain(f"  {sign} {_cells(row)}", style))
    for row in change.get("changed", ()):
        say(
            f"  {_cells(row['key'])}:",
            plain(_cells(row["baseline"]), "red"),
            "→",
            plain(_cells(row["variant"]), "green"),
        )


def _cells(row: JsonObject) -> str:
    return clip(
        ", ".join(f"{name}={'null' if cell is None else plain(cell)}" for name, cell in row.items()), 200
    )
