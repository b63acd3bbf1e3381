"""How a product that has no page of its own is laid out: by the shape of each value."""

from typing import Any, Literal

from verbfleet.schemas.inputs import blobs_in

MAX_FIELDS, MAX_COLUMNS = 60, 12

Shape = Literal["plain", "empty", "items", "rows", "fields", "json"]


def is_file(value: Any) -> bool:
    return isinstance(value, dict) and "$blob" in value and bool(blobs_in(value))


def shape_of(value: Any) -> Shape:
    if _is_plain(value):
        return "plain"
    if not value:
        return "empty"
    if isinstance(value, dict):
        return "fields" if len(value) <= MAX_FIELDS else "json"
    if all(map(_is_plain, value)):
        return "items"
    columns = value[0].keys() if isinstance(value[0], dict) and len(value[0]) <= MAX_COLUMNS else None
    are_alike = all(isinstance(row, dict) and row.keys() == columns for row in value)
    return "rows" if are_alike and all(_is_plain(cell) for row in value for cell in row.values()) else "json"


def _is_plain(value: Any) -> bool:
    return not isinstance(value, dict | list) or is_file(value)
