"""Gives a tool its arguments, and says where each value came from."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from case_planner.answers import Quoted, Reference, Scalar, Value
from case_planner.base import Json, as_text, clip, leaves, lookup
from case_planner.findings import Code
from case_planner.quotes import Sources, Unsourced
from case_planner.tools.declared import Tool

_LACKING: Any = object()


@dataclass
class Arguments:
    """Of one entity or action."""

    sources: Sources
    terms: Mapping[str, Mapping[str, Scalar]]
    entities: Mapping[str, Json | None]
    """Each entity's values. None for one that was not made."""
    values: Json = field(default_factory=dict)
    origins: dict[str, Json] = field(default_factory=dict)
    faults: list[tuple[Code, str, str]] = field(default_factory=list)
    """Each with the path of the argument that it is about."""

    def fill(self, tool: Tool | None, answered: Mapping[str, Value], supplied: Json, unique: str) -> None:
        self._supplied = supplied
        self.values = self._object(answered, "")
        for path in sorted(supplied.keys() - self.origins.keys()):
            self._supply(path)
        if tool is None:
            return
        for name, default in tool.defaults.items():
            self._default(self.values, name, name, default, unique)
        parameters = tool.parameters
        for name in self.values:
            if not tool.takes(name):
                known = ", ".join(parameters) or "no arguments"
                self.faults.append(
                    ("unknown_argument", name, f"the tool {tool.name} does not take it: it takes {known}")
                )
        shape = {
            "properties": {name: each.shape for name, each in parameters.items()},
            "required": [name for name, each in parameters.items() if each.required],
        }
        self.values = self._fitted(self.values, shape, "", tool.name)

    def _object(self, answered: Mapping[str, Value], prefix: str) -> Json:
        return {name: self._value(value, prefix + name) for name, value in answered.items()}

    def _value(self, value: Value, path: str) -> Any:
        given = value.root
        if path in self._supplied:
            self.origins[path] = {"source": "user"}
            return self._supplied[path]
        if isinstance(given, Quoted):
            return self._quoted(given, path)
        if isinstance(given, Reference):
            return self._referred(given.from_, path)
        if isinstance(given, list):
            return [self._value(item, f"{path}.{index}") for index, item in enumerate(given)]
        return self._object(given, f"{path}.")

    def _quoted(self, given: Quoted, path: str) -> Any:
        terms = self.terms.get(path) or self.terms.get(path.rpartition(".")[2], {})
        values = given.value if isinstance(given.value, list) else [given.value]
        try:
            found = [self.sources.origin(value, given.quote, terms) for value in values or [""]]
        except Unsourced as fault:
            self.faults.append(("unsourced_value", path, str(fault)))
            return _LACKING
        self.origins[path] = {"source": found[0], "quote": given.quote}
        meant = [terms.get(as_text(value), value) for value in values]
        return meant if isinstance(given.value, list) else meant[0]

    def _referred(self, reference: str, path: str) -> Any:
        name, _, inner = reference.partition(".")
        if name not in self.entities:
            known = ", ".join(self.entities) or "none"
            self.faults.append(("unknown_reference", path, f"there is no entity {name!r}; there are {known}"))
        elif (values := self.entities[name]) is None:
            self.faults.append(("blocked", path, f"it needs {name}, which was not made"))
        else:
            try:
                found = lookup(values, inner)
            except LookupError:
                known = clip(", ".join(leaves(values)), 500) or "none"
                self.faults.append(
                    ("unknown_reference", path, f"{name} has no field {inner!r}; it has {known}")
                )
            else:
                self.origins[path] = {"source": "entity", "from": reference}
                return found
        return _LACKING

    def _supply(self, path: str) -> None:
        """A value from the user, for an argument that the answer left out."""
        above, _, name = path.rpartition(".")
        try:
            holder = lookup(self.values, above) if above else self.values
        except LookupError:
            holder = None
        if not isinstance(holder, dict):
            holder, name = self.values, path
        holder[name] = self._supplied[path]
        self.origins[path] = {"source": "user"}

    def _default(self, holder: Json, name: str, path: str, default: Any, unique: str) -> None:
        if isinstance(default, dict) and default and isinstance(holder.get(name, {}), dict):
            holder[name] = dict(holder.get(name, {}))  # It may be another entity's field.
            for key, inner in default.items():
                self._default(holder[name], key, f"{path}.{key}", inner, unique)
        elif name not in holder:
            holder[name] = default.replace("{unique}", unique) if isinstance(default, str) else default
            self.origins[path] = {"source": "default"}

    def _fitted(self, value: Any, shape: Json, path: str, tool: str) -> Any:
        prefix = f"{path}." if path else ""
        if isinstance(value, dict):
            for name in shape.get("required", ()):
                is_default = self.origins.get(prefix + name) == {"source": "default"}
                if value.get(name) in (None, "") and not is_default:
                    self.faults.append(
                        ("missing_argument", prefix + name, f"the tool {tool} needs a value for it")
                    )
            inner = shape.get("properties", {})
            return {
                key: self._fitted(each, inner.get(key, {}), prefix + key, tool) for key, each in value.items()
            }
        if isinstance(value, list):
            return [
                self._fitted(each, shape.get("items", {}), f"{prefix}{i}", tool)
                for i, each in enumerate(value)
            ]
        if value is _LACKING or value is None:
            return value
        value = _converted(value, shape.get("type"))
        # A value outside the list stays: a case may test that it is refused.
        same = (
            each for each in shape.get("enum", ()) if as_text(each).casefold() == as_text(value).casefold()
        )
        return value if value in shape.get("enum", ()) else next(same, value)


def references(values: Mapping[str, Value]) -> set[str]:
    """The names of the entities that these values come from."""
    names = set()
    for value in values.values():
        if isinstance(given := value.root, Reference):
            names.add(given.from_.partition(".")[0])
        elif not isinstance(given, Quoted):
            names |= references(
                given if isinstance(given, dict) else {str(i): each for i, each in enumerate(given)}
            )
    return names


def _converted(value: Scalar, kind: str | None) -> Scalar:
    """To the parameter's type, where that changes no digit."""
    text = as_text(value)
    if kind == "string":
        return text
    if kind in ("integer", "number") and re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", text):
        number = Decimal(text)
        if number == int(number):
            return int(number)
        return float(text) if Decimal(repr(float(text))) == number else value
    return text == "true" if kind == "boolean" and text in ("true", "false") else value
