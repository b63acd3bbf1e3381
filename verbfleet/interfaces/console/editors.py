"""The editors of a property panel. Each turns a value into the texts of its form controls, and back."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any, Final

from verbfleet.errors import Refusal
from verbfleet.interfaces.exports.wording import as_text
from verbfleet.schemas.canonical import JsonObject, parse_json

UNSET: Final = object()
LONG_TEXT_LENGTH = 200
_LOST_IN_A_FORM = re.compile(r"[\x00-\x09\x0b-\x1f\x7f]")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


class Editor:
    """The contract that all share. `widget` names the macro in `parts/panel.html` that draws the controls."""

    widget: str

    def __init__(self, schema: JsonObject) -> None:
        self.schema = schema

    @property
    def takes_text(self) -> bool:
        """Also where it takes a number in its place, as a recipe's YAML may give one."""
        kinds = self.schema.get("type")
        return "string" in kinds if isinstance(kinds, list) else kinds == "string"

    def fits(self) -> bool:
        """Whether this editor is meant for the schema."""
        raise NotImplementedError

    def holds(self, value: Any) -> bool:
        """Whether the value would come back from the form as it went in."""
        return True

    def show(self, value: Any) -> list[str]:
        return [as_text(value)]

    def read(self, texts: list[str]) -> Any:
        """The value, or UNSET. Raises a Refusal that says what is wrong with the texts."""
        raise NotImplementedError


class Choice(Editor):
    widget = "choice"

    @property
    def options(self) -> list[tuple[Any, str, str]]:
        """Each value, with its label and the heading that it stands under."""
        if "const" in self.schema:
            return [(self.schema["const"], as_text(self.schema["const"]), "")]
        if "enum" in self.schema:
            return [(value, as_text(value), "") for value in self.schema["enum"] if value is not None]
        branches = self.schema.get("oneOf", [])
        if not all(isinstance(branch, Mapping) and "const" in branch for branch in branches):
            return []
        return [(b["const"], b.get("title", as_text(b["const"])), b.get("x-group", "")) for b in branches]

    def fits(self) -> bool:
        return bool(self.options)

    def holds(self, value: Any) -> bool:
        return _is_line(value) or any(value == option for option, *_ in self.options)

    def read(self, texts: list[str]) -> Any:
        text = "".join(texts[:1])
        return next((value for value, *_ in self.options if as_text(value) == text), text or UNSET)


class Switch(Editor):
    widget = "switch"

    def fits(self) -> bool:
        return self.schema.get("type") == "boolean"

    def holds(self, value: Any) -> bool:
        return isinstance(value, bool)

    def show(self, value: Any) -> list[str]:
        return ["on"] if value else []

    def read(self, texts: list[str]) -> Any:
        return bool(texts)


class Number(Editor):
    widget = "number"

    def fits(self) -> bool:
        return self.schema.get("type") in ("integer", "number")

    def holds(self, value: Any) -> bool:
        return type(value) in (int, float)

    def read(self, texts: list[str]) -> Any:
        text = "".join(texts).strip()
        if not text:
            return UNSET
        if len(text) > LONG_TEXT_LENGTH or not _NUMBER.fullmatch(text) or not math.isfinite(float(text)):
            raise Refusal("Write a number, such as 1250 or 0.75.")
        return int(text) if text.lstrip("+-").isdigit() else float(text)


class Line(Editor):
    widget = "line"

    def fits(self) -> bool:
        is_long = self.schema.get("maxLength", 0) > LONG_TEXT_LENGTH or self.schema.get("format") == "regex"
        return self.takes_text and not is_long

    def holds(self, value: Any) -> bool:
        return _is_line(value) and len(value) <= LONG_TEXT_LENGTH

    def read(self, texts: list[str]) -> Any:
        text, schema = "".join(texts), self.schema
        if len(text) > schema.get("maxLength", math.inf):
            raise Refusal(f"Write at most {schema['maxLength']:,} characters; this has {len(text):,}.")
        if len(text) < schema.get("minLength", 0):
            raise Refusal("This cannot be left empty." if not text else "This is too short.")
        if not re.search(schema.get("pattern", ""), text):
            raise Refusal(f"This does not have the form asked for: {schema['pattern']}")
        return text if text or schema.get("default") else UNSET


class LongText(Line):
    widget = "long_text"

    def fits(self) -> bool:
        return self.schema.get("type") == "string"

    def holds(self, value: Any) -> bool:
        return isinstance(value, str) and not _LOST_IN_A_FORM.search(value)


class Query(LongText):
    widget = "query"

    def fits(self) -> bool:
        return self.schema.get("format") == "sql"

    def holds(self, value: Any) -> bool:
        return isinstance(value, str) and super().holds(value.replace("\t", ""))


class List(Editor):
    widget = "list"

    @property
    def item(self) -> Editor:
        items = self.schema.get("items")
        return editor_for(items if isinstance(items, dict) else {}, UNSET)

    def fits(self) -> bool:
        return self.schema.get("type") == "array" and type(self.item) in (Choice, Number, Line)

    def holds(self, value: Any) -> bool:
        return isinstance(value, list) and all(item != "" and self.item.holds(item) for item in value)

    def show(self, value: Any) -> list[str]:
        return [as_text(item) for item in value]

    def read(self, texts: list[str]) -> Any:
        items = [item for text in texts if (item := self.item.read([text])) is not UNSET]
        return items if items or self.schema.get("default") else UNSET


class File(Editor):
    """Its upload is read by `SchemaForm`, which can store it."""

    widget = "file"

    def fits(self) -> bool:
        return bool(self.schema.get("x-file"))


class Pairs(Editor):
    """An object of text, as a line of `name: value` each."""

    widget = "long_text"

    def fits(self) -> bool:
        return self.schema.get("additionalProperties") == {"type": "string"}

    def holds(self, value: Any) -> bool:
        return (
            isinstance(value, dict)
            and all(map(_is_line, (*value, *value.values())))
            and not any(
                ":" in text or not name.strip() or name != name.strip() for name, text in value.items()
            )
        )

    def show(self, value: Any) -> list[str]:
        return ["\n".join(f"{name}: {text}" for name, text in value.items())]

    def read(self, texts: list[str]) -> Any:
        lines = [line.rpartition(":") for line in "".join(texts).splitlines() if line.strip()]
        if not all(name for name, _, _ in lines):
            raise Refusal("Write each as a line of its own, with a colon between name and value.")
        return {name.strip(): text.strip() for name, _, text in lines} or UNSET


class Json(Editor):
    widget = "json"

    def fits(self) -> bool:
        return True

    def show(self, value: Any) -> list[str]:
        return [json.dumps(value, indent=2, ensure_ascii=False)]

    def read(self, texts: list[str]) -> Any:
        text = "".join(texts)
        return parse_json(text, "This") if text.strip() else UNSET


def editor_for(schema: JsonObject, value: Any) -> Editor:
    """The first editor that fits schema and value. The JSON editor fits all, so no value is altered."""
    kinds = (File, Choice, Switch, Number, Query, Line, LongText, List, Pairs, Json)
    editors = (kind(schema) for kind in kinds)
    return next(editor for editor in editors if editor.fits() and (value is UNSET or editor.holds(value)))


def _is_line(value: Any) -> bool:
    return isinstance(value, str) and "\n" not in value and not _LOST_IN_A_FORM.search(value)
