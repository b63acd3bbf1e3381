"""A job, for a person at a terminal."""

import json
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

from rich.markdown import Markdown
from rich.syntax import Syntax
from rich.text import Text

from verbfleet.interfaces.cli.exchange import show_exchange
from verbfleet.interfaces.cli.render_datasets import show_dataset, show_dataset_change
from verbfleet.interfaces.cli.render_fanout import show_batch, show_tuning
from verbfleet.interfaces.cli.terminal import err, out, plain, printable, say, show_error, table
from verbfleet.interfaces.client.charts import chart_in, without_chart
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Entry, Job, Question, StepReport

PREVIEW_ROWS = 10
ENTRIES_SHOWN = 30
DIFFERENCES_SHOWN = 3
STYLES = {
    "run": "cyan",
    "reused": "green",
    "failed": "bold red",
    "not_run": "dim",
    "pass": "green",
    "fail": "red",
    "done": "green",
}


def show_job(job: Job) -> None:
    if "." in job.verb and job.entries:
        show_entries(job.entries)
    if job.steps:
        show_steps(job.steps)
    if job.result:
        _VIEWS.get(_view_of(job), _show_document)(job, job.result)
    show_exchange(job)
    for warning in job.warnings:
        where = f"step {warning.step_id!r}: " if warning.code == "note" else ""
        say(plain("warning", "bold yellow"), where + warning.message, console=err)
    if job.error:
        show_error(job.error.code, job.error.message, job.error.diagnostics)
    if questions := job.child_questions or ([job.question] if job.question else []):
        for question in questions:
            _show_question(job, question)
        say(plain(f"The context and the answer's schema: verbfleet jobs {job.id} --json", "dim"))
    for follow_up in job.next:
        say(plain("next", "bold"), f"{follow_up.verb}: {follow_up.reason}")
    say(status(job), plain(f"{job.verb} job {job.id}", "dim"))


def show_entries(entries: Sequence[Entry]) -> None:
    def row(entry: Entry) -> list[Any]:
        took = entry.finished_at and f"{(entry.finished_at - entry.started_at).total_seconds():,.3f}"
        remark = f"by {entry.actor}" if entry.actor else f"{entry.tries} tries" if entry.tries > 1 else None
        if entry.kind == "step" and entry.state == "done" and not entry.tries:
            remark = "from the cache"
        return [
            entry.position,
            entry.name,
            entry.kind,
            plain(entry.state, STYLES.get(entry.state, "yellow")),
            took,
            remark,
        ]

    out.print(
        table(
            ["#", "entry", "", "state", "seconds", ""],
            map(row, entries[-ENTRIES_SHOWN:]),
            right=["#", "seconds"],
        )
    )
    out.print()


def _show_question(job: Job, question: Question) -> None:
    say(plain("question", "bold magenta"), question.prompt)
    for diagnostic in question.diagnostics:
        say("  -", diagnostic.get("message"))
    named = f" --question {question.id}" if question.id else ""
    say(plain(f"To answer: verbfleet answer {job.id} FILE{named}", "dim"))


def _view_of(job: Job) -> str:
    if job.view or "." in job.verb:
        return job.view or ""
    from verbfleet.verbs.registry import VERBS  # Slow to import, but release 0.1.0 left `view` unset.

    return VERBS[job.verb].view if job.verb in VERBS else ""


def show_jobs(jobs: Sequence[Job]) -> None:
    """A line each, never folded, so that an id can be copied."""
    for job in jobs:
        remark = job.question.prompt if job.question else job.error.message if job.error else ""
        about = ": ".join(filter(None, (clip(job.title or "", 50), clip(" ".join(remark.split()), 80))))
        state = status(job)
        state.pad_right(16 - len(state))
        created = job.created_at.astimezone().strftime("%Y-%m-%d %H:%M:%S")
        say(job.id, plain(created, "dim"), job.verb.ljust(14), state, about)
    if not jobs:
        say("No jobs.")


def status(job: Job) -> Text:
    style = "green" if job.succeeded else "red" if job.ended else "yellow"
    return plain(job.outcome or job.state, f"bold {style}")


def show_steps(steps: Sequence[StepReport]) -> None:
    def row(step: StepReport) -> list[Any]:
        seconds = None if step.seconds is None else f"{step.seconds * 1000:,.1f}"
        rows = f"{next(iter(step.rows.values())):,}" if step.rows else None
        state = plain(step.status.replace("_", " "), STYLES[step.status])
        if step.partitions:
            state = plain(
                f"{step.partitions.run:,} run, {step.partitions.reused:,} reused", STYLES[step.status]
            )
        return [step.step_id, step.node_id, state, rows, seconds]

    out.print(table(["step", "node", "", "rows", "ms"], map(row, steps), right=["rows", "ms"]))
    out.print()


def show_value(name: str, value: Any, total: int | None = None, columns: list[str] | None = None) -> None:
    """One output. `total` is its number of rows, when `value` holds only the first of them.

    `columns` gives the order of records' columns, since their JSON has sorted keys.
    """
    if chart_in(value):
        value = without_chart(value) + ("" if isinstance(value, str) else "; --out saves it as SVG and PNG")
    if isinstance(value, str) and name.endswith("_md"):
        out.print(Markdown(printable(value), hyperlinks=False))
        return
    say(plain(name, "bold"))
    rows = value
    if isinstance(value, dict) and isinstance(value.get("rows"), list):
        rows, columns = value["rows"], value.get("columns")
    if isinstance(rows, list) and rows and all(isinstance(row, dict) for row in rows):
        shown = rows[:PREVIEW_ROWS]
        columns = columns or list(dict.fromkeys(key for row in shown for key in row))
        out.print(table(columns, ([row.get(column) for column in columns] for row in shown)))
        if (more := (total or len(rows)) - len(shown)) > 0:
            say(plain(f"… and {more:,} more rows; --out writes them all", "dim"))
    elif isinstance(value, dict):
        say(clip(", ".join(f"{key}={plain(item)}" for key, item in value.items()), 2000))
    else:
        say(clip(str(plain(value)), 2000))
    out.print()


