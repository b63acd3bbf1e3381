"""What every document of the planner shares."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel
from pydantic_core import to_jsonable_python

Json = dict[str, Any]


class Model(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )

    def brief(self) -> Json:
        """As JSON, without what is left at its default."""
        return self.model_dump(mode="json", exclude_defaults=True)


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(to_jsonable_python(parts), sort_keys=True).encode()).hexdigest()[:32]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def clip(text: str, length: int = 300) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else f"{line[: length - 1]}…"


def lookup(value: Any, path: str) -> Any:
    """The part at a dotted path such as `items.0.sku`. Raises LookupError if there is none."""
    if isinstance(value, dict) and path in value:
        return value[path]
    for key in path.split("."):
        if isinstance(value, list) and key.isdecimal():
            value = value[int(key)]
        elif isinstance(value, dict):
            value = value[key]
        else:
            raise KeyError(key)
    return value


def leaves(value: Any, path: str = "") -> Json:
    """Each plain value inside a nested one, by its dotted path."""
    if not isinstance(value, dict | list):
        return {path: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    prefix = f"{path}." if path else ""
    return {inner: leaf for key, part in parts for inner, leaf in leaves(part, f"{prefix}{key}").items()}
