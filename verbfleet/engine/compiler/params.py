"""Checks a step's parameters against its node's contract."""

import json
import math
import re
import sys
import zoneinfo
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from verbfleet.engine.compiler.diagnostics import Diagnostic, closest
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.contract import Contract, Param
from verbfleet.schemas.recipe import Step

MAX_PATTERN_LENGTH = 10_000
_NUMBER = re.compile(r"\s*[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?\s*")

_TYPES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "int": ("a whole number", lambda value: type(value) is int),
    "float": ("a number", lambda value: type(value) in (int, float) and abs(value) <= sys.float_info.max),
    "str": ("text", lambda value: type(value) is str),
    "bool": ("true or false", lambda value: type(value) is bool),
    "str_list": ("a list of text", lambda value: type(value) is list and all(type(v) is str for v in value)),
    "str_map": (
        "an object of text",
        lambda value: type(value) is dict and all(type(v) is str for v in value.values()),
    ),
    "value": ("text, a number, true, false, null or a list of these", lambda value: not _has_object(value)),
}


def resolve_params(step: Step, contract: Contract) -> JsonObject:
    """Every parameter as the node will see it. Only for a step that has no faults."""
    return {param.name: param.cast(step.params.get(param.name, param.default)) for param in contract.params}


def param_faults(step: Step, contract: Contract) -> Iterator[Diagnostic]:
    def fault(name: str, message: str, suggestion: str | None = None, options: Any = ()) -> Diagnostic:
        text = f"step {step.step_id!r}: parameter {clip(name, 80)!r} {message}"
        code = "parameter_constraint_failed"
        return Diagnostic(code, text, step.step_id, param=name, suggestion=suggestion, options=options or ())

    known = {param.name: param for param in contract.params}
    misspelled = set()
    for name in step.params:
        if name not in known:
            meant = closest(name, known)
            misspelled.add(meant)
            yield fault(
                name, f"is unknown; {step.node_id} takes {', '.join(known) or 'none'}", meant, list(known)
            )

    valid = {}
    for name, param in known.items():
        value = step.params.get(name, param.default)
        if name not in step.params and value is None:
            if param.required and name not in misspelled:
                yield fault(name, f"is required: {param.description.rstrip('.')}")
        elif problem := value_problem(param, value):
            meant = closest(value, param.choices) if param.choices and isinstance(value, str) else None
            yield fault(name, problem, meant, param.choices)
        else:
            valid[name] = param.as_text(value)

    for name, value in valid.items():
        other = known[name].one_per
        if other in valid:
            count, wanted = len(value.split(",") if isinstance(value, str) else value), len(valid[other])
            if count not in (1, wanted) and (count or known[name].required):
                yield fault(
                    name, f"has {count} values for the {wanted} of {other!r}; give one each, or one for all"
                )


def value_problem(param: Param, value: Any) -> str | None:
    """Why `value` does not fit `param`, as the end of a sentence that starts with the parameter."""
    description, fits = _TYPES[param.param_type]
    if not fits(value := param.as_text(value)):
        return f"must be {description}, not {_shown(value)}"
    if param.param_type in ("int", "float"):
        if param.min_value is not None and value < param.min_value:
            return f"must be at least {param.min_value:g}, not {_shown(value)}"
        if param.max_value is not None and value > param.max_value:
            return f"must be at most {param.max_value:g}, not {_shown(value)}"
    for item in value if isinstance(value, list) else [value]:
        if param.choices and item not in param.choices:
            return f"must be one of {', '.join(map(_shown, param.choices))}, not {_shown(item)}"
        if param.format in _FORMATS and value != param.default and (problem := _FORMATS[param.format](item)):
            return problem
    return None


def _has_object(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_has_object, value)))


def _shown(value: Any) -> str:
    return clip(json.dumps(value, ensure_ascii=False), 80)


def _regex_problem(pattern: str) -> str | None:
    if len(pattern) > MAX_PATTERN_LENGTH:
        return f"is longer than {MAX_PATTERN_LENGTH:,} characters"
    try:
        re.compile(pattern, re.MULTILINE)
    except (re.error, OverflowError, RecursionError) as error:
        return f"is not a valid regular expression: {error}"
    return None


def _numbers_problem(text: str) -> str | None:
    for item in text.split(","):
        if not _NUMBER.fullmatch(item) or not math.isfinite(float(item)):
            return f"must be numbers separated by commas, but holds {_shown(item)}"
    return None


def _time_zone_problem(name: str) -> str | None:
    if name in _time_zones():
        return None
    example = closest(name, _time_zones()) or "Europe/Paris"
    return f"must be an IANA time zone such as {_shown(example)}, not {_shown(name)}"


@cache
def _time_zones() -> frozenset[str]:
    return frozenset(zoneinfo.available_timezones() - {"localtime", "Factory"})


_FORMATS: dict[str | None, Callable[[str], str | None]] = {
    "regex": _regex_problem,
    "numbers": _numbers_problem,
    "time_zone": _time_zone_problem,
}
