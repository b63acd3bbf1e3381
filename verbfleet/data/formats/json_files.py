"""JSON and JSON Lines files, read so that nothing is dropped or changed unnoticed."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from verbfleet.data.records.columns import listed
from verbfleet.data.steps import StepFailure, note

MAX_FILE_DEPTH = 64
ROWS_KEYS = ("data", "items", "records", "results", "rows")
"""An empty list under one of these means no rows; under another key it may be a cell."""


def read_json(text: str, *, lines: bool, head: int | None) -> Any:
    """The file's value. Several values, or any number with `lines`, make a list."""
    is_list = not lines and re.match(r"\s*\[", text) is not None
    try:
        if is_list and head is not None:
            value: Any = list(islice(_json_values(text, text.index("[") + 1, r"\s*,?\s*(?:\]\s*\Z)?"), head))
        else:
            values = list(islice(_json_values(text, 0, r"\s*"), head and max(head, 2)))
            if not values and not lines:
                raise StepFailure("the file is empty")
            if len(values) > 1 and not lines:
                note("the file holds several JSON values; read it as JSON Lines")
            value = values if lines or len(values) > 1 else values[0]
    except json.JSONDecodeError as error:
        raise StepFailure(
            f"the file is not valid JSON at line {error.lineno}, column {error.colno}: {_json_fault(error)}"
        ) from None
    except ValueError:
        raise StepFailure("the file holds a number with thousands of digits; put it in quotes") from None
    except RecursionError:
        raise StepFailure(f"the file is nested more than {MAX_FILE_DEPTH} levels deep") from None
    require_shallow(value)
    if re.search(r"\\u[dD][89a-fA-F]", text) and re.search(
        "[\ud800-\udfff]", json.dumps(value, ensure_ascii=False)
    ):
        raise StepFailure("the file holds half of a surrogate pair, which is not valid Unicode")
    return value


def _json_fault(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos][-200:].rstrip(), error.doc[error.pos :][:40]
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments"
    if before.endswith(",") and after.startswith(("]", "}")):
        return "a comma stands before a closing bracket"
    return f"{error.msg.removesuffix(' at')}, at {after!r}" if after else "it ends too soon"


def unwrap_rows(value: Any) -> Any:
    """The rows of an answer such as `{"count": 2, "data": [...]}`, or the object itself."""
    if not isinstance(value, dict):
        return value
    lists = {key: item for key, item in value.items() if isinstance(item, list)}
    keys = [key for key, item in lists.items() if (isinstance(item[0], dict) if item else key in ROWS_KEYS)]
    if len(keys) == 1:
        note(f"took the rows from the list under {keys[0]!r}")
        return lists[keys[0]]
    if keys or all(isinstance(item, dict | list) for item in value.values()):
        raise StepFailure(
            "a records port takes a list of objects, but the file is one object with the keys "
            f"{listed(keys or value)}; save the rows as a list, an object each"
        )
    note("the file is one object; read it as one row")
    return [value]


def require_shallow(value: Any) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_FILE_DEPTH):
        level = [
            item
            for holder in level
            for item in (holder.values() if isinstance(holder, dict) else holder)
            if isinstance(item, (dict, list))
        ]
    if level:
        raise StepFailure(f"the file is nested more than {MAX_FILE_DEPTH} levels deep")


def finite_or_null(number: float) -> float | None:
    """NaN, other tools' missing number, becomes null. Infinity is refused: JSON has none."""
    if math.isinf(number):
        raise StepFailure("the file holds an infinite number, which JSON cannot; replace it, or use null")
    if math.isnan(number):
        note("read NaN as null")
        return None
    return number


def _json_values(text: str, offset: int, gap: str) -> Iterator[Any]:
    decoder = json.JSONDecoder(
        object_pairs_hook=_object_of_unique_keys, parse_float=_json_float, parse_constant=_json_float
    )
    skip_gap = re.compile(gap).match
    while (found := skip_gap(text, offset)) and found.end() < len(text):
        value, offset = decoder.raw_decode(text, found.end())
        yield value


def _json_float(text: str) -> float | None:
    return finite_or_null(float(text))


def _object_of_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise StepFailure(f"the file has the key {key[:80]!r} twice in one object; remove one")
    return members
