"""A run as Markdown for a business reader: goal, inputs, steps and results, with nothing of the machinery."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from verbfleet.interfaces.client.charts import without_chart
from verbfleet.interfaces.client.outputs import TABLES
from verbfleet.interfaces.exports.run import RunRecord, RunStep
from verbfleet.interfaces.exports.wording import as_text, counted, in_words, typed_text
from verbfleet.schemas.base import clip
from verbfleet.schemas.outputs import StoredPort

SHOWN_ROWS = 10
KEPT_APART = "It is too large to show here, and is kept with the run."
_SYNTAX = re.compile(r"[\\`*\[\]|~<>&$#]|(?<![^\W_])_|_(?![^\W_])")
_OPENS_A_LIST = re.compile(r"^(\d*)([-+.)])(?=[- ]|$)")
_ESCAPED_OR_MARKUP = re.compile(r"\\.|([<\[]|`{3,}|~{3,})", re.DOTALL)


def runbook(run: RunRecord) -> str:
    blocks = [
        f"# {_text(run.recipe.title)}",
        _standing(run),
        "## Goal",
        _text(run.recipe.goal),
        "## Inputs",
        "\n".join(_inputs(run)) or "It takes none.",
        "## Steps",
        *(_step(run, step, number) for number, step in enumerate(run.steps.values(), 1)),
        "## Results",
        *_results(run),
    ]
    return "\n\n".join(blocks) + "\n"


def _text(value: Any) -> str:
    """On one line, and never markup."""
    return _OPENS_A_LIST.sub(r"\1\\\2", _SYNTAX.sub(r"\\\g<0>", " ".join(as_text(value).split())))


def _words(name: str) -> str:
    return _text(in_words(name))


def _standing(run: RunRecord) -> str:
    job = run.job
    when = f"{job.created_at.day} {job.created_at:%B %Y}"
    who = f" by {_text(job.actor)}" if job.actor else ""
    if job.succeeded:
        ending = "It finished."
    else:
        ending = "It failed one of its checks." if run.ports else "It stopped before the end."
    return f"Run on {when}{who}. {ending} Reference: {_text(job.id)}."


def _inputs(run: RunRecord) -> Iterator[str]:
    for number, step in enumerate(run.steps.values(), 1):
        for port, source in step.sources.items():
            if source is None:
                yield f"- For step {number}, **{_words(step.id)}**: {_text(step.input(port).description)}"


def _step(run: RunRecord, step: RunStep, number: int) -> str:
    order = list(run.steps)
    above = sorted({order.index(source.partition(".")[0]) + 1 for source in step.sources.values() if source})
    defaults = {param.name: param.default for param in step.contract.params} if step.contract else {}
    is_query = step.contract is not None and step.contract.takes_sql
    settings = [
        f"{_text(name.replace('_', ' '))}: {_setting(value)}"
        for name, value in step.step.params.items()
        if (name not in defaults or value != defaults[name]) and (name != "sql" or not is_query)
    ]
    rows = {port: n for port, n in step.report.rows.items() if step.output(port).port_type in TABLES}
    counts = [
        counted(n, "row") + (f" ({_words(port).lower()})" if len(rows) > 1 else "")
        for port, n in rows.items()
    ]
    facts = [
        f"Works on the result of step {' and step '.join(map(str, above))}." if above else "",
        f"Query: {_text(step.step.params.get('sql'))}" if is_query else "",
        f"Settings: {'; '.join(settings)}." if settings else "",
        f"Gave {' and '.join(counts)}." if counts else "",
        *(f"Note: {_text(note.message)}" for note in run.job.warnings if note.step_id == step.id),
        {"failed": _failure(run), "not_run": "Not reached."}.get(step.report.status, ""),
    ]
    marker = f"{number}. "
    lines = [f"{' ' * len(marker)}- {fact}" for fact in facts if fact]
    return "\n".join([f"{marker}**{_words(step.id)}.** {_text(step.intent)}", *lines])


def _setting(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_setting, value))
    return ("no", "yes")[value] if isinstance(value, bool) else _text(value)


def _failure(run: RunRecord) -> str:
    """Advice for a failed step. Only a node's own error points at the data; others point at the fleet."""
    error = run.job.error
    about_data = error is not None and error.code in ("step_failed", "gate_failed", "query_invalid")
    cause = f": {_text(error.message.partition('): ')[2] or error.message)}" if error and about_data else ""
    return f"**The run stopped here**{cause}."


def _results(run: RunRecord) -> Iterator[str]:
    if not run.ports:
        yield "There are none, because the run stopped."
    order = list(run.steps)[::-1]
    for name, stored in sorted(
        run.ports.items(),
        key=lambda item: (item[1].port_type != "artifact", order.index(item[0].partition(".")[0])),
    ):
        step_id, _, port = name.partition(".")
        if stored.port_type != "series":
            yield f"### {_words(step_id)}" + (
                f": {_words(port).lower()}" if stored.port_type != "artifact" else ""
            )
            yield from _result(run, name, stored)


def _result(run: RunRecord, name: str, stored: StoredPort) -> Iterator[str]:
    value = without_chart(stored.value)
    if stored.port_type in TABLES and run.outputs:
        page = run.outputs.page(name, 0, SHOWN_ROWS)
        rows = [[typed_text(row.get(column), kind) for column, kind in stored.types.items()] for row in page]
        yield from _rows(stored.columns or [], rows, stored.rows or 0)
    elif stored.parts:
        yield KEPT_APART
    elif stored.port_type == "table":
        yield from _rows(value["columns"], value["rows"][:SHOWN_ROWS], len(value["rows"]))
    elif stored.port_type == "artifact":
        yield _embedded(value)
    elif isinstance(value, dict) and value:
        yield "\n".join(f"- {_words(key)}: {_text(clip(as_text(item), 400))}" for key, item in value.items())
    else:
        yield _text(clip(as_text(value), 2000))


def _rows(columns: Sequence[str], rows: Sequence[Any], total: int) -> Iterator[str]:
    shown = f", of which these are the first {len(rows)}" if total > len(rows) else ""
    yield f"{counted(total, 'row')}{shown}."
    if rows and columns:
        body = [[row.get(name) for name in columns] if isinstance(row, dict) else row for row in rows]
        cells = [["" if c is None else _text(clip(as_text(c), 200)) for c in row] for row in (columns, *body)]
        cells.insert(1, ["---"] * len(columns))
        yield "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _embedded(report: str) -> str:
    """A node's own Markdown, below this page's headings, with HTML, links and fences turned into text."""
    inert = _ESCAPED_OR_MARKUP.sub(lambda found: re.sub(".", r"\\\g<0>", found[1] or "") or found[0], report)
    return re.sub(r"(?m)^#{1,6}(?= )", lambda found: "#" * min(len(found[0]) + 3, 6), inert).strip()
