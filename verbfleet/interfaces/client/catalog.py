"""Finding a node by an id that somebody typed."""

from collections.abc import Iterable

from verbfleet.engine.compiler.diagnostics import closest
from verbfleet.errors import NotFound
from verbfleet.schemas.base import clip
from verbfleet.schemas.contract import Contract


def find_node(node_id: str, contracts: Iterable[Contract]) -> Contract:
    catalog = {contract.node_id: contract for contract in contracts}
    if node_id not in catalog:
        meant = closest(asked := clip(node_id, 120), catalog)
        raise NotFound(f"the catalog has no node {asked!r}" + (f". Did you mean {meant!r}?" if meant else ""))
    return catalog[node_id]
