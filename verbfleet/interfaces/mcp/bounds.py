"""Cuts a JSON value down to what an agent's context can take, and says what was cut."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from verbfleet.errors import NotFound
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import compact

MAX_BYTES = 24_000
MAX_NOTES = 20
MIN_SHARE = 120
"""An object whose members would each get less than this loses its last members instead."""


class Truncator:
    """Cuts a value to a size. What is left is a part of the original, with no marker among the data."""

    def __init__(self) -> None:
        self.notes: dict[str, str] = {}
        """By JSON Pointer."""

    def fit(self, value: Any, room: int, pointer: str = "") -> Any:
        if _size(value) <= room:
            return value
        if isinstance(value, dict):
            return self._fit_object(value, room, pointer)
        if isinstance(value, list):
            count = _leading(map(_size, value), room)
            self._note(pointer, count or 1, len(value), "items")
            return value[:count] or [self.fit(value[0], room - 2, f"{pointer}/0")]
        if isinstance(value, str):
            count = _leading((_size(letter) - 3 for letter in value), room)
            self._note(pointer, count, len(value), "characters")
            return value[:count]
        return value

    def _fit_object(self, value: dict[str, Any], room: int, pointer: str) -> dict[str, Any]:
        sizes = {key: _size(item) for key, item in value.items()}
        count = _leading((_size(key) + 1 + min(size, MIN_SHARE) for key, size in sizes.items()), room)
        self._note(pointer, count, len(value), "keys")
        keys = list(value)[:count]
        room -= 2 + sum(_size(key) + 2 for key in keys)
        kept = {}
        # Smallest first, so that what a small member leaves of its share goes to the large ones.
        for index, key in enumerate(sorted(keys, key=sizes.__getitem__)):
            escaped = key.replace("~", "~0").replace("/", "~1")
            kept[key] = self.fit(value[key], room // (count - index), f"{pointer}/{escaped}")
            room -= _size(kept[key])
        return {key: kept[key] for key in keys}

    def _note(self, pointer: str, shown: int, total: int, unit: str) -> None:
        if shown < total and len(self.notes) < MAX_NOTES:
            self.notes[clip(pointer, 200)] = f"{shown:,} of {total:,} {unit} are shown"


def select(value: Any, pointer: str, offset: int) -> Any:
    """What a JSON Pointer names, less its first `offset` items, keys or characters."""
    for escaped in pointer.split("/")[1:]:
        name = escaped.replace("~1", "/").replace("~0", "~")
        if isinstance(value, dict) and name in value:
            value = value[name]
        elif isinstance(value, list) and name.isdecimal() and int(name) < len(value):
            value = value[int(name)]
        else:
            raise NotFound(f"the pointer {pointer!r} names nothing: there is no {name!r}")
    if isinstance(value, dict):
        return dict(islice(value.items(), min(offset, len(value)), None))
    return value[offset:] if isinstance(value, list | str) else value


def _size(value: Any) -> int:
    return len(compact(value))


def _leading(sizes: Iterable[int], room: int) -> int:
    """How many of the first items fit, with a comma each and a pair of brackets."""
    count = 0
    room -= 2
    for size in sizes:
        if (room := room - size - 1) < 0:
            break
        count += 1
    return count
