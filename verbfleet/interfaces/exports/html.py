"""Any `case_data` as one HTML page that needs nothing else and runs nothing."""

import base64
import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from verbfleet.interfaces.exports.case_data import GLOSSES, CaseData, Item, Procedure, Step

TEMPLATES = Path(__file__).with_name("templates")
MAX_INDENT = 4
TOKEN = re.compile(r"\{(effect|via|act|control|(?:in|out)-(?:type|sub|form)):([^{}]*)\}")
ITEM_COLUMNS = ("substance", "form", "type", "name", "value", "anchor")


@dataclass(frozen=True)
class RowGroup:
    step: Step
    depth: int

    @property
    def rows(self) -> list[tuple[Item | None, Item | None]]:
        return list(zip_longest(self.step.inputs, self.step.outputs)) or [(None, None)]

    @property
    def intent(self) -> list[tuple[str, str, str]]:
        """In pieces: a token's kind and value, then the plain text that follows it."""
        pieces = ["", "", *TOKEN.split(self.step.intent)]
        return list(zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True))


@dataclass(frozen=True)
class Table:
    procedure: Procedure
    groups: list[RowGroup]
    item_columns: list[str]


def case_page(document: Any, what: str = "the case data") -> str:
    case = CaseData.parse(document, what, code="case_data_invalid")
    style = (TEMPLATES / "case.css").read_text(encoding="utf-8")
    templates = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return templates.get_template("case.html").render(
        case=case,
        tables=[_table(procedure) for procedure in case.procedures],
        glosses=GLOSSES,
        style=Markup(style),
        style_digest=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    )


def _table(procedure: Procedure) -> Table:
    groups = list(_groups(procedure.steps, {}, 0))
    items = [item for group in groups for item in (*group.step.inputs, *group.step.outputs)]
    classified = any(item.substance or item.form for item in items)
    return Table(procedure, groups, list(ITEM_COLUMNS if classified else ITEM_COLUMNS[2:]))


def _groups(steps: Iterable[Step], depths: dict[str, int], least: int) -> Iterator[RowGroup]:
    for step in steps:
        parent = {"nested": step.group, "atom": step.parent_step}.get(step.kind)
        depth = depths[step.id] = max(least, 0 if parent is None else depths.get(parent, 0) + 1)
        yield RowGroup(step, min(depth, MAX_INDENT))
        yield from _groups(step.atoms, depths, depth + 1)
