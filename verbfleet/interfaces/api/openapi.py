"""The OpenAPI document: FastAPI's, with the verbs' own declarations and the problems filled in."""

from collections.abc import Collection
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from verbfleet.interfaces.api.problems import MEDIA_TYPE, Problem
from verbfleet.schemas.canonical import JsonObject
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
        result = {"anyOf": [refs[verb.product, "validation"], {"type": "null"}]}
        job = {"allOf": [{"$ref": SCHEMAS + "Job"}, {"type": "object", "properties": {"result": result}}]}
        operation["responses"]["200"] |= content(job)
    # FastAPI describes a stream in the words of OpenAPI 3.2, which readers of 3.1 refuse.
    events = document["paths"]["/v1/jobs/{job_id}/events"]["get"]
    events["responses"]["200"] |= content(EVENT, "text/event-stream")
    problem = {"description": "A problem.", **content(refs[Problem, "validation"], MEDIA_TYPE)}
    for operations in document["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"] |= {"4XX": problem, "5XX": problem}
    return document
