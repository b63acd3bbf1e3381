"""The catalog of nodes, as one scope sees it."""

from typing import Annotated

from fastapi import APIRouter, Depends

from verbfleet.api.dependencies import AtDesk
from verbfleet.client.catalog import find_node
from verbfleet.compiler.properties import node_schema
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.contract import Contract

router = APIRouter(prefix="/v1/nodes", tags=["nodes"])


def _node(node_id: str, desk: AtDesk) -> Contract:
    return find_node(node_id, desk.nodes())


TheNode = Annotated[Contract, Depends(_node)]


@router.get("")
def list_nodes(desk: AtDesk) -> list[Contract]:
    return desk.nodes()


@router.get("/{node_id}")
def get_node(node: TheNode) -> Contract:
    return node


@router.get("/{node_id}/schema")
def get_node_schema(node: TheNode) -> JsonObject:
    """A JSON Schema for the node's parameters, from which an editor can draw a form."""
    return node_schema(node)
