"""Reads cases from files, pasted text and case systems."""

import re
import unicodedata
from collections import Counter
from pathlib import PurePosixPath

from verbfleet import Refusal

from case_planner.cases import Case, CaseSource, folder_name

MAX_FILE_BYTES = 20 << 20
MAX_CASE_CHARACTERS = 50_000
TABLES = (".csv", ".tsv")
UNREADABLE = {".xls": "xlsx", ".ods": "xlsx", ".numbers": "xlsx", ".doc": "Markdown", ".docx": "Markdown"}


def load_file(name: str, data: bytes, encoding: str | None = None) -> list[Case]:
    """Never none: a file that cannot be read gives one case, with its `problem`."""
    from case_planner.loading import tables

    path = PurePosixPath(name.replace("\\", "/"))
    suffix = path.suffix.lower()
    try:
        if len(data) > MAX_FILE_BYTES:
            raise Refusal(f"it is larger than {MAX_FILE_BYTES >> 20} MiB; split it")
        if suffix in UNREADABLE:
            raise Refusal(f"{suffix} files are not read; save it as {UNREADABLE[suffix]}")
        if suffix in (".xlsx", ".xlsm"):
            cases = tables.read_workbook(data)
        elif suffix in TABLES:
            cases = tables.read_csv(decode(data, encoding))
        elif tables.is_copied_from_a_sheet(text := decode(data, encoding)):
            cases = tables.read_csv(text)
        else:
            cases = _read_text(text, is_gherkin=suffix == ".feature")
            if len(cases) == 1:
                cases[0].id = path.stem
    except Refusal as refusal:
        cases = [Case(problem=refusal.message)]
    return named(cases, path.stem, CaseSource(source_type="local-file", name=path.name))


def load_paste(text: str, name: str | None) -> list[Case]:
    from case_planner.loading import tables

    try:
        is_table = tables.is_copied_from_a_sheet(text)
        cases = tables.read_csv(text) if is_table else _read_text(text, is_gherkin=False)
    except Refusal as refusal:
        cases = [Case(problem=refusal.message)]
    if len(cases) == 1:
        cases[0].id = name or cases[0].id or _slug(cases[0].title)
    return named(cases, name or "paste", CaseSource(source_type="paste"))


def decode(data: bytes, encoding: str | None = None) -> str:
    """UTF-8, or else what Excel and Notepad write on English and Chinese systems."""
    from charset_normalizer import from_bytes

    text: str | None
    try:
        text = data.decode(encoding or "utf-8")
    except LookupError:
        raise Refusal(f"there is no encoding {encoding!r}; try gb18030 or windows-1252") from None
    except UnicodeError:
        match = None if encoding else from_bytes(data, cp_isolation=["utf_16", "gb18030", "cp1252"]).best()
        text = None if match is None else str(match)
    if text is None or "\0" in text:
        cause = "it holds NUL bytes" if text else f"it is not {encoding or 'UTF-8'} text"
        raise Refusal(f"{cause}; save it as UTF-8 text, or name its --encoding")
    text = unicodedata.normalize("NFC", text.removeprefix("\ufeff")).replace("\xa0", " ")
    return re.sub(r"\r\n?", "\n", text)


def named(cases: list[Case], stem: str, source: CaseSource) -> list[Case]:
    """A case with no id is named after its title, which lasts when rows are added above it."""
    seen: Counter[str] = Counter()
    cases = cases or [Case()]
    for number, case in enumerate(cases, 1):
        if not case.id:
            name = stem if len(cases) == 1 else f"{stem}-{_slug(case.title) or number}"
            seen[name] += 1
            case.id = name if seen[name] == 1 else f"{name}-{seen[name]}"
        case.id, case.source = folder_name(case.id), source
        case.problem = case.problem or _problem(case)
    return [Case(id=case.id, source=source, problem=case.problem) if case.problem else case for case in cases]


def _problem(case: Case) -> str | None:
    size = sum(map(len, case.passages))
    if size > MAX_CASE_CHARACTERS:
        return f"it has {size:,} characters, and the limit is {MAX_CASE_CHARACTERS:,}"
    if not size:
        return "it is empty"
    if not case.steps:
        return "it has no steps; put them under a heading or in a column called Steps or 测试步骤"
    return None


def _read_text(text: str, *, is_gherkin: bool) -> list[Case]:
    from case_planner.loading import features, markdown

    if is_gherkin or features.is_gherkin(text):
        return features.read_feature(text)
    return markdown.read_markdown(text)


def _slug(title: str) -> str:
    return "-".join(re.findall(r"\w+", title.lower()))[:60].rstrip("-")