def _show_run(job: Job, product: JsonObject) -> None:
    """The reports if there are any; otherwise the datasets, and the outputs of the last step."""
    outputs = {
        f"{s}.{port}": value for s, ports in (job.outputs or {}).items() for port, value in ports.items()
    }
    reports = [name for name in outputs if name.endswith("_md")]
    last = f"{job.steps[-1].step_id}."
    heads = job.details.get("heads", {})
    for name in reports or [name for name in outputs if name.startswith(last) or name in heads]:
        if name in heads:
            show_dataset(name, outputs[name], heads[name])
        else:
            show_value(name, outputs[name], columns=job.details.get("columns", {}).get(name))
    if job.outputs_omitted:
        say(plain(f"Too large to show (--out writes them): {', '.join(job.outputs_omitted)}", "dim"))
    if job.receipt:
        counts = f"{len(job.receipt.executed_steps)} run, {len(job.receipt.memo_hits)} reused"
        rows = getattr(job.receipt, "proof_rows", None)
        proof = f"on the first {rows:,} rows" if rows else job.receipt.proof
        say(plain("steps  ", "dim"), f"{counts}; proof {proof}; sandbox {job.receipt.sandbox}")
    say(plain("outputs", "dim"), product["output_sha256"])
    say(plain("receipt", "dim"), product["receipt_sha256"])


def _show_compilation(job: Job, product: JsonObject) -> None:
    if product["valid"]:
        say(plain("order  ", "dim"), " → ".join(product["topological_order"]))
        say(plain("inputs ", "dim"), ", ".join(job.details.get("entry_inputs", [])))
        say(plain("outputs", "dim"), ", ".join(job.details.get("terminal_outputs", [])))
        say(plain("recipe ", "dim"), product["recipe_ref"])
        say(plain("plan   ", "dim"), product["plan_sha256"])


def _show_comparison(job: Job, product: JsonObject) -> None:
    for step in product["changed_steps"]:
        say(plain(f"step {step['step_id']}", "bold"), step["change"])
    metrics = job.details["changed_metrics"]
    outputs = [
        o
        for o in job.details["changed_outputs"]
        if "dataset" in o or o["output"] not in {m["output"] for m in metrics}
    ]
    for change in [*metrics, *outputs]:
        say(plain(change["output"], "bold"), plain(f"because of {', '.join(change['caused_by'])}", "dim"))
        if "dataset" in change:
            show_dataset_change(change["dataset"])
            continue
        if (lines := change.get("differences")) and lines["found"]:
            _show_differences(lines)
            continue
        where, before, after = _point_of_change(change)
        say(f"  {where}", plain(before, "red"), "→", plain(after, "green"))
    say(f"\n{product['finding']}")


def _show_differences(differences: JsonObject) -> None:
    for pair in differences["found"][:DIFFERENCES_SHOWN]:
        for side, sign, style in (("baseline", "-", "red"), ("variant", "+", "green")):
            if side in pair:
                place = f"  {sign} {differences['unit']} {pair[f'{side}_at']:,}:"
                say(plain(place, "dim"), plain(pair[side], style))
    if differences["found"][DIFFERENCES_SHOWN:] or not differences["complete"]:
        say(plain("  … and perhaps more; --json has the first 20", "dim"))


def _point_of_change(change: JsonObject) -> tuple[str, str, str]:
    where, before, after = change.get("metric", "value"), change["baseline"], change["variant"]
    if first := change.get("first_difference"):
        where, before, after = f"first at row {first['row']}", first["baseline"], first["variant"]
    elif isinstance(before, str) and isinstance(after, str):
        words = zip_longest(before.split(), after.split())
        where = "first at"
        before, after = next((pair for pair in words if pair[0] != pair[1]), (before, after))
    return f"{where}:", _in_short(before), _in_short(after)


def _in_short(value: Any) -> str:
    if isinstance(value, dict) and value.get("too_large_to_show") is True:
        return f"{value['size']:,} bytes" if value["rows"] is None else f"{value['rows']:,} rows"
    return clip(json.dumps(value, ensure_ascii=False), 100)


def _show_verification(job: Job, product: JsonObject) -> None:
    checks = ([name, plain(result, STYLES[result]), None] for name, result in job.checks.items())
    targets = (
        [t["target"], plain(t["result"], STYLES[t["result"]]), t["evidence"]] for t in product["targets"]
    )
    out.print(table(["check", "", "evidence"], [*checks, *targets]))
    say(plain("code", "dim"), product["tool_code"]["sha256"])


def _show_document(job: Job, product: JsonObject) -> None:
    text = printable(json.dumps(product, indent=2, ensure_ascii=False))
    out.print(Syntax(text, "json", theme="ansi_dark", word_wrap=True))
    say(plain("pin", "dim"), job.result_pin)


_VIEWS: dict[str, Callable[[Job, JsonObject], None]] = {
    "run": _show_run,
    "compilation": _show_compilation,
    "comparison": _show_comparison,
    "verification": _show_verification,
    "batch": show_batch,
    "tuning": show_tuning,
}
