"""Puts a tick's time and interval into a schedule's request."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from verbfleet.errors import Refusal
from verbfleet.jobs.pipelines.cron import Cron
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject

PLACEHOLDER = re.compile(r"\{\{\s*(tick|start|end)(_utc)?\s*(?::([^{}\x00]*))?\}\}")
_ANY = re.compile(r"\{\{[^{}]*\}\}")
_DIRECTIVE = re.compile(r"%-?.?", re.DOTALL)
_PORTABLE = re.compile(r"%(-?[dHIjmMSUVW]|[aAbBFGpTuwyYzZ%])")
RECIPE_FIELDS = ("recipe", "baseline", "variant")


def fill(request: JsonObject, cron: Cron, tick: int) -> JsonObject:
    """The interval runs from the tick before to this one."""
    times = {"tick": cron.local(tick), "start": cron.local(cron.previous(tick)), "end": cron.local(tick)}
    # A recipe may have braces of its own, in a query or a pattern.
    return {key: _filled(value, times, key not in RECIPE_FIELDS) for key, value in request.items()}


def _filled(value: Any, times: Mapping[str, datetime], strict: bool) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, times, strict) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, times, strict) for item in value]
    if not isinstance(value, str):
        return value
    text = PLACEHOLDER.sub(lambda found: _spelled(found, times), value)
    if strict and (unknown := _ANY.search(text)):
        raise Refusal(
            f"the request has {clip(unknown[0], 80)}, and a schedule knows only "
            "{{ tick }}, {{ start }} and {{ end }}, with an optional format as in {{ start:%Y-%m-%d }}",
            code="placeholder_invalid",
        )
    return text


def _spelled(found: re.Match[str], times: Mapping[str, datetime]) -> str:
    moment = times[found[1]].astimezone(UTC) if found[2] else times[found[1]]
    if found[3] is None:
        return moment.isoformat()
    directives = _DIRECTIVE.findall(pattern := found[3].strip())
    if not directives or not all(map(_PORTABLE.fullmatch, directives)):
        raise Refusal(
            f"{clip(found[0], 80)} has no format of strftime, such as %Y-%m-%d or %H:%M",
            code="placeholder_invalid",
        )
    return moment.strftime(pattern)
