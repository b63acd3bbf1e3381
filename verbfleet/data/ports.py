"""Values at ports: `Records`, a Series for `series`, and plain JSON for every other type."""

import sys
from typing import Any

from verbfleet.data.records.columns import describe_unknown, quoted
from verbfleet.data.records.values import column_cells, column_from_cells, records_from_rows, records_to_rows
from verbfleet.data.steps import StepFailure

Outputs = dict[str, Any]

PORT_SHAPES: dict[str, tuple[str, type | tuple[type, ...]]] = {
    "records": ("a list of objects", list),
    "series": ("a list of numbers", list),
    "table": ("an object", dict),
    "metrics": ("an object", dict),
    "json": ("an object or a list", (dict, list)),
    "text": ("a string", str),
    "artifact": ("a string", str),
}
JSON_KINDS: dict[type, str] = {
    dict: "an object",
    list: "a list",
    str: "a string",
    bool: "a boolean",
    int: "a number",
    float: "a number",
    type(None): "null",
}


def kind_of(value: Any) -> str:
    return JSON_KINDS.get(type(value), f"a {type(value).__name__}")


def from_json(value: Any, port_type: str) -> Any:
    """A JSON value as nodes take it. Fails when it does not fit the port type."""
    shape, python_type = PORT_SHAPES[port_type]
    if not isinstance(value, python_type):
        raise StepFailure(f"a {port_type} port takes {shape}, not {kind_of(value)}")
    if port_type == "table":
        require_table(value)
    if not isinstance(value, list) or port_type == "json":
        return value
    item_types = (dict,) if port_type == "records" else (int, float)
    for number, item in enumerate(value, 1):
        if type(item) not in item_types:
            raise StepFailure(f"a {port_type} port takes {shape}, but item {number} is {kind_of(item)}")
    return records_from_rows(value) if port_type == "records" else column_from_cells(value)


def require_table(table: Any) -> None:
    for key, item_type, items in (("columns", str, "names"), ("rows", dict, "objects")):
        if not isinstance(table.get(key), list) or not all(
            isinstance(item, item_type) for item in table[key]
        ):
            raise StepFailure(f"a table port takes an object whose {key!r} is a list of {items}")


def metric_value(metrics: dict[str, Any], key: str, port: str) -> int | float:
    if key not in metrics:
        raise StepFailure(f"in {port}, {describe_unknown(key, metrics, 'metric')}")
    value = metrics[key]
    if not isinstance(value, int | float):
        raise StepFailure(f"in {port}, the metric {quoted(key)} is {kind_of(value)}, not a number")
    if abs(value) > sys.float_info.max:
        raise StepFailure(f"in {port}, the metric {quoted(key)} is too large to compute with")
    return value


def to_json(value: Any, port_type: str) -> Any:
    if port_type == "records":
        return records_to_rows(value)
    return column_cells(value) if port_type == "series" else value
