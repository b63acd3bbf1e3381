"""A form for any JSON object, laid out from its JSON Schema alone."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from starlette.datastructures import FormData

from verbfleet.engine.compiler.properties import GROUPS
from verbfleet.errors import Refusal
from verbfleet.interfaces.console.editors import UNSET, Editor, editor_for
from verbfleet.interfaces.exports.wording import in_words
from verbfleet.schemas.canonical import JsonObject

Path = tuple[str, ...]
INHERITED = ("x-group", "x-visibility", "readOnly")
MAX_DEPTH = 8
"""A schema may refer to itself. Below this depth a value is edited as JSON."""
STRAY = {"description": "Nothing here takes this. Clear it to remove it."}


@dataclass
class Field:
    path: Path
    schema: JsonObject
    editor: Editor
    texts: list[str]
    required: bool
    picks_branch: bool = False
    faults: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return "/" + "/".join(quote(key, safe="") for key in self.path)

    @property
    def label(self) -> str:
        return str(self.schema.get("title") or in_words(self.path[-1]))

    @property
    def hint(self) -> str:
        bounds = [
            f"{word} {self.schema[key]:,}".removesuffix(".0")
            for word, key in (("from", "minimum"), ("up to", "maximum"))
            if key in self.schema and not self.read_only
        ]
        needed = self.required and not (self.read_only or self.texts)
        return ", ".join(
            filter(None, ["required" * needed, self.schema.get("x-port-type"), " ".join(bounds)])
        )

    @property
    def advanced(self) -> bool:
        return self.schema.get("x-visibility") == "advanced"

    @property
    def read_only(self) -> bool:
        return bool(self.schema.get("readOnly"))

    @property
    def group(self) -> str:
        named = self.schema.get("x-group")
        return str(named) if named in GROUPS else "Advanced" if self.advanced else "Configuration"


class Panel:
    def __init__(self, schema: JsonObject, value: JsonObject) -> None:
        self._schema = schema
        self._value = value
        self.fields = {found.path: found for found in self._walk(schema, value, (), {})}

    def groups(self, *, advanced: bool, without: Field | None = None) -> list[tuple[str, list[Field]]]:
        """The fields that are always shown, or those behind the toggle."""
        wanted = [
            found for found in self.fields.values() if found.advanced == advanced and found is not without
        ]
        grouped = ((name, [found for found in wanted if found.group == name]) for name in GROUPS)
        return [(name, fields) for name, fields in grouped if fields]

    @property
    def has_faults(self) -> bool:
        return any(found.faults for found in self.fields.values())

    @property
    def needs_advanced(self) -> bool:
        """Whether a hidden field is at fault or has been set, and so must not go unseen."""
        return any(
            found.faults or _at(self._value, found.path) not in (UNSET, found.schema.get("default"))
            for found in self.fields.values()
            if found.advanced
        )

    def read(self, form: FormData) -> JsonObject:
        """The value after the form's changes. Each field keeps what was typed, and any fault in it."""
        value, switched = deepcopy(self._value), False
        for found in self.fields.values():
            texts = [text.replace("\r\n", "\n") for text in form.getlist(found.name) if isinstance(text, str)]
            texts = list(filter(None, texts))
            if found.read_only or found.editor.widget == "file" or texts == list(filter(None, found.texts)):
                continue
            found.texts = texts
            switched |= found.picks_branch
            try:
                put(value, found.path, found.editor.read(texts))
            except Refusal as refusal:
                found.faults.append(refusal.message)
        if switched:  # Drop what only the former branch had a use for.
            for found in Panel(self._schema, value).fields.values():
                if found.schema.get("description") is STRAY["description"]:
                    put(value, found.path, UNSET)
        return value

    def _walk(self, schema: JsonObject, value: Any, path: Path, inherited: JsonObject) -> Iterator[Field]:
        """The fields of an object: those of its own properties, then those of the branch that it is in."""
        properties: JsonObject = {}
        required: list[str] = []
        pickers: JsonObject = {}
        level: JsonObject | None = self._resolved(schema)
        while level is not None:
            inherited = inherited | {key: level[key] for key in INHERITED if key in level}
            properties |= level.get("properties", {})
            required += level.get("required", [])
            closed = level.get("additionalProperties") is False
            if not (key := _discriminator(level)):
                break
            pickers.setdefault(key, list(self._options(level, key)))
            level = self._branch(level, key, value.get(key))

        strays = dict.fromkeys(value, STRAY) if closed else {}
        for key in dict.fromkeys([*properties, *pickers, *strays]):
            own = inherited | self._resolved(properties.get(key, {} if key in pickers else STRAY))
            item = value.get(key, own.get("default", UNSET))
            item = UNSET if item is None and own.get("default", UNSET) is None else item
            if key in pickers:
                own = {k: v for k, v in own.items() if k not in ("const", "enum")} | {"oneOf": pickers[key]}
            is_object = ("properties" in own or _discriminator(own)) and len(path) < MAX_DEPTH
            if is_object and (item is UNSET or isinstance(item, dict)):
                yield from self._walk(own, {} if item is UNSET else item, (*path, key), inherited)
                continue
            editor = editor_for(own, item)
            texts = [] if item is UNSET else editor.show(item)
            yield Field((*path, key), own, editor, texts, key in required or key in pickers, key in pickers)

    def _options(self, union: JsonObject, key: str, heading: str = "") -> Iterator[JsonObject]:
        """A nested union that goes by the same field gives a heading to its options."""
        for branch in map(self._resolved, union["oneOf"]):
            if _discriminator(branch) == key:
                yield from self._options(branch, key, branch.get("title", heading))
                continue
            picker = self._resolved(branch.get("properties", {}).get(key, {}))
            for value in [picker["const"]] if "const" in picker else picker.get("enum", []):
                title = {"title": branch["title"]} if "title" in branch and "const" in picker else {}
                yield {"const": value, "x-group": heading, **title}

    def _branch(self, union: JsonObject, key: str, picked: Any) -> JsonObject | None:
        for branch in union["oneOf"]:
            if any(option["const"] == picked for option in self._options({"oneOf": [branch]}, key)):
                return self._resolved(branch)
        return None

    def _resolved(self, schema: Any) -> JsonObject:
        """With a local `$ref` followed, and "this or null" read as "this"."""
        if not isinstance(schema, dict):
            return {}
        rest = {key: value for key, value in schema.items() if key not in ("$ref", "anyOf")}
        if str(schema.get("$ref")).startswith("#/"):
            target = _at(self._schema, tuple(schema["$ref"].split("/")[1:]))
            return (target if isinstance(target, dict) else {}) | rest
        kinds = [kind for kind in schema.get("anyOf", []) if kind != {"type": "null"}]
        return self._resolved(kinds[0]) | rest if len(kinds) == 1 else schema


def _discriminator(schema: Mapping[str, Any]) -> str | None:
    return schema.get("x-discriminator") if "oneOf" in schema else None


def _at(value: Any, path: Path) -> Any:
    for key in path:
        value = value.get(key, UNSET) if isinstance(value, dict) else UNSET
    return value


def put(value: JsonObject, path: Path, item: Any) -> None:
    for key in path[:-1]:
        if not isinstance(value.get(key), dict):
            value[key] = {}
        value = value[key]
    if item is UNSET:
        value.pop(path[-1], None)
    else:
        value[path[-1]] = item
