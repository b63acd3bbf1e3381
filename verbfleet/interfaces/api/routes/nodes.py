"""The catalog of nodes, as one scope sees it."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from verbfleet.engine.compiler.linking import MAX_QUERY_LENGTH
from verbfleet.engine.compiler.properties import node_schema
from verbfleet.interfaces.api.dependencies import Service, json_of
from verbfleet.interfaces.api.openapi import takes
from verbfleet.interfaces.client.catalog import find_node
from verbfleet.schemas.base import Document
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.contract import Contract
from verbfleet.schemas.recipe import MAX_STEPS

router = APIRouter(prefix="/v1", tags=["nodes"])


def _node(node_id: str, service: Service) -> Contract:
    return find_node(node_id, service.nodes())


TheNode = Annotated[Contract, Depends(_node)]


@router.get("/nodes")
def list_nodes(service: Service) -> list[Contract]:
    return service.nodes()


@router.get("/nodes/{node_id}")
def get_node(node: TheNode) -> Contract:
    return node


@router.get("/nodes/{node_id}/schema")
def get_node_schema(node: TheNode) -> JsonObject:
    """A JSON Schema for a step that uses the node, from which an editor can draw a form."""
    return node_schema(node)


@router.post("/reviews/{review_pin}/adopt")
def adopt_node(review_pin: str, service: Service) -> Contract:
    """Let this scope's recipes use the node that a `review-node` job accepted. Needs the role `owner`."""
    return service.adopt(review_pin)


@router.post("/nodes/{node_id}/quarantine")
def quarantine_node(node_id: str, service: Service) -> Contract:
    """Withdraw an adopted node. Needs the role `owner`."""
    return service.quarantine(node_id)


class Queries(Document):
    texts: Annotated[list[Annotated[str, Field(max_length=MAX_QUERY_LENGTH)]], Field(max_length=MAX_STEPS)]


@router.post("/queries", openapi_extra=takes(Queries.model_json_schema()))
async def parse_queries(request: Request, service: Service) -> list[JsonObject]:
    """For each text, the `tables` and `params` that it names, or the `error` that refuses it. None is run."""
    texts = Queries.parse(await json_of(request), "the body").texts
    found = await run_in_threadpool(service.parse_queries, texts)
    return [found[text] for text in texts]
