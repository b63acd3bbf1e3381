"""Cases in a table: a row for each case, or a row for each step."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterable
from itertools import islice
from typing import Any

from verbfleet import Refusal

from case_planner.base import clip
from case_planner.cases import Case, Step
from case_planner.loading.sections import Section, items, paired, row_text, section_hinted, section_of

Rows = list[list[str]]

HEADER_WITHIN_ROWS = 20
MAX_ROWS = 100_000
MAX_COLUMNS = 200
MAX_UNPACKED_BYTES = 200 << 20
NO_HEADER = "no row names a column of steps; call it Steps or 测试步骤"


def read_csv(text: str) -> list[Case]:
    if not text.strip():
        return []
    delimiter = max(",;\t|", key=lambda each: _header(_top_rows(text, each))[1])
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
    rows: Rows = []
    last_good_line = 0
    try:
        for row in reader:
            rows.append(row)
            last_good_line = reader.line_num
    except csv.Error as error:
        raise Refusal(f"the row at line {last_good_line + 1} is not valid CSV: {error}") from None
    if (cases := read_table(rows)) is None:
        raise Refusal(NO_HEADER)
    return cases


def is_copied_from_a_sheet(text: str) -> bool:
    return _header(_top_rows(text, "\t")[:1])[1] > 1


def read_workbook(data: bytes) -> list[Case]:
    """The cases of every visible sheet that has a column of steps."""
    import openpyxl

    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_UNPACKED_BYTES:
            raise Refusal(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB")
        with warnings.catch_warnings(action="ignore"):  # Of styles and extensions, which are not read.
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheets = [_sheet_rows(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"]
    except Refusal:
        raise
    except Exception as error:  # openpyxl lets through whatever zipfile and its XML parser raise.
        raise Refusal(f"it is not an xlsx workbook, or it is damaged or has a password ({error})") from None
    tables = [cases for rows in sheets if (cases := read_table(rows)) is not None]
    if not tables:
        raise Refusal(NO_HEADER)
    return [case for cases in tables for case in cases]


def read_table(rows: Rows) -> list[Case] | None:
    """None if the table has no column of steps."""
    if len(rows) > MAX_ROWS:
        raise Refusal(f"it has more than {MAX_ROWS:,} rows; split it")
    rows = [[cell.strip() for cell in row] for row in rows]
    at, known = _header(rows[:HEADER_WITHIN_ROWS])
    if not known:
        return None
    header, body = rows[at], [row for row in rows[at + 1 :] if any(row) and row != rows[at]]
    sections = _columns(header, body)
    groups: list[Rows] = []
    identity = ["", ""]
    for row in body:
        own = [_cell(sections, row, "id"), _cell(sections, row, "title")]
        continues = all(part in ("", known) for part, known in zip(own, identity, strict=True))
        is_whole = any(own) and len(items(_cell(sections, row, "steps"))) > 1
        if not (groups and continues) or is_whole or _is_unnamed_case(sections, row):
            groups.append([])
            identity = own
        groups[-1].append(row)
    # A row with one cell and no steps is a caption, such as a module's name or a total.
    groups = [
        group
        for group in groups
        if sum(map(bool, group[0])) > 1 or any(_cell(sections, row, "steps") for row in group)
    ]
    return [_case(header, sections, group) for group in groups]


def _is_unnamed_case(sections: list[Section | None], row: list[str]) -> bool:
    """With no ids and no titles, a table with preconditions has a case in each row that states some."""
    return not {"id", "title"} & set(sections) and bool(_cell(sections, row, "preconditions"))


def _case(header: list[str], sections: list[Section | None], rows: Rows) -> Case:
    case = Case(id=_cell(sections, rows[0], "id"), title=" ".join(_cell(sections, rows[0], "title").split()))
    for row in rows:
        if any(row[len(header) :]):
            case.problem = (
                f"the row {clip(', '.join(row), 60)!r} has more cells than the header; quote its commas"
            )
        stated = items(_cell(sections, row, "preconditions"))
        case.preconditions += [text for text in stated if text not in case.preconditions]
        steps, expected = paired(_cell(sections, row, "steps"), _cell(sections, row, "expected"))
        data = _cell(sections, row, "data")
        if len(rows) > 1 and steps:
            last = steps[-1]
            steps[-1] = Step(text=f"{last.text}\n{data}".strip(), expected=last.expected + expected)
            expected, data = [], ""
        case.steps += steps
        case.expected += expected
        for name, section, cell in zip(header, sections, row, strict=False):
            is_note = section in (None, "note") or (section == "data" and data)
            if is_note and cell and (note := row_text([name], [cell])) not in case.notes:
                case.notes.append(note)
    return case


def _columns(header: list[str], body: Rows) -> list[Section | None]:
    """Of two columns that could hold one part, the first with content does. The other is a note."""
    sections: list[Section | None] = []
    for index, section in enumerate(_sections(header)):
        cells = [row[index] for row in body if row[index:] and row[index]]
        if section == "steps" and cells and all(re.fullmatch(r"(?i)(step )?\d+\.?", cell) for cell in cells):
            section = "number"
        sections.append(section if cells and (section == "number" or section not in sections) else None)
    if "steps" not in sections and "number" in sections:  # `Step | Description | Expected`
        described = [name.strip("*").lower() in ("description", "描述") for name in header]
        sections = ["steps" if found else each for found, each in zip(described, sections, strict=True)]
    return sections


def _sections(header: list[str]) -> list[Section | None]:
    """A name that only hints at a part counts if no column has the part's own name, and some have others'."""
    named = [section_of(name) if len(name) < 80 else None for name in header]
    hinted = [section_hinted(name) if any(named) and len(name) < 40 else None for name in header]
    return [own or (None if hint in named else hint) for own, hint in zip(named, hinted, strict=True)]


def _cell(sections: list[Section | None], row: list[str], section: Section) -> str:
    return next((cell for each, cell in zip(sections, row, strict=False) if each == section), "")


def _header(rows: Rows) -> tuple[int, int]:
    """The likeliest header's index, and how many of its columns are known: 0 if none holds steps."""
    found = [set(_sections(row)) - {None} for row in rows]
    counts = [len(sections) if "steps" in sections else 0 for sections in found] or [0]
    return counts.index(max(counts)), max(counts)


def _top_rows(text: str, delimiter: str) -> Rows:
    lines = io.StringIO(text[:50_000], newline="")
    return list(islice(csv.reader(lines, delimiter=delimiter), HEADER_WITHIN_ROWS))


def _sheet_rows(sheet: Any) -> Rows:
    sheet.reset_dimensions()  # Some exporters state a size of one cell.
    rows: Iterable[Any] = islice(sheet.iter_rows(), MAX_ROWS + 1)
    texts = [[_shown(cell) for cell in row[:MAX_COLUMNS]] for row in rows]
    width = max(map(len, texts), default=0)
    return [row + [""] * (width - len(row)) for row in texts]


def _shown(cell: Any) -> str:
    """A cell as the spreadsheet shows it, where that differs in meaning from what is stored."""
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool):
        if "%" in cell.number_format:
            return f"{value * 100:.15g}%"
        text = str(value) if isinstance(value, int) else f"{value:.15g}"
        return text.zfill(len(cell.number_format)) if set(cell.number_format) == {"0"} else text
    return "" if value is None else str(value).replace("_x000D_", "")
