"""Turns `--try`, `--maximize` and `--minimize` into the fields of a tuning."""

import json
import math
import re
from collections.abc import Sequence
from decimal import Decimal, DecimalException
from pathlib import Path
from typing import Any

from verbfleet.engine.compiler.plan import Plan
from verbfleet.errors import Refusal
from verbfleet.interfaces.cli.requests import param_value
from verbfleet.interfaces.cli.session import Session
from verbfleet.schemas.contract import Param
from verbfleet.schemas.tuning import MAX_VARIANTS

RANGE = r"(?!\d\d:\d\d:\d\d$)-?[0-9.]+:-?[0-9.]+:[0-9.]+"
"""FROM:TO:STEP, unless it could be a time of day."""


def candidates_field(plan: Plan, tries: Sequence[str]) -> dict[str, list[Any]]:
    params = {f"{s}.{param.name}": param for s, step in plan.steps.items() for param in step.contract.params}
    candidates: dict[str, list[Any]] = {}
    for option in tries:
        name, equals, text = option.partition("=")
        if not equals:
            raise _usage(f"--try takes STEP.PARAM=VALUES, not {option!r}")
        param = params.get(name)
        candidates.setdefault(name, []).extend(param_value(item, param) for item in _items(text, param))
    return candidates


def weights_field(maximize: Sequence[str], minimize: Sequence[str]) -> dict[str, float]:
    weights = {}
    for sign, options in ((1, maximize), (-1, minimize)):
        for option in options:
            name, equals, text = option.partition("=")
            if name in weights:
                raise _usage(f"the metric {name} is named twice")
            weights[name] = sign * (_weight(name, text) if equals else 1.0)
    if not weights:
        raise _usage("say what is better, with --maximize STEP.METRIC or --minimize STEP.METRIC")
    return weights


def save_recipe(session: Session, pin: str, path: Path) -> None:
    try:
        path.write_text(json.dumps(session.noun(pin), indent=2) + "\n")
    except OSError as error:
        message = f"cannot write {path}: {error.strerror}. The best recipe is kept as {pin}"
        raise Refusal(message, code="file_unwritable") from None


def _items(text: str, param: Param | None) -> list[str]:
    """Text is split only where a comma cannot be part of a value."""
    if (
        param is None
        or param.param_type in ("str_list", "str_map")
        or text.startswith("[")
        or text in (param.choices or ())
    ):
        return [text]
    if param.param_type == "str" and not param.choices:
        return [text]
    items = [item.strip() for item in text.split(",")]
    if param.param_type in ("int", "float"):
        return [number for item in items for number in _numbers(item)]
    if param.param_type == "value":  # A query's parameter has no declared type.
        return [
            value for item in items for value in (_numbers(item) if re.fullmatch(RANGE, item) else [item])
        ]
    return items


def _numbers(item: str) -> list[str]:
    """In decimal, so that 0.1:0.3:0.1 ends at exactly 0.3."""
    try:
        parts = [Decimal(part) for part in item.split(":")]
        start, stop, step = parts * 2 + [Decimal(1)] if len(parts) == 1 else parts
        if (
            all(math.isfinite(part) for part in parts)
            and step > 0
            and 0 <= stop - start < step * MAX_VARIANTS
        ):
            return [str(start + index * step) for index in range(int((stop - start) // step) + 1)]
    except (DecimalException, ValueError):
        pass
    raise _usage(
        f"--try: {item!r} is neither a number nor a rising FROM:TO:STEP of at most {MAX_VARIANTS:,} values"
    )


def _weight(name: str, text: str) -> float:
    try:
        if 0 < (weight := float(text)) < math.inf:
            return weight
    except ValueError:
        pass
    raise _usage(f"the weight of {name} must be a number above 0, not {text!r}")


def _usage(message: str) -> Refusal:
    return Refusal(message, code="usage")
