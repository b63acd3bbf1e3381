"""A tool for each operation of an OpenAPI 3 or Swagger 2 description."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import jsonref
from verbfleet import Refusal

from case_planner.base import Json, clip
from case_planner.tools.declared import Http, OpenApi, Parameter, Tool

METHODS = ("get", "post", "put", "patch", "delete")
FORM = "application/x-www-form-urlencoded"
SCHEMA_DEPTH = 3
"""How far into nested objects a parameter's schema is shown. A schema may hold itself."""
_OWN_HEADERS = ("authorization", "content-type", "accept")


def tools_of(spec: Any, source: OpenApi) -> list[Tool]:
    what = f"the description of {source.connection}"
    if not (isinstance(spec, dict) and isinstance(spec.get("paths"), dict)):
        raise Refusal(f"{what} is not OpenAPI: it has no `paths`")
    try:
        paths = jsonref.replace_refs(spec, loader=_refuse_outside)["paths"]
        operations = {operation[0]: operation for operation in _operations(paths)}
        if unknown := [name for name in [*source.operations, *(source.only or ())] if name not in operations]:
            raise Refusal(
                f"{what} has no operation {unknown[0]!r}; it has {clip(', '.join(operations), 600)}"
            )
        return [_tool(source, *operations[name]) for name in source.only or operations]
    except jsonref.JsonRefError as error:
        raise Refusal(f"{what} has a $ref that cannot be followed: {clip(error.message)}") from None
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise Refusal(f"{what} cannot be used: {clip(str(error))}") from None


def _refuse_outside(uri: str) -> NoReturn:
    raise ValueError("bundle the description into one file")


def _operations(paths: Any) -> Iterator[tuple[str, str, str, Any, list[Any]]]:
    seen = set()
    for path, item in paths.items():
        for method in METHODS if path.startswith("/") else ():
            if (operation := item.get(method)) is not None:
                name = operation.get("operationId")
                if not name or name in seen:
                    name = "_".join([method, *re.findall(r"[^\W_]+", path)])
                seen.add(name)
                yield (
                    name,
                    method,
                    path,
                    operation,
                    [*item.get("parameters", []), *operation.get("parameters", [])],
                )


def _tool(source: OpenApi, name: str, method: str, path: str, operation: Any, listed: list[Any]) -> Tool:
    http = Http.model_validate(
        {"connection": source.connection, "method": method, "path": path, "headers": source.headers}
    )
    http.idempotency_header = source.idempotency_header
    parameters: dict[str, Parameter] = {}
    content = operation.get("requestBody", {}).get("content", {})
    media = next((kind for kind in content if "json" in kind), FORM if FORM in content else None)
    body = content[media].get("schema", {}) if media else None
    is_required = operation.get("requestBody", {}).get("required", False)
    http.body = "form" if media == FORM else "json"
    if media and media != "application/json" and "json" in media and "*" not in media:
        http.headers["Content-Type"] = media
    for each in listed:
        place, key = each["in"], each["name"]
        if place == "body":
            body, is_required = each.get("schema", {}), each.get("required", False)
        elif place == "header" and "idempotency" in key.lower():
            http.idempotency_header, http.idempotency_required = key, bool(each.get("required"))
        elif place != "cookie" and not (place == "header" and key.lower() in _OWN_HEADERS):
            if place == "formData":
                place, http.body = "body", "form"
            shape = _shape(each.get("schema", each)) | _described(each)
            parameters[key] = Parameter(place=place, required=bool(each.get("required")), shape=shape)
    if body is not None:
        shape = _shape(body, SCHEMA_DEPTH + 1)
        if shape.get("type", "object") != "object":
            http.body = "value"
            parameters["body"] = Parameter(required=is_required, shape=shape)
        for key, inner in shape.get("properties", {}).items():
            own = f"body.{key}" if key in parameters else key  # As with `id` in both the path and the body.
            parameters[own] = Parameter(required=key in shape.get("required", ()), shape=inner)
        if http.body != "value" and (not shape.get("properties") or body.get("additionalProperties")):
            parameters["*"] = Parameter()
    http.parameters = {key: each for key, each in parameters.items() if key not in http.headers}
    needed = {key: each.shape for key, each in http.parameters.items() if each.required}
    options = source.operations[name].model_dump(exclude_unset=True) if name in source.operations else {}
    defaults = {key: shape["default"] for key, shape in needed.items() if "default" in shape}
    derived = {
        "name": name,
        "does": name,
        "makes": operation.get("x-makes") or (_singular(path) if method == "post" else None),
        "description": clip(operation.get("summary") or operation.get("description") or "", 200),
        "envelope": source.envelope,
        "timeout": source.timeout,
        "http": http,
    }
    return Tool.model_validate(derived | options | {"defaults": defaults | options.get("defaults", {})})


def _shape(schema: Any, depth: int = SCHEMA_DEPTH) -> Json:
    """The part of a schema that says what to send, as plain JSON."""
    if not isinstance(schema, Mapping):
        return {}
    shape: Json = {}
    choices = [
        each for each in schema.get("anyOf") or schema.get("oneOf") or () if each.get("type") != "null"
    ]
    for part in [*schema.get("allOf", ()), *(choices if len(choices) == 1 else ())]:
        shape = _merged(shape, _shape(part, depth))
    own = {key: schema[key] for key in ("type", "format", "enum", "default") if schema.get(key) is not None}
    if isinstance(own.get("type"), list):
        kinds = [kind for kind in own.pop("type") if kind != "null"]
        own |= {"type": kinds[0]} if len(kinds) == 1 else {}
    if depth and "items" in schema:
        own["items"] = _shape(schema["items"], depth - 1)
    if depth and "properties" in schema:
        own["properties"] = {
            key: _shape(inner, depth - 1)
            for key, inner in schema["properties"].items()
            if not (isinstance(inner, Mapping) and inner.get("readOnly"))
        }
    if depth and isinstance(schema.get("required"), list):
        unsent = set(schema.get("properties", ())) - set(own.get("properties", ()))
        own["required"] = [key for key in schema["required"] if key not in unsent]
    return _merged(shape, own | _described(schema))


def _merged(first: Json, second: Json) -> Json:
    both = {
        "properties": first.get("properties", {}) | second.get("properties", {}),
        "required": [*first.get("required", ()), *second.get("required", ())],
    }
    return first | second | {key: value for key, value in both.items() if value}


def _described(part: Any) -> Json:
    return {"description": clip(part["description"], 200)} if part.get("description") else {}


def _singular(path: str) -> str | None:
    """What a POST to a collection makes: `category` for `/categories`. None for `/orders/{id}/cancel`."""
    *above, last = [part for part in path.split("/") if part] or [""]
    if last in ("create", "add", "new") and above:
        *above, last = above
    if "{" in last or (any("{" in part for part in above) and not last.endswith("s")):
        return None
    for plural, singular in ((r"ies$", "y"), (r"(ss|x|ch|sh|tus)es$", r"\1"), (r"(?<![su])s$", "")):
        if re.search(plural, last):
            return re.sub(plural, singular, last)
    return last or None
