"""The catalog of nodes, as one scope sees it."""

from typing import Annotated

from fastapi import APIRouter, Depends

from verbfleet.engine.compiler.properties import node_schema
from verbfleet.interfaces.api.dependencies import Service
from verbfleet.interfaces.client.catalog import find_node
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.contract import Contract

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
