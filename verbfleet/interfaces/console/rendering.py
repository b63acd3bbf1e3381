"""The templates, and how they spell times, sizes and values."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from verbfleet.interfaces.console.documents import is_file, shape_of
from verbfleet.interfaces.console.markdown import render_markdown
from verbfleet.interfaces.exports.wording import as_text, counted, in_words
from verbfleet.schemas.base import clip
from verbfleet.schemas.inputs import blobs_in
from verbfleet.schemas.job import SHORT_ID, Job

SHORT_JSON = 60
DECISIONS = {"accept": ("accepted", "good"), "revise": ("sent back", "warn"), "reject": ("rejected", "bad")}


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"


def ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{counted(int(seconds // length), unit)} ago"
    return "just now"


def standing(job: Job) -> tuple[str, str]:
    """A job's state in a word or two, and the tone to show it in."""
    if job.state == "done" and job.retryable:
        counts = job.result if job.verb == "run-batch" and job.result else {}
        if counts.get("succeeded"):
            return f"{counts['failed']:,} of {counts['total']:,} failed", "warn"
        return "failed", "bad"
    if job.verb == "review-node" and job.succeeded and job.result:
        return DECISIONS[job.result["decision"]]
    if job.state == "done":
        known = {"blocked": ("blocked", "bad"), "no_change": ("no change", "plain")}
        return known.get(job.outcome or "", ("done", "good"))
    if job.question:
        return "needs an answer", "ask"
    return job.state, {"failed": "bad", "running": "busy", "waiting": "busy"}.get(job.state, "plain")


def short_id(job_id: str) -> str:
    """A UUID's first part. An id that its sender chose may differ from others only at its end."""
    return job_id[:8] if len(job_id) == 36 and SHORT_ID.fullmatch(job_id.partition("-")[0]) else job_id


def pretty(value: Any) -> str:
    """Indented JSON, in which whatever is short stays on one line."""
    flat = json.dumps(value, ensure_ascii=False)
    if len(flat) <= SHORT_JSON or not isinstance(value, dict | list):
        return flat
    if isinstance(value, dict):
        items = [f"{pretty(key)}: {pretty(item)}" for key, item in value.items()]
    else:
        items = list(map(pretty, value))
    body = ",\n".join(items).replace("\n", "\n  ")
    return f"{flat[0]}\n  {body}\n{flat[-1]}"


def readable(value: Any) -> str:
    """Text as it is, a list of texts as paragraphs, and anything else as JSON."""
    if isinstance(value, list) and value and all(isinstance(item, str) for item in value):
        return "\n\n".join(value)
    return value if isinstance(value, str) else pretty(value)


def runs_by_parent(fields: Iterable[Any]) -> list[tuple[tuple[str, ...], list[Any]]]:
    """A form's fields in their order, grouped by the object that they belong to."""
    return [(path, list(run)) for path, run in groupby(fields, lambda field: field.path[:-1])]


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!", "…")) else ".")


templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters |= {
    function.__name__: function
    for function in (ago, as_text, clip, counted, duration, in_words, pretty, readable, sentence, standing)
}
templates.filters |= {"runs_by_parent": runs_by_parent, "blobs_in": blobs_in}
templates.filters |= {"short_id": short_id, "is_file": is_file, "shape_of": shape_of}
templates.filters |= {"markdown": render_markdown, "thousands": "{:,}".format}
