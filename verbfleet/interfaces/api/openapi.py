"""The OpenAPI document: FastAPI's, with the verbs' own declarations and the problems filled in."""

import json
from collections.abc import Collection, Iterable
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from verbfleet.interfaces.api.problems import MEDIA_TYPE, Problem
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.packs import VerbInfo
from verbfleet.workflow.verb import Verb

SCHEMAS = "#/components/schemas/"
BYTES: JsonObject = {"type": "string", "format": "binary"}
EVENT: JsonObject = {
    "type": "object",
    "properties": {
        "event": {"enum": ["job", "problem"]},
        "data": {"type": "string", "description": "The job or the problem, as JSON."},
    },
}


def content(schema: JsonObject, media_type: str = "application/json") -> JsonObject:
    return {"content": {media_type: {"schema": schema}}}


def takes(schema: JsonObject, media_type: str = "application/json") -> JsonObject:
    """A route's `openapi_extra`, for a body that it reads by itself."""
    return {"requestBody": {"required": True, **content(schema, media_type)}}


def document_of(app: FastAPI, verbs: Collection[Verb[Any]]) -> JsonObject:
    document = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
    models: list[type[BaseModel]] = [Problem, *(m for verb in verbs for m in (verb.request, verb.product))]
    refs, definitions = models_json_schema(
        [(model, "validation") for model in models], ref_template=SCHEMAS + "{model}"
    )
    schemas = definitions["$defs"] | document["components"]["schemas"]
    document["components"]["schemas"] = {
        name: schemas[name] for name in sorted(schemas.keys() - {"HTTPValidationError", "ValidationError"})
    }
    for verb in verbs:
        operation = document["paths"][f"/v1/verbs/{verb.name}"]["post"]
        operation |= takes(refs[verb.request, "validation"])
        operation["responses"]["200"] |= content(_job_with(refs[verb.product, "validation"]))
    # FastAPI describes a stream in the words of OpenAPI 3.2, which readers of 3.1 refuse.
    events = document["paths"]["/v1/jobs/{job_id}/events"]["get"]
    events["responses"]["200"] |= content(EVENT, "text/event-stream")
    problem = {"description": "A problem.", **content(refs[Problem, "validation"], MEDIA_TYPE)}
    for operations in document["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"] |= {"4XX": problem, "5XX": problem}
    return document


def with_pack_verbs(document: JsonObject, verbs: Iterable[VerbInfo]) -> JsonObject:
    """Packs come and go with the workers, so their routes are described anew for each reader."""
    paths, schemas = dict(document["paths"]), dict(document["components"]["schemas"])
    template = paths.pop("/v1/verbs/{name}")["post"]
    parameters = [each for each in template["parameters"] if each["in"] != "path"]
    for verb in verbs:
        request = _add_schema(
            schemas, f"{verb.name}.request", verb.request_schema, meta={"$ref": SCHEMAS + "Meta"}
        )
        product = _add_schema(schemas, f"{verb.name}.product", verb.product_schema)
        operation = template | takes(request) | {"parameters": parameters, "operationId": verb.name}
        operation |= {"summary": verb.summary, "description": verb.description}
        done = template["responses"]["200"] | content(_job_with(product))
        paths[f"/v1/verbs/{verb.name}"] = {
            "post": operation | {"responses": template["responses"] | {"200": done}}
        }
    return document | {"paths": paths, "components": document["components"] | {"schemas": schemas}}


def _add_schema(schemas: JsonObject, name: str, schema: JsonObject, **properties: JsonObject) -> JsonObject:
    """Returns a reference. Definitions go under `name`, since two packs may each have an `Order`."""
    schema = json.loads(json.dumps(schema).replace('"#/$defs/', f'"{SCHEMAS}{name}.'))
    schemas |= {f"{name}.{key}": inner for key, inner in schema.pop("$defs", {}).items()}
    schemas[name] = schema | ({"properties": schema.get("properties", {}) | properties} if properties else {})
    return {"$ref": SCHEMAS + name}


def _job_with(product: JsonObject) -> JsonObject:
    result = {"anyOf": [product, {"type": "null"}]}
    return {"allOf": [{"$ref": SCHEMAS + "Job"}, {"type": "object", "properties": {"result": result}}]}
