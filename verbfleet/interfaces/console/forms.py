"""A form for a verb's request or a question's answer, from its JSON Schema."""

from pathlib import Path
from typing import Any

from starlette.datastructures import FormData, UploadFile

from verbfleet.errors import Refusal
from verbfleet.interfaces.client.client import format_of
from verbfleet.interfaces.console.editors import File
from verbfleet.interfaces.console.panel import Panel, put
from verbfleet.jobs.service import JobService
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject, parse_json
from verbfleet.workflow.answers import require_fitting

MAX_TEXT_LENGTH = 1 << 30
"""Makes a text area. The limit on a request is far lower."""
YES_OR_NO = [{"const": True, "title": "Yes"}, {"const": False, "title": "No"}]


class SchemaForm:
    def __init__(self, schema: JsonObject, value: Any = None) -> None:
        """A schema that is not of an object with known keys gets one field, `answer`."""
        self._schema = schema
        self._wrapped = "properties" not in schema
        if self._wrapped:
            inner = {key: each for key, each in schema.items() if key not in ("$defs", "title")}
            schema = {
                "properties": {"answer": inner},
                "required": ["answer"],
                "$defs": schema.get("$defs", {}),
            }
            value = {} if value is None else {"answer": value}
        # A nested object is sent whole or not at all, so it starts as its default.
        defaults = {
            key: each.get("default") for key, each in schema["properties"].items() if isinstance(each, dict)
        }
        nested = {key: default for key, default in defaults.items() if isinstance(default, dict)}
        self._text_or_json = [
            key for key, each in schema["properties"].items() if {"string", "object"} <= _types(each)
        ]
        # Every built-in verb begins with `verification`, which hardly anybody gives.
        order = sorted(schema["properties"], key=lambda key: key == "verification")
        schema = schema | {"properties": {key: schema["properties"][key] for key in order}}
        for key in self._text_or_json:
            kept = {name: each for name, each in schema["properties"][key].items() if name != "anyOf"}
            schema["properties"][key] = kept | {"type": "string", "maxLength": MAX_TEXT_LENGTH}
        self.panel = Panel(_for_people(schema), nested | (value if isinstance(value, dict) else {}))

    def read(self, form: FormData, service: JobService) -> Any:
        """Raises a Refusal if the value does not fit. The panel then keeps what was typed."""
        value = self.panel.read(form)
        for field in self.panel.fields.values():
            if field.path[1:] and field.path[0] in self._schema.get("required", ()):
                value.setdefault(field.path[0], {})
            chosen = form.get(field.name)
            if isinstance(field.editor, File) and isinstance(chosen, UploadFile) and chosen.filename:
                name = Path(chosen.filename)
                stored = {
                    "$blob": service.upload(chosen.file),
                    "format": format_of(name),
                    "name": clip(name.name, 200),
                }
                put(value, field.path, stored)
            elif (
                field.required and field.editor.widget == "list" and not field.texts and len(field.path) == 1
            ):
                put(value, field.path, [])
        if self.panel.has_faults:
            raise Refusal("mend the fields that are marked")
        for key in self._text_or_json:
            if isinstance(text := value.get(key), str) and text.lstrip().startswith(("{", '"')):
                value[key] = parse_json(text, key)
        if self._wrapped and "answer" not in value:
            raise Refusal("give an answer")
        found = value["answer"] if self._wrapped else value
        require_fitting(found, self._schema, "the form")
        return found


def _types(schema: Any) -> set[str]:
    """Those that a union allows."""
    kinds = schema.get("anyOf", ()) if isinstance(schema, dict) else ()
    return {str(kind.get("type")) for kind in kinds if isinstance(kind, dict)}


def _for_people(schema: Any) -> Any:
    """A stored file becomes a file picker. A boolean with no default is asked outright, not left unticked."""
    if isinstance(schema, list):
        return list(map(_for_people, schema))
    if not isinstance(schema, dict):
        return schema
    if isinstance(schema.get("properties"), dict) and "$blob" in schema["properties"]:
        return {"x-file": True}
    if schema.get("type") == "boolean" and "default" not in schema:
        return {key: value for key, value in schema.items() if key != "type"} | {"oneOf": YES_OR_NO}
    if "boolean" in _types(schema) and (fixed := [each for each in schema["anyOf"] if "const" in each]):
        return {key: value for key, value in schema.items() if key != "anyOf"} | {"oneOf": YES_OR_NO + fixed}
    if {"number", "string"} <= _types(schema):
        # A Decimal is either, and loses no digit as text.
        return {key: value for key, value in schema.items() if key != "anyOf"} | {"type": "string"}
    shown = {key: _for_people(value) for key, value in schema.items()}
    if isinstance(shown.get("$defs"), dict):  # A model's class name is no label for the field that holds it.
        shown["$defs"] = {
            name: {k: v for k, v in each.items() if k != "title"} for name, each in shown["$defs"].items()
        }
    return shown
