"""Turns a workflow's Python values into JSON and back, by their annotations."""

import inspect
import json
import typing
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from verbfleet.errors import Refusal, WorkflowError
from verbfleet.schemas.base import invalid
from verbfleet.schemas.canonical import JsonObject, compact, require_json, sha256


class Shape:
    """A type that values are checked against: a Pydantic model, or whatever else Pydantic can validate."""

    def __init__(self, annotation: Any) -> None:
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        except PydanticUserError:
            raise WorkflowError(f"{annotation!r} cannot be written as JSON; use a Pydantic model") from None
        self.annotation = annotation

    @cached_property
    def schema(self) -> JsonObject:
        """Of what comes from outside. An object takes no unknown keys, unless its model says so."""
        schema = self._adapter.json_schema()
        if "$ref" in schema:  # A model that holds itself.
            schema = schema["$defs"][schema["$ref"].rpartition("/")[2]] | {"$defs": schema["$defs"]}
        ignores = getattr(self.annotation, "model_config", {}).get("extra") == "ignore"
        return {"additionalProperties": False} | schema if "properties" in schema and not ignores else schema

    @property
    def output_schema(self) -> JsonObject:
        return self._adapter.json_schema(mode="serialization")

    def parse(self, document: Any, what: str, code: str | None = None) -> Any:
        """A value from outside. The refusal names each field at fault."""
        keys = self.schema.get("properties", {})
        closed = self.schema.get("additionalProperties") is False and isinstance(document, dict)
        unknown = [key for key in document if key not in keys] if closed else []
        errors: list[Any] = [{"type": "extra_forbidden", "loc": (key,)} for key in unknown]
        try:
            value = self._adapter.validate_json(
                compact({k: v for k, v in document.items() if k in keys} if closed else document)
            )
        except ValidationError as error:
            errors += error.errors(include_url=False)
        if errors:
            raise invalid(what, errors, keys, code)
        return value

    def dump(self, value: Any, what: str, *, round_trip: bool = True) -> str:
        """A value that the workflow's own code made, as JSON."""
        try:
            if self.annotation is Any:
                require_json(value, what)
                return compact(value).decode()
            checked = self._adapter.validate_python(value)
            document = self._adapter.dump_python(checked, mode="json", by_alias=True, round_trip=round_trip)
            _require_lossless(self._adapter.dump_python(checked), what)
            return compact(document).decode()
        except ValidationError as error:
            raise WorkflowError(invalid(what, error.errors(include_url=False), ()).message) from None
        except Refusal as refusal:
            hint = "; annotate the function's return type" if "not a JSON value" in refusal.message else ""
            raise WorkflowError(refusal.message + hint) from None
        except (PydanticSerializationError, ValueError) as error:
            raise WorkflowError(f"{what} cannot be written as JSON: {error}") from None

    def load(self, text: str | bytes) -> Any:
        """What `dump` wrote. Raises ValidationError if the type has changed too much since."""
        if self.annotation is Any:
            return json.loads(text)
        return self._adapter.validate_json(text, by_alias=True, by_name=True)


def shape_of(annotation: Any) -> Shape:
    try:
        return _shape_of(annotation, repr(annotation))
    except TypeError:  # It cannot be hashed.
        return Shape(annotation)


@lru_cache(maxsize=1024)
def _shape_of(annotation: Any, _spelling: str) -> Shape:
    """The spelling is in the key since `int | str` equals `str | int`, yet they validate differently."""
    return Shape(annotation)


def return_type(function: Callable[..., Any]) -> Any:
    while isinstance(function, partial):
        function = function.func
    if isinstance(function, type):
        return function
    function = inspect.unwrap(function)
    annotation = getattr(function, "__annotations__", {}).get("return", Any)
    if isinstance(annotation, str):
        try:
            holder = type("holder", (), {"__annotations__": {"return": annotation}})
            return typing.get_type_hints(holder, function.__globals__, {}, include_extras=True)["return"]
        except NameError as error:
            raise WorkflowError(f"the return type of {function.__qualname__} is not known: {error}") from None
    return annotation


def fingerprint(value: Any, what: str, *, ordered: bool = False) -> str:
    """A digest that is the same in every process. The order of a dict's keys counts only if `ordered`."""
    try:
        return sha256(json.dumps(_plain(value), sort_keys=not ordered).encode())
    except PydanticSerializationError as error:
        message = f"{what} must be JSON values, models or bytes, so that a change can be noticed ({error})"
        raise WorkflowError(f"{message}. Make a client or a connection inside the step's function") from None


def to_json(value: Any, what: str) -> Any:
    """A request for a child, a question's context or a stored value: JSON values and models, in any mix."""
    try:
        _require_lossless(value, what)
        document = to_jsonable_python(value, by_alias=True)
        require_json(document, what)
    except Refusal as refusal:
        raise WorkflowError(refusal.message) from None
    except (PydanticSerializationError, ValueError) as error:
        raise WorkflowError(f"{what} cannot be written as JSON: {error}") from None
    return document


def _plain(value: Any) -> Any:
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, BaseModel):
        return _plain(dict(value))
    if is_dataclass(value) and not isinstance(value, type):
        return _plain({field.name: getattr(value, field.name) for field in fields(value)})
    if isinstance(value, Mapping):
        return {json.dumps(_plain(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):  # Its order differs between processes.
        return {"set": sorted(json.dumps(_plain(item), sort_keys=True) for item in value)}
    if isinstance(value, bytes):
        return {"bytes": sha256(value)}
    if hasattr(value, "get_secret_value"):  # As JSON, all secrets are the same row of stars.
        return {"secret": _plain(value.get_secret_value())}
    if hasattr(value, "__next__"):
        raise PydanticSerializationError("an iterator can be read only once; make a list of it")
    return {type(value).__name__: to_jsonable_python(value)}


def _require_lossless(value: Any, what: str) -> None:
    """Pydantic would write NaN as null and a secret as stars, in silence."""
    if isinstance(value, float):
        require_json(value, what)
    elif hasattr(value, "get_secret_value"):
        raise Refusal(f"{what} holds a secret, which is not stored; read it in the step that needs it")
    elif isinstance(value, BaseModel | dict):
        _require_lossless(list(dict(value).values()), what)
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            _require_lossless(item, what)
