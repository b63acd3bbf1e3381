"""The first rows or lines in which two outputs differ, however long the outputs are."""

import json
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import chain, islice, takewhile, zip_longest
from typing import Any

from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject, canonical
from verbfleet.schemas.outputs import ReadBlob, StoredPort

MAX_SHOWN = 20
WINDOW = 500
"""How many rows or lines are aligned, from the first that differs."""
MAX_CHARACTERS = 300
MAX_COLUMNS = 30
MAX_PARSED_BYTES = 64 << 20
"""Rows are read a part at a time, and any other value whole."""
TABLES = ("records", "series", "table")

_END = object()
Placed = tuple[int, Any]


def first_differences(old: StoredPort, new: StoredPort, read_blob: ReadBlob) -> JsonObject | None:
    """Each of `found` has the `baseline` or the `variant` or both, and their places, from 1."""
    if old.port_type != new.port_type or old.port_type == "dataset":
        return None
    if old.rows is None and max(old.size, new.size) > MAX_PARSED_BYTES:
        return None
    before, after, start = _from_first_difference(_items(old, read_blob), _items(new, read_blob))
    is_cut = WINDOW in (len(before), len(after))
    pairs = list(_unequal(before, after, start, is_cut))
    found = [_shown(*pair) for pair in pairs[:MAX_SHOWN]]
    rows = [row for pair in found for row in pair.values() if isinstance(row, dict)]
    in_order = [*_columns(old), *_columns(new), *(name for row in rows for name in row)]
    return {
        "columns": [name for name in dict.fromkeys(in_order) if any(name in row for row in rows)],
        "unit": "row" if old.port_type in TABLES else "line",
        "found": found,
        "complete": not is_cut and len(pairs) <= MAX_SHOWN,
    }


def _columns(stored: StoredPort) -> list[str]:
    """The rows themselves have sorted keys."""
    is_whole_table = stored.port_type == "table" and not stored.parts
    return list(stored.value["columns"] if is_whole_table else stored.columns or ())


def _items(stored: StoredPort, read_blob: ReadBlob) -> Iterator[Any]:
    for value in map(json.loads, stored.read_parts(read_blob)):
        if stored.port_type in TABLES:
            yield from value["rows"] if stored.port_type == "table" else value
        else:
            text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
            yield from text.split("\n")


def _from_first_difference(old: Iterator[Any], new: Iterator[Any]) -> tuple[list[Any], list[Any], int]:
    for place, pair in enumerate(zip_longest(old, new, fillvalue=_END), 1):
        if _END in pair or (repr(pair[0]) != repr(pair[1]) and _text(pair[0]) != _text(pair[1])):
            before, after = (
                [] if first is _END else list(islice(chain([first], rest), WINDOW))
                for first, rest in zip(pair, (old, new), strict=True)
            )
            return before, after, place
    return [], [], 1


def _unequal(
    before: list[Any], after: list[Any], start: int, is_cut: bool
) -> Iterator[tuple[Placed | None, Placed | None]]:
    """Aligned, so that one added row does not make all later ones differ."""
    texts = [list(map(_text, side)) for side in (before, after)]
    blocks = SequenceMatcher(None, texts[0], texts[1], autojunk=False).get_opcodes()
    # What one window has at its end, the other may have just past its own.
    for tag, i, j, k, m in blocks[:-1] if is_cut and blocks[1:] else blocks:
        if tag != "equal":
            yield from zip_longest(enumerate(before[i:j], start + i), enumerate(after[k:m], start + k))


def _text(value: Any) -> str:
    """Equal for 1 and 1.0, or one fraction in a column would make all its rows differ. Not so for `true`."""
    if isinstance(value, dict):
        return repr({name: _text(cell) for name, cell in value.items()})
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


def _shown(old: Placed | None, new: Placed | None) -> JsonObject:
    shown: JsonObject = {}
    for side, own, other in (("baseline", old, new), ("variant", new, old)):
        if own:
            shown |= {f"{side}_at": own[0], side: _shortened(own[1], other[1] if other else None)}
    return shown


def _shortened(value: Any, other: Any) -> Any:
    """To the part that differs from `other`, if the whole is long."""
    if isinstance(value, str) and len(value) > MAX_CHARACTERS:
        pairs = zip(value, other if isinstance(other, str) else "", strict=False)
        shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        skipped = max(shared - MAX_CHARACTERS // 3, 0)
        return clip("…" * bool(skipped) + value[skipped:], MAX_CHARACTERS)
    if isinstance(value, dict):
        theirs = other if isinstance(other, dict) else {}
        names = sorted(value, key=lambda name: _text(value[name]) == _text(theirs.get(name)))[:MAX_COLUMNS]
        return {name: _cell(value[name], theirs.get(name)) for name in value if name in names}
    return value


def _cell(value: Any, other: Any) -> Any:
    texts = (canonical(each).decode() if isinstance(each, dict | list) else each for each in (value, other))
    return _shortened(*texts)
