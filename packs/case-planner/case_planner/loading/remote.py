"""Cases in a case system, read through a connection."""

import html
import re
from typing import Any
from urllib.parse import urljoin, urlsplit

from verbfleet import Flow, Refusal

from case_planner.base import Json, as_text, clip, lookup
from case_planner.cases import Case, CaseSource, Source, Step
from case_planner.loading import named, tables
from case_planner.loading.sections import section_of
from case_planner.tools.calls import fill_path
from case_planner.tools.declared import CaseSystem, Query

MAX_PAGES = 1000
TIMEOUT_SECONDS = 30


def load_remote(flow: Flow, source: Source, system: CaseSystem | None) -> list[Case]:
    wanted = source.id or ""
    is_plan = source.source_type == "planId"
    try:
        query = None if system is None else system.plan if is_plan else system.case
        if system is None or query is None:
            raise Refusal(
                f"the tools file has no `caseSystem.{'plan' if is_plan else 'case'}` to read it with"
            )
        cases = []
        for record in _records(flow, system.connection, query, wanted):
            case = _case(record, system)
            if is_plan and case.id and not case.steps and system.case:
                case = _fetched(flow, system, system.case, case.id)
            cases.append(case)
        if not cases:
            raise Refusal(f"the case system has no {'cases in this plan' if is_plan else 'such case'}")
    except Refusal as refusal:
        cases = [Case(problem=refusal.message)]
    if not is_plan and len(cases) == 1:
        cases[0].id = wanted
    return named(cases, wanted, CaseSource(source_type=source.source_type, name=wanted))


def _fetched(flow: Flow, system: CaseSystem, query: Query, case_id: str) -> Case:
    """One case of a plan that lists only ids. If it cannot be had, the others still can."""
    try:
        records = _records(flow, system.connection, query, case_id)
    except Refusal as refusal:
        return Case(id=case_id, problem=refusal.message)
    case = _case(records[0], system) if records else Case(problem="the case system has no such case")
    return case.model_copy(update={"id": case_id})


def _records(flow: Flow, connection: str, query: Query, wanted: str) -> list[Any]:
    if query.sql:
        with flow.database(connection, timeout=TIMEOUT_SECONDS) as database:
            return list(database.execute(query.sql, {"id": wanted}))
    base = flow.connection(connection).url.rstrip("/") + "/"
    path = fill_path(query.path or "", {"id": wanted})
    records: list[Any] = []
    for _ in range(MAX_PAGES):
        response = flow.request(connection, "GET", path, timeout=TIMEOUT_SECONDS)
        if not response.is_success:
            raise Refusal(f"the case system answered {response.status_code}: {clip(response.text)}")
        try:
            body = response.json()
            found = lookup(body, query.data) if query.data else body
        except (ValueError, LookupError):
            what = f"has no `{query.data}`" if query.data else "is not JSON"
            raise Refusal(f"the case system's reply {what}: {clip(response.text)}") from None
        records += found if isinstance(found, list) else [found] if found else []
        following = _field(body, query.next) if query.next else response.links.get("next", {}).get("url")
        if not following:
            return records
        # Only the link's path and query count, so the next page too comes from the connection.
        link = urlsplit(urljoin(urljoin(base, path.lstrip("/")), str(following)))
        path = f"{link.path.removeprefix(urlsplit(base).path)}?{link.query}"
    raise Refusal(f"the case system's reply has more than {MAX_PAGES:,} pages")


def _case(record: Any, system: CaseSystem) -> Case:
    """A record is read as a spreadsheet's row is. Its steps may also be a list."""
    if not isinstance(record, dict):
        return Case(id=as_text(record))
    parts: Json = {}
    for name, value in record.items():
        if (section := section_of(name)) and value and section not in ("number", "note"):
            parts.setdefault(section, value)
    parts |= {section: _field(record, path) for section, path in system.fields.items()}
    listed = parts.pop("steps") if isinstance(parts.get("steps"), list) else None
    cells = {"steps": ""} | {section: _text(value) for section, value in parts.items()}
    (case,) = tables.read_table([list(cells), list(cells.values())]) or [Case(id=cells.get("id", ""))]
    if listed:
        case.steps = [step for step in map(_step, listed) if step.text]
    return case


def _step(given: Any) -> Step:
    if not isinstance(given, dict):
        return Step(text=_text(given))
    texts: dict[str | None, str] = {}
    for name, value in given.items():
        section = "steps" if name in ("content", "description", "desc", "text") else section_of(name)
        section = "expected" if name in ("result", "expect") else section
        if isinstance(value, str) and value:
            texts.setdefault(section, _text(value))
    text = f"{texts.get('steps', '')}\n{texts.get('data', '')}".strip()
    return Step(text=text, expected=[texts["expected"]] if "expected" in texts else [])


def _field(record: Any, path: str) -> Any:
    try:
        return lookup(record, path)
    except LookupError:
        return None


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_text, value))
    text = "" if value is None else value if isinstance(value, str) else str(value)
    if re.match(r"\s*<(p|div|ol|ul)\b", text):  # From a rich-text field.
        text = html.unescape(re.sub(r"<[^<>]*>", "", re.sub(r"</(p|div|li)>|<br\s*/?>", "\n", text)))
    return text.strip()
